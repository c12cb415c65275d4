"""The trainer's default recipe beside the baseline PGD-10 loop: time, clean and robust accuracy.

The trainer's time is that of the whole call, with its checkpoints, guard and output files, but
without the closing attack and proofs, which the baseline does not make either.
"""

import argparse
import tempfile
from statistics import fmean
from time import perf_counter

import torch
from autoattack import add_attack_arguments, autoattack
from handwritten import accuracy, baseline_loop, data_source, images_of

from dllogic import train
from dllogic.vision import build_network


def baseline(args, data, epsilon, seed):
    torch.manual_seed(seed)
    return baseline_loop(build_network(args.model), data.train_images, data.train_labels, epsilon)


def dllogic(args, data, epsilon, seed):
    with tempfile.TemporaryDirectory() as out:
        options = {"data": data_source(args.data), "model": args.model, "seed": seed, "out": out}
        result = train(parameter={"epsilon": epsilon}, evaluation_rows=0, quiet=True, **options)
    return result.module.eval()


def measure(method, args, data, epsilon, seed):
    started = perf_counter()
    model = method(args, data, epsilon, seed)
    seconds = perf_counter() - started
    first = data.test_images[: args.rows], data.test_labels[: args.rows]
    robust, _ = autoattack(model, *first, epsilon, args.attack)
    clean = accuracy(model, data.test_images, data.test_labels)
    name = f"epsilon {epsilon}, seed {seed}, {method.__name__}"
    print(f"{name:32} {seconds:6.1f} s  clean {clean:.2%}  robust {robust:.1%}", flush=True)
    return seconds, clean, robust


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epsilon", type=float, nargs="+", default=[0.1, 0.3])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model", default="cnn-small")
    add_attack_arguments(parser)
    args = parser.parse_args()
    data = images_of(args.data)
    for epsilon in args.epsilon:
        runs = [
            (*measure(baseline, args, data, epsilon, s), *measure(dllogic, args, data, epsilon, s))
            for s in range(args.seeds)
        ]
        seconds, clean, robust, our_seconds, our_clean, our_robust = map(
            fmean, zip(*runs, strict=True)
        )
        print(
            f"epsilon {epsilon}: {our_seconds / seconds:.2f} of the baseline's time, "
            f"clean {our_clean:.2%} against {clean:.2%}, "
            f"robust {our_robust:.1%} against {robust:.1%}"
        )


if __name__ == "__main__":
    main()
