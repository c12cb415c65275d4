"""One loss step (10 search steps, then backward) on a GPU, with and without CUDA graphs."""

import argparse
from functools import partial

import torch
from handwritten import adversarial_loss
from timing import print_table, side_by_side
from torch import nn

from dllogic import compile_spec
from dllogic.samplers import PGD
from dllogic.vision import build_network

EPSILON = 0.1


def wide_cnn():
    def block(before, after, stride):
        return nn.Conv2d(before, after, 3, stride, padding=1), nn.ReLU()

    layers = *block(3, 64, 1), *block(64, 64, 1), *block(64, 128, 2), *block(128, 128, 1)
    head = nn.Flatten(), nn.Linear(128 * 16 * 16, 512), nn.ReLU(), nn.Linear(512, 10)
    return nn.Sequential(*layers, *head)


def whole_graph(step):
    """The floor: the hand-written step, recorded once for fixed buffers and a fixed epsilon."""
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        step()
    return graph.replay


def compared(title, model, shape, with_compile):
    model = model.cuda()
    images, labels = torch.rand(shape).cuda(), torch.randint(10, shape[:1]).cuda()
    spec = "dllogic:robustness" if len(shape) == 3 else "dllogic:any-robustness"

    def by_hand():
        adversarial_loss(model, images, labels, EPSILON).backward()

    def compiled(network, **options):
        (robust,) = compile_spec(spec, samplers=PGD(**options)).values()
        loss = partial(robust, classifier=network, epsilon=EPSILON, images=images, labels=labels)
        return lambda: loss().backward()

    steps = [by_hand, compiled(model), compiled(model, cuda_graph=True), whole_graph(by_hand)]
    steps += [compiled(torch.compile(model))] if with_compile else []
    yardstick, *others = side_by_side(dict(enumerate(steps)), seconds=1).values()
    ratios = (f"{milliseconds / yardstick:.2f}" for milliseconds in others)
    return f"{title}, {' x '.join(map(str, shape))}", f"{yardstick:.1f}", *ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    args = parser.parse_args()
    torch.manual_seed(0)
    cases = [
        ("`mlp256x2`", build_network("mlp256x2"), (128, 28, 28)),
        ("`cnn-small`", build_network("cnn-small"), (128, 28, 28)),
        ("`cnn-small`", build_network("cnn-small"), (4096, 28, 28)),
        ("a CNN of 17 million weights", wide_cnn(), (256, 3, 32, 32)),
    ]
    header = ["Loss step", "By hand, ms", "`PGD()`", "`PGD(cuda_graph=True)`", "By hand, one graph"]
    header += ["`torch.compile`"] * args.compile
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    print_table(header, (compared(*case, args.compile) for case in cases))


if __name__ == "__main__":
    main()
