"""Train the recipes in examples/, and print what each reaches and how long it trained."""

import argparse
import os
from pathlib import Path

from autoattack import autoattack
from handwritten import data_source, images_of

from dllogic import compile_spec, train, verify
from dllogic.training.options import read_config

EXAMPLES = Path(__file__).parents[1] / "examples"
RECIPES = [
    "fashion-certified",
    "mnist-tiny",
    "fashion-tiny",
    "acasxu-repair",
    "mnist-madry",
    "mnist-certified",
]


def figures_of(name, out):
    config = EXAMPLES / f"{name}.toml"
    options = read_config(config)
    if name == "acasxu-repair":
        (network,) = Path(os.environ["DLLOGIC_DATA"]).glob("vnncomp/acasxu/**/*_1_8_*.onnx")
        given = {"network": {"acasXu": network}}
    else:
        given = {"data": data_source(options.data)}
    result = train(config=config, out=out, sweep=False, quiet=True, **given)
    figures = dict(result.after)
    if name == "fashion-certified":
        _, _, images, labels = images_of(options.data)
        robust = compile_spec(options.spec)["robust"]
        robust = robust.bind(classifier=result.module, images=images[:500], labels=labels[:500])
        for epsilon in 0.0, 0.05:
            proved = verify(robust.bind(epsilon=epsilon), timeout=10).counts["proved"]
            figures[f"first 500, proved at {epsilon:g}"] = proved / 500
    if name == "mnist-madry":
        _, _, images, labels = images_of(options.data)
        first = images[:1000], labels[:1000]
        figures["AutoAttack"], _ = autoattack(result.module, *first, options.parameter["epsilon"])
    return figures, result.history[-1]["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES, metavar="RECIPE")
    parser.add_argument("--out", type=Path, help="keep each run in a folder under this one")
    args = parser.parse_args()
    for name in args.recipes:
        figures, seconds = figures_of(name, args.out and args.out / name)
        listed = ", ".join(f"{key} {value:.2%}" for key, value in figures.items())
        print(f"{name}: trained in {seconds:.0f} s; {listed}", flush=True)


if __name__ == "__main__":
    main()
