"""A compiled property in your own PyTorch loop, with searches that start warm."""

import torch

from dllogic import compile_spec, falsify
from dllogic.samplers import PGD
from dllogic.vision import build_network, load_images

torch.manual_seed(0)
images, labels, test_images, test_labels = load_images("mnist-sample")
model = build_network("mlp256x2")
optimiser = torch.optim.Adam(model.parameters(), 2e-3)

search = PGD(steps=2, step_size=0.5, warm_start=True)
robust = compile_spec("dllogic:robustness", samplers=search)["robust"]
robust = robust.bind(classifier=model, epsilon=0.05)

for epoch in range(4):
    for rows in torch.randperm(len(images)).split(128):
        # The row ids let each row's search go on from where it ended in the last epoch.
        step = robust.bind(images=images[rows], labels=labels[rows]).evaluate(row_ids=rows)
        optimiser.zero_grad()
        step.loss.backward()
        optimiser.step()
    print(f"epoch {epoch + 1}: loss {step.loss.item():.3f}")

report = falsify(robust.bind(images=test_images[:100], labels=test_labels[:100]))
print(f"{len(report.witnesses)} of 100 test images have a counterexample")
