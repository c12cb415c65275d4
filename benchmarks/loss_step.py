"""One loss step (10 search steps, then backward) beside its hand-written equal and the peers.

python benchmarks/loss_step.py [--peers]
"""

import argparse
import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import torch
from handwritten import adversarial_loss
from timing import peak_tensor_bytes, peer_program, print_table, side_by_side
from torch import nn

from dllogic import compile_spec
from dllogic.samplers import Bounds
from dllogic.vision import build_network

STEPS, EPSILON, DELTA = 10, 0.1, 0.05
IMAGE_CASES = [
    *((name, 128, (28, 28)) for name in ("mlp32", "mlp256x2", "cnn-small")),
    *((name, rows, (28, 28)) for rows in (1, 1024) for name in ("mlp32", "cnn-small")),
    ("cnn-small", 128, (3, 32, 32)),
]
POLYTOPE = """
@network
f : Tensor Real [16] -> Tensor Real [1]
@dataset
centres : Tensor Real [128, 16]
@property
p : Vector Bool 128
p = foreach k . forall x . -0.5 <= x - centres ! k <= 0.5 and reduceAdd (x - centres ! k) <= 1
  => f x ! 0 <= 0
"""
TWO_INPUTS = """
@network
f : Tensor Real [16] -> Tensor Real [1]
@property
p = forall x y . 0 <= x <= 1 and 0 <= y <= 1 and -0.1 <= x - y <= 0.1
  => abs (f x ! 0 - f y ! 0) <= 0.05
"""


def dense(*widths):
    layers = [nn.Linear(widths[k], widths[k + 1]) for k in range(len(widths) - 1)]
    return nn.Sequential(*[x for layer in layers for x in (layer, nn.ReLU())][:-1])


def ascend(objective, x, stride, project):
    for _ in range(STEPS):
        (gradient,) = torch.autograd.grad(objective(x.requires_grad_()), x)
        x = project(x.detach() + stride * gradient.sign())
    return x


def textbook_loss(model, images, labels):
    """PGD as its paper and the usual libraries write it, projecting the change at every step."""
    x = (images + torch.empty_like(images).uniform_(-EPSILON, EPSILON)).clamp(0, 1)

    def project(x):
        return (images + (x - images).clamp(-EPSILON, EPSILON)).clamp(0, 1)

    def loss(x):
        return nn.functional.cross_entropy(model(x), labels)

    return loss(ascend(loss, x, 2.5 * EPSILON / STEPS, project))


def standard_by_hand(model, images):
    low, high = (images - EPSILON).clamp(min=0), (images + EPSILON).clamp(max=1)
    clean, x = model(images), torch.lerp(low, high, torch.rand_like(images))
    target, stride = clean.detach(), 2.5 * EPSILON / STEPS
    x = ascend(
        lambda x: (model(x) - target).abs().amax(1).sum(), x, stride, lambda x: x.clamp(low, high)
    )
    return ((model(x) - clean).abs() - DELTA).relu().sum(1).mean()


def acasxu_by_hand(model):
    """Property 3: clear of conflict is not the lowest score. The box is already normalised."""
    low, high = torch.tensor(
        [[[-0.3035, -0.0095, 0.4934, 0.3, 0.3]], [[-0.2986, 0.0095, 0.5, 0.5, 0.5]]]
    )

    def excess(x):
        y = model(x)
        return y[:, 1:] - y[:, :1]

    x, stride = torch.lerp(low, high, torch.rand(1, 5)), 1.25 * (high - low) / STEPS
    x = ascend(lambda x: excess(x).amin(), x, stride, lambda x: x.clamp(low, high))
    return excess(x).relu().prod()


def polytope_by_hand(model, centres):
    def project(change):  # alternating projections, which end close to the polytope
        for _ in range(3):
            change = (change - (change.sum(1, keepdim=True) - 1).relu() / 16).clamp(-0.5, 0.5)
        return change

    change = project(torch.rand_like(centres) - 0.5)
    return (
        model(centres + ascend(lambda d: model(centres + d).sum(), change, 1.25 / STEPS, project))
        .relu()
        .mean()
    )


def two_inputs_by_hand(model):
    def project(pair):
        gap = pair[0] - pair[1]
        excess = (gap - gap.clamp(-0.1, 0.1)) / 2
        return torch.stack([pair[0] - excess, pair[1] + excess]).clamp(0, 1)

    def gap(pair):
        return (model(pair[:1]) - model(pair[1:])).abs().sum()

    return (gap(ascend(gap, project(torch.rand(2, 16)), 1.25 / STEPS, project)) - 0.05).relu().sum()


