"""`falsify` against TextAttack's DeepWordBug and Pruthi, on one model and the same sentences.

python benchmarks/text_attacks.py MODEL_FOLDER    # a classifier trained on SST-2

DLLOGIC_TEXTATTACK names a virtual environment with textattack 0.3.11 and transformers below 5.
Both sides pad to the longest text of a batch, and neither is timed while it loads.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from text_runs import public_text

# The recipes' edits and constraints. DeepWordBug allows a Levenshtein distance of 30, and a swap
# costs 2, so 15 edits always fit.
NEIGHBOURHOODS = {
    "DeepWordBug": {"edits": 15, "kinds": ("swap", "delete", "insert", "replace")},
    "Pruthi": {"edits": 1, "inner": True, "shortest": 4},
}
# The default query budget, and a tight one chosen on the development split.
QUERIES = {"DeepWordBug": (2000, 48), "Pruthi": (2000, 200)}


def ours(folder, recipe, texts, labels, queries):
    from dllogic.text import Typos, attack, load_model

    model = load_model(folder)
    typos = Typos(skip_stop_words=True, queries=queries, **NEIGHBOURHOODS[recipe])
    attack(model, texts[:2], labels[:2], typos)
    started = time.perf_counter()
    found = attack(model, texts, labels, typos)
    return time.perf_counter() - started, len(found.witnesses), found.attacked


def theirs(folder, recipe, texts, labels):
    """This runs in TextAttack's own environment."""
    import nltk

    nltk.download = lambda *_, **__: True
    import textattack
    import torch
    from textattack.attack_results import SkippedAttackResult, SuccessfulAttackResult
    from transformers import AutoModelForSequenceClassification, PreTrainedTokenizerFast

    network = AutoModelForSequenceClassification.from_pretrained(folder).eval()
    file = str(Path(folder, "tokenizer.json"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=file, pad_token="[PAD]")

    class Wrapper(textattack.models.wrappers.ModelWrapper):
        model = network

        def __call__(self, batch):
            with torch.no_grad():
                return network(**tokenizer(batch, padding=True, return_tensors="pt")).logits

    recipes = textattack.attack_recipes
    build = {"DeepWordBug": recipes.DeepWordBugGao2018, "Pruthi": recipes.Pruthi2019}[recipe].build
    textattack.shared.utils.set_seed(0)
    build(Wrapper()).attack(texts[0], labels[0])
    attack, started = build(Wrapper()), time.perf_counter()
    kinds = [type(attack.attack(text, label)) for text, label in zip(texts, labels, strict=True)]
    attacked = len(kinds) - kinds.count(SkippedAttackResult)
    return time.perf_counter() - started, kinds.count(SuccessfulAttackResult), attacked


def ask_peer(*task):
    python = Path(os.environ["DLLOGIC_TEXTATTACK"], "bin", "python")
    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "post_install_check_3").touch()
        answer = subprocess.run(
            [python, __file__, "--peer"],
            input=json.dumps(task),
            env=os.environ | {"TA_CACHE_DIR": cache},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return json.loads(answer.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="tune on dev")
    args = parser.parse_args()
    if "DLLOGIC_TEXTATTACK" not in os.environ:
        parser.error("DLLOGIC_TEXTATTACK is not set")
    with (public_text() / "sst2" / f"{args.split}.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[: args.rows]
    texts, labels = [row["text"] for row in rows], [int(row["label"]) for row in rows]

    print("| Recipe | Tool | Sentences a second | Ratio (target 2.5) | Success |")
    print("|---|---|---|---|---|")
    for recipe in NEIGHBOURHOODS:
        task = args.model, recipe, texts, labels
        results = {"TextAttack": ask_peer(*task)}
        results |= {f"dllogic, {n} queries": ours(*task, n) for n in QUERIES[recipe]}
        for tool, (seconds, fell, attacked) in results.items():
            speed = f"{len(rows) / seconds:.1f} | {results['TextAttack'][0] / seconds:.1f}"
            print(f"| {recipe} | {tool} | {speed} | {fell} of {attacked} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["--peer"]:
        print(json.dumps(theirs(*json.load(sys.stdin))))
    else:
        main()
