"""The peers' half of loss_step.py. It runs in their environment, and prints milliseconds."""

import json
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

import torch
from timing import side_by_side

sys.modules["torchvision.utils"] = sys.modules["torchvision"] = MagicMock()  # only saves images

from property_driven_ml import constraints, logics, training  # noqa: E402
from vehicle_lang.loss.pytorch import DefaultPyTorchSampler, load_specification  # noqa: E402

ROWS, VEHICLE_ROWS, STEPS, EPSILON = 128, 4, 10, 0.1
VEHICLE_SPEC = """
type Image = Tensor Real [28, 28]

@network
classifier : Image -> Tensor Real [10]

@parameter
epsilon : Real

@parameter(infer=True)
n : Nat

@dataset
images : Vector Image n

@dataset
labels : Vector (Index 10) n

robustAround : Image -> Index 10 -> Bool
robustAround image label = forall v .
  (forall i j . -epsilon <= v ! i ! j <= epsilon and 0 <= (image - v) ! i ! j <= 1) =>
    (forall j . j != label => classifier (image - v) ! label > classifier (image - v) ! j)

@property
robust : Vector Bool n
robust = foreach k . robustAround (images ! k) (labels ! k)
"""


def property_driven_ml(model, images, labels):
    cpu, logic = torch.device("cpu"), logics.DL2()
    constraint = constraints.StandardRobustnessConstraint(cpu, EPSILON)
    attack, images = training.PGD(logic, cpu, STEPS, 0, 2.5 * EPSILON / STEPS), images[:, None]

    def step():
        found = attack.attack(model, images, labels, constraint)
        constraint.eval(model, images, found, labels, logic, reduction="mean")[0].backward()

    return side_by_side({"step": step})["step"]


def vehicle(model, images, labels, folder):
    """Vehicle handles one row at a time, so a few rows are timed and scaled to the batch."""
    (folder / "robust.vcl").write_text(VEHICLE_SPEC)
    samplers = {"v": DefaultPyTorchSampler(1, STEPS)}
    robust = load_specification(folder / "robust.vcl", samplers=samplers)["robust"]
    times = []
    for _ in range(2):
        started = time.perf_counter()
        losses = robust(
            classifier=lambda image: model(image[None])[0],
            epsilon=torch.tensor(EPSILON),
            n=VEHICLE_ROWS,
            images=images[:VEHICLE_ROWS],
            labels=labels[:VEHICLE_ROWS],
        )
        torch.stack(list(losses)).mean().backward()
        times.append(1000 * (time.perf_counter() - started) * ROWS / VEHICLE_ROWS)
    return min(times)


def main():
    folder = Path(sys.argv[1])
    # Written a moment ago by loss_step.py: torch's own layers, and nothing of a user's.
    model = torch.nn.Sequential(*torch.load(folder / "layers.pt", weights_only=False))
    batch = torch.rand(ROWS, 28, 28), torch.randint(10, (ROWS,))
    times = {"pdml": property_driven_ml(model, *batch), "vehicle": vehicle(model, *batch, folder)}
    print(json.dumps(times))


if __name__ == "__main__":
    main()
