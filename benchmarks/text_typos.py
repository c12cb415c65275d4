"""What typo recipes recover: accuracy on SST-2, and squared error on SST-5's ratings.

No recipe sees the list of real misspellings, which replaces every word that it knows.
"""

from text_runs import arguments, mean, print_table, public_text, run

METHODS = {
    "sst2": {
        "plain": ("noise", {"property": ["accurate"], "epochs": 3, "learning_rate": 3e-4}),
        "augmentation": ("noise", {}),
        "contrastive": ("contrastive", {}),
    },
    "sst5": {"augmentation": ("noise-rating", {}), "contrastive": ("contrastive-rating", {})},
}


def main():
    parser = arguments(__doc__, "text-typos")
    parser.add_argument("data", choices=METHODS)
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="tune on dev")
    parser.add_argument("--methods", nargs="+", choices=METHODS["sst2"])
    args = parser.parse_args()
    folder = public_text()
    text = {
        "test": str(folder / args.data / f"{args.split}.csv"),
        "streaming": False,
        "attacks": {},
        "noisy": {
            "noise": "noise(rate=0.1)",
            "misspellings": f"{folder / 'misspellings_wikipedia.csv'}#rate=1",
        },
    }

    methods = METHODS[args.data]
    runs = {method: [] for method in methods if method in (args.methods or methods)}
    train = folder / args.data / "train.csv"
    for seed in range(args.seeds):
        for method in runs:
            example, overrides = methods[method]
            name = f"{args.data}-{method}"
            runs[method].append(run(args, name, example, seed, text, data=train, **overrides)[0])

    clean = "accuracy" if args.data == "sst2" else "squared error"
    noisy = [f"{name} {clean}" for name in text["noisy"]]
    print_table(runs, [clean, *noisy])
    plain = runs.pop("plain", None)
    for method, results in runs.items() if plain else ():
        print(f"\n{method}: clean {100 * (mean(results, clean) - mean(plain, clean)):+.1f} points")
        for column in noisy:
            lost = mean(plain, clean) - mean(plain, column)
            recovered = (mean(results, column) - mean(plain, column)) / lost
            print(f"  {column}: recovers {recovered:.0%} of {100 * lost:.1f} points (target 50%)")


if __name__ == "__main__":
    main()
