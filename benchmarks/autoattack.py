"""AutoAttack's accuracy of a saved model, by pyautoattack in the environment DLLOGIC_PEERS.

python benchmarks/autoattack.py runs/robustness-1/model.onnx --epsilon 0.1
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from handwritten import DEVICE, accuracy, images_of

from dllogic.formats.networks import load_network

# The peers' environment has no dllogic, so the model travels as an exported program.
_SCRIPT = """
import sys, time, torch
from pyautoattack import AutoAttack

folder, epsilon, version = sys.argv[1], float(sys.argv[2]), sys.argv[3]
network = torch.export.load(f"{folder}/model.pt2").module().requires_grad_(False)
images, labels = torch.load(f"{folder}/data.pt")
model = lambda x: network(x.reshape(-1, *images.shape[1:]))
attack = AutoAttack(model, norm="Linf", eps=epsilon, seed=0, device=images.device)
if version == "gradient":
    attack.attacks_to_run = ["apgd-ce", "apgd-t"]
started = time.perf_counter()
found = attack.run_standard_evaluation(images.reshape(len(images), -1, *images.shape[-2:]), labels)
seconds = time.perf_counter() - started
found = found[0] if isinstance(found, tuple) else found
print((model(found).argmax(1) == labels).double().mean().item(), seconds)
"""


def autoattack(model, images, labels, epsilon, version="standard"):
    """The robust accuracy and the attack's seconds. `gradient` runs only its two Auto-PGDs."""
    if "DLLOGIC_PEERS" not in os.environ:
        sys.exit("set DLLOGIC_PEERS to a virtual environment that has pyautoattack")
    python = Path(os.environ["DLLOGIC_PEERS"]) / "bin" / "python"
    with tempfile.TemporaryDirectory() as folder:
        batch = ({0: torch.export.Dim.AUTO},)
        program = torch.export.export(_Plain(model).eval(), (images[:2],), dynamic_shapes=batch)
        torch.export.save(program, f"{folder}/model.pt2")
        torch.save((images.clone(), labels.clone()), f"{folder}/data.pt")
        command = [python, "-c", _SCRIPT, folder, str(epsilon), version]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    robust, seconds = map(float, output.splitlines()[-1].split())
    return robust, seconds


class _Plain(torch.nn.Module):
    """One positional argument, whatever the signature of the model's own `forward`."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images):
        return self.model(images)


def add_attack_arguments(parser):
    parser.add_argument("--data", default="mnist")
    parser.add_argument("--rows", type=int, default=1000, help="the first test images to attack")
    parser.add_argument("--attack", choices=["standard", "gradient"], default="standard")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--epsilon", type=float, default=0.1)
    add_attack_arguments(parser)
    args = parser.parse_args()
    model, (_, _, images, labels) = load_network(args.model).to(DEVICE).eval(), images_of(args.data)
    first = images[: args.rows], labels[: args.rows]
    robust, _ = autoattack(model, *first, args.epsilon, args.attack)
    print(f"clean: {accuracy(model, images, labels):.2%} of {len(images):,} test images")
    print(f"first {args.rows:,}: clean {accuracy(model, *first):.1%}, {args.attack} {robust:.1%}")


if __name__ == "__main__":
    main()
