"""The table of Balanced Adversarial Training, for any data set of sentence pairs.

python benchmarks/text_bat.py TRAIN.csv TEST.csv --neutral CLASS
"""

import os
from pathlib import Path

from text_runs import arguments, mean, print_table, public_text, run

METHODS = {
    "plain": ("a2t", {"property": ["accurate"]}),
    "A2T": ("a2t", {}),
    "SAFER": ("safer", {}),
    "pairwise": ("bat-pairwise", {}),
    "triplet": ("bat-triplet", {}),
}
ATTACKS = ["synonyms success", "antonyms success"]


def main():
    parser = arguments(__doc__, "text-bat")
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--neutral", required=True, help="the class that antonyms need not change")
    parser.add_argument("--rows", type=int, default=1000, help="test rows that are attacked")
    parser.add_argument("--draws", type=int, help="also certify SAFER's vote, with this many a row")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()
    if "DLLOGIC_DATA" in os.environ:
        public_text()

    runs = {method: [] for method in args.methods}
    for seed in range(args.seeds):
        for method in runs:
            example, overrides = METHODS[method]
            # Every row is attacked, however busy the machine.
            text = {"test": str(args.test.resolve()), "seconds": 86400}
            if method == "SAFER":
                text["draws"] = args.draws
            figures, _ = run(
                args,
                method,
                example,
                seed,
                text,
                data=args.train.resolve(),
                parameter={"neutral": args.neutral},
                evaluation_rows=args.rows,
                **overrides,
            )
            runs[method].append(figures)

    smoothed = ["smoothed accuracy", "statistically certified"] if args.draws else []
    print_table(runs, ["accuracy", *ATTACKS, *smoothed])
    print(
        f"\nPer cent; trained on {args.train.name}, attacked on the first {args.rows} rows of "
        f"{args.test.name}: synonyms(senses=1, rate=1) and antonyms(edits=1), 2000 queries a row."
    )
    for method in [method for method in runs if method != "plain"] * ("plain" in runs):
        changes = (mean(runs[method], a) / mean(runs["plain"], a) - 1 for a in ATTACKS)
        print("{}: synonym success {:+.0%}, antonym success {:+.0%}".format(method, *changes))


if __name__ == "__main__":
    main()
