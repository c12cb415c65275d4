"""What the text experiments share: runs of the example files, kept so that they can be resumed."""

import argparse
import hashlib
import json
import os
import tomllib
from pathlib import Path
from statistics import fmean, stdev

EXAMPLES = Path(__file__).parent.parent / "examples"


def public_text():
    """The folder of public text data. WordNet, if it lies beside it, is made known to NLTK."""
    if "DLLOGIC_DATA" not in os.environ:
        raise SystemExit("set DLLOGIC_DATA to the folder of public data")
    folder = Path(os.environ["DLLOGIC_DATA"]).resolve()
    os.environ.setdefault("NLTK_DATA", str(folder / "nltk_data"))
    return folder / "text"


def arguments(description, out):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs", out), help="keeps finished runs")
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--epochs", type=int, help="in place of each example's own")
    return parser


def run(args, method, example, seed, text, **overrides):
    """The final figures and the folder of one run. A finished run is not repeated."""
    from dllogic.text import build_job
    from dllogic.training import run_job
    from dllogic.training.options import read_config

    overrides |= {"epochs": args.epochs} if args.epochs else {}
    overrides |= {"seed": seed, "text": text | {"model": args.model}, "quiet": True}
    config = EXAMPLES / f"text-{example}.toml"
    options = read_config(config).updated(overrides)
    # The folder is named by the recipe, so that a changed one never reuses an old result.
    recipe = json.dumps([tomllib.loads(config.read_text("utf-8")), overrides], default=str)
    digest = hashlib.sha256(recipe.encode()).hexdigest()
    folder = args.out / f"{method}-seed{seed}-{digest[:8]}"
    kept = folder.with_suffix(".json")
    if not kept.exists():
        resume = not (folder / "metrics.json").exists()
        result = run_job(
            build_job(options.updated({"out": folder, "resume": resume, "overwrite": not resume}))
        )
        kept.write_text(json.dumps(result.after))
    figures = json.loads(kept.read_text())
    print(f"{method}, seed {seed}: {figures}", flush=True)
    return figures, folder


def print_table(runs, columns):
    """Markdown, with the mean and standard deviation over each method's runs."""
    print(f"\n| Method | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for method, results in runs.items():
        cells = [_cell([r[c] for r in results if c in r], c.endswith("error")) for c in columns]
        print(f"| {method} | {' | '.join(cells)} |")


def mean(results, column):
    return fmean(result[column] for result in results)


def _cell(values, is_error):
    if not values:
        return "-"
    scale, digits = (1, 3) if is_error else (100, 1)
    spread = f" ± {scale * stdev(values):.{digits}f}" if values[1:] else ""
    return f"{scale * fmean(values):.{digits}f}{spread}"
