"""Each logic against hand-written cross-entropy PGD, at the same budget and in the same loop.

mlp256x2, epsilon 0.1, three epochs of PGD-10. Half of each loss is the clean cross-entropy.
"""

import argparse

import torch
from autoattack import add_attack_arguments, autoattack
from handwritten import accuracy, adversarial_loss, baseline_loop, images_of
from torch.nn.functional import cross_entropy

from dllogic import compile_spec
from dllogic.samplers import PGD
from dllogic.training.comparison import TRAINING_SETTINGS
from dllogic.vision import build_network

EPSILON = 0.1
LOGICS = ["cross-entropy", *(TRAINING_SETTINGS[n] for n in ("dl2", "product", "godel", "qll"))]


def compiled(logic):
    robust = compile_spec("dllogic:robustness", logic=logic, samplers=PGD(steps=10))["robust"]
    return lambda model, x, y, epsilon: robust(
        classifier=model, epsilon=epsilon, images=x, labels=y
    )


def with_task(loss):
    return lambda model, x, y, epsilon: (
        (loss(model, x, y, epsilon) + cross_entropy(model(x), y)) / 2
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logics", nargs="*", default=LOGICS)
    parser.add_argument("--held-out", action="store_true", help="for tuning: no test images")
    add_attack_arguments(parser)
    args = parser.parse_args()
    x, y, test_x, test_y = images_of(args.data)
    if args.held_out:
        x, y, test_x, test_y = x[args.rows :], y[args.rows :], x[: args.rows], y[: args.rows]
    losses = {"by hand": adversarial_loss} | {logic: compiled(logic) for logic in args.logics}
    for name, loss in losses.items():
        torch.manual_seed(0)
        model = baseline_loop(build_network("mlp256x2"), x, y, EPSILON, loss=with_task(loss))
        robust, _ = autoattack(
            model, test_x[: args.rows], test_y[: args.rows], EPSILON, args.attack
        )
        clean = accuracy(model, test_x, test_y)
        print(f"{name:28} clean {clean:.1%}  robust {robust:.1%}", flush=True)


if __name__ == "__main__":
    main()
