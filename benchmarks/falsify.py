"""`falsify` beside AutoAttack, on MNIST classifiers trained in three different ways."""

import argparse
import tempfile
from time import perf_counter

import torch
from autoattack import add_attack_arguments, autoattack
from handwritten import baseline_loop, data_source, images_of
from timing import print_table
from torch.nn.functional import cross_entropy

from dllogic import compile_spec, falsify, train
from dllogic.vision import build_network


def plain(args, data, epsilon):
    def loss(model, images, labels, _):
        return cross_entropy(model(images), labels)

    return baseline_loop(build_network("cnn-small"), *data[:2], epsilon, epochs=1, loss=loss)


def adversarial(args, data, epsilon):
    with tempfile.TemporaryDirectory() as out:
        options = {"data": data_source(args.data), "model": "cnn-small", "out": out}
        return train(
            parameter={"epsilon": epsilon}, evaluation_rows=0, quiet=True, **options
        ).module


def certified(args, data, epsilon):
    with tempfile.TemporaryDirectory() as out:
        options = {"data": data_source(args.data), "model": "mlp256x2", "out": out, "epochs": 6}
        options |= {"sampler": "bounds", "mix": 0.3, "init": "certified", "task_weight": 0}
        return train(
            parameter={"epsilon": epsilon}, evaluation_rows=0, quiet=True, **options
        ).module


WAYS = {way.__name__: way for way in (plain, adversarial, certified)}


def falsified(model, images, labels, epsilon):
    """The robust accuracy that `falsify` leaves, and its seconds."""
    started = perf_counter()
    robust = compile_spec("dllogic:robustness")["robust"]
    report = falsify(robust.bind(classifier=model, epsilon=epsilon, images=images, labels=labels))
    return 1 - report.counts["violated"] / len(images), perf_counter() - started


def compared(args, data, way, epsilon):
    torch.manual_seed(0)
    model = WAYS[way](args, data, epsilon).eval()
    first = data.test_images[: args.rows], data.test_labels[: args.rows]
    (ours, seconds), (theirs, their_seconds) = (
        falsified(model, *first, epsilon),
        autoattack(model, *first, epsilon, args.attack),
    )
    times = f"{seconds:.1f}", f"{their_seconds:.1f}", f"{seconds / their_seconds:.2f}"
    return way, epsilon, f"{ours:.1%}", f"{theirs:.1%}", *times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epsilon", type=float, nargs="+", default=[0.1, 0.3])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    add_attack_arguments(parser)
    args = parser.parse_args()
    data = images_of(args.data)
    header = ["Training", "Epsilon", "falsify", "AutoAttack", "Seconds", "Its seconds", "Ratio"]
    print_table(header, (compared(args, data, w, e) for e in args.epsilon for w in args.ways))


if __name__ == "__main__":
    main()