def images_case(name, rows, shape):
    model = build_network(name, shape)
    images, labels = torch.rand(rows, *shape), torch.randint(10, (rows,))
    (robust,) = compile_spec(
        "dllogic:robustness" if len(shape) == 2 else "dllogic:any-robustness"
    ).values()
    ours = partial(robust, classifier=model, epsilon=EPSILON, images=images, labels=labels)
    title = f"robustness, `{name}`, {rows} x {'x'.join(map(str, shape))}"
    tuned = partial(adversarial_loss, model, images, labels, EPSILON, STEPS)
    return title, ours, partial(textbook_loss, model, images, labels), tuned


def other_cases():
    for name in ("mlp32", "mlp256x2", "cnn-small"):
        model, images = build_network(name), torch.rand(128, 28, 28)
        (steady,) = compile_spec("dllogic:standard-robustness", logic="dl2").values()
        ours = partial(steady, classifier=model, epsilon=EPSILON, delta=DELTA, images=images)
        yield f"standard robustness, `{name}`, 128", ours, partial(standard_by_hand, model, images)
    model = dense(5, *[50] * 6, 5)
    ours = partial(compile_spec("dllogic:acasxu", logic="dl2")["property3"], acasXu=model)
    yield "ACAS Xu, property 3", ours, partial(acasxu_by_hand, model)
    model, centres = dense(16, 128, 128, 1), torch.randn(128, 16)
    ours = partial(compile_spec(source=POLYTOPE, logic="dl2")["p"], f=model, centres=centres)
    yield "a polytope per row, 128", ours, partial(polytope_by_hand, model, centres)
    ours = partial(compile_spec(source=TWO_INPUTS, logic="dl2")["p"], f=model)
    yield "two inputs (Lipschitz)", ours, partial(two_inputs_by_hand, model)


def compared(title, *losses):
    """Ours, the plain hand-written loss, and perhaps one that is tuned to the last operation."""
    steps = [lambda loss=loss: loss().backward() for loss in losses]
    ours, *others = side_by_side(dict(enumerate(steps))).values()
    memory = peak_tensor_bytes(steps[0]) / min(map(peak_tensor_bytes, steps[1:]))
    ratios = [f"{ours / other:.2f}" for other in others]
    return title, f"{ours:.1f}", *[*ratios, ""][:2], f"{memory:.2f}"


def interval_step(name):
    model, images, labels = build_network(name), torch.rand(128, 28, 28), torch.randint(10, (128,))
    robust = compile_spec("dllogic:robustness", samplers=Bounds("interval"))["robust"]
    optimiser = torch.optim.Adam(model.parameters(), 1e-4)

    def step(loss):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    certified = partial(robust, classifier=model, epsilon=EPSILON, images=images, labels=labels)
    times = side_by_side(
        {
            "interval": partial(step, certified),
            "plain": partial(step, lambda: nn.functional.cross_entropy(model(images), labels)),
        }
    )
    return (
        f"`{name}`",
        *(f"{t:.2f}" for t in times.values()),
        f"{times['interval'] / times['plain']:.2f}",
    )


def peers(name):
    model = build_network(name)
    with tempfile.TemporaryDirectory() as folder:
        torch.save(
            [layer for layer in model.modules() if not list(layer.children())],
            f"{folder}/layers.pt",
        )
        script = Path(__file__).with_name("loss_step_peers.py")
        run = subprocess.run(
            [peer_program("python"), script, folder], check=True, stdout=subprocess.PIPE
        )
    times = json.loads(run.stdout.splitlines()[-1])
    _, ours, *_ = images_case(name, 128, (28, 28))
    own = side_by_side({"ours": lambda: ours().backward()})["ours"]
    return f"`{name}`", f"{own:.1f}", *(f"{t:,.1f} ({t / own:,.1f}x)" for t in times.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help="also time the peers in DLLOGIC_PEERS")
    parser.add_argument("--only", default="", help="time only the cases whose title holds this")
    args = parser.parse_args()
    torch.manual_seed(0)
    cases = [*(images_case(*case) for case in IMAGE_CASES), *other_cases()]
    header = ["Loss step", "ms", "Against by hand", "Against tuned", "Memory"]
    print_table(header, (compared(*case) for case in cases if args.only in case[0]))
    names = ("mlp32", "mlp256x2", "cnn-small")
    if args.only in "interval":
        print_table(
            ["Training step", "Interval, ms", "Plain, ms", "Ratio"], map(interval_step, names)
        )
    if args.peers:
        print_table(["Network", "dllogic, ms", "property-driven-ml", "Vehicle"], map(peers, names))


if __name__ == "__main__":
    main()
