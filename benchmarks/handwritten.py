"""PGD and adversarial training as people write them by hand: the yardstick of the benchmarks."""

import os
from math import ceil
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

from dllogic.vision import load_images

# Where the trainer runs, and so where its yardsticks must.
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def data_source(name):
    """The folder `name` under DLLOGIC_DATA if there is one, and otherwise the download."""
    folder = Path(os.environ.get("DLLOGIC_DATA", ".")) / name
    return str(folder.resolve()) if "DLLOGIC_DATA" in os.environ and folder.is_dir() else name


def images_of(name):
    images = load_images(data_source(name))
    return images._make(part.to(DEVICE) for part in images)


def pgd(model, images, labels, epsilon, steps=10):
    """Madry et al.'s attack on the cross-entropy, from one random start."""
    low, high = (images - epsilon).clamp(min=0), (images + epsilon).clamp(max=1)
    x = torch.lerp(low, high, torch.rand_like(images))
    for _ in range(steps):
        x.requires_grad_()
        (gradient,) = torch.autograd.grad(cross_entropy(model(x), labels), x)
        x = torch.add(x.detach(), gradient.sign(), alpha=2.5 * epsilon / steps).clamp_(low, high)
    return x


def adversarial_loss(model, images, labels, epsilon, steps=10):
    return cross_entropy(model(pgd(model, images, labels, epsilon, steps)), labels)


def baseline_loop(model, images, labels, epsilon, epochs=3, loss=adversarial_loss):
    """One-cycle Adam (peak 3e-3) on batches of 128, with epsilon ramped over 30 % of the steps."""
    steps = epochs * ceil(len(images) / 128)
    optimiser = torch.optim.Adam(model.to(images.device).parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    orders = (torch.randperm(len(images)).to(images.device) for _ in range(epochs))
    batches = (rows for order in orders for rows in order.split(128))
    for step, rows in enumerate(batches, 1):
        optimiser.zero_grad()
        loss(model, images[rows], labels[rows], epsilon * min(1, step / (0.3 * steps))).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def accuracy(model, images, labels):
    return (model(images).argmax(1) == labels).double().mean().item()
