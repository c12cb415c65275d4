"""One training step through a compiled spec, against the same step written by hand.

Both sides draw their neighbours, use one encoder, and run the backward pass and AdamW.
"""

import argparse
import csv
import time
from statistics import median

import torch
from text_runs import public_text
from torch.nn.functional import cosine_similarity, cross_entropy, normalize

from dllogic import compile_spec
from dllogic.text import Antonyms, Noise, Redrawn, load_model


def by_hand(method, model, texts, labels, synonyms, antonyms, noise):
    if method == "contrastive":
        twins = [noise.draw(text) for text in texts]
        task = cross_entropy(model(texts), labels) + cross_entropy(model(twins), labels)
        vectors = normalize(model.embed(texts + twins))
        logits = (vectors @ vectors.T / 0.05).fill_diagonal_(-torch.inf)
        return task + cross_entropy(logits, torch.arange(len(logits)).roll(len(texts)))
    task, vectors = cross_entropy(model(texts), labels), model.embed(texts)
    fickle = 1 - cosine_similarity(vectors, model.embed([synonyms.draw(x) for x in texts]))
    drawn = {row: antonyms.draw(text) for row, text in enumerate(texts) if labels[row]}
    drawn = {row: text for row, text in drawn.items() if text != texts[row]}
    obstinate = 1 - cosine_similarity(vectors[list(drawn)], model.embed(list(drawn.values())))
    if method == "bat-pairwise":
        return task + fickle.mean() + (1 - obstinate).relu().sum() / max(1, len(drawn))
    rows = torch.tensor(list(drawn), dtype=torch.long)
    return task + fickle.index_add(0, rows, 1 - obstinate).relu().mean()


def compiled(method):
    soft, hinge = (
        compile_spec(f"dllogic:text/{method}", logic=x) for x in ("cross-entropy", "dl2")
    )
    if method == "contrastive":
        weights = {"accurate": 1, "twinsAccurate": 1, "findsTwin": 0.5, "findsOriginal": 0.5}
        terms = [(soft[name], weight) for name, weight in weights.items()]
    else:
        terms = [(soft[name] if name == "accurate" else hinge[name], 1) for name in soft]

    def loss(_, model, texts, labels, synonyms, antonyms, noise):
        given = {"texts": texts, "labels": labels, "classes": 2, "width": model.width}
        given |= {"classifier": model, "embedding": model.embedding}
        if method == "contrastive":
            given |= {"twins": [noise.draw(text) for text in texts], "temperature": 0.05}
        else:
            given |= {"synonyms": synonyms, "antonyms": antonyms, "margin": 1.0, "neutral": 0}
        return sum(weight * term(**given) for term, weight in terms)

    return loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=32)
    args = parser.parse_args()
    with (public_text() / "qqp" / "dev.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    model = load_model(args.model, ["0", "1"], pooling="first").train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    neighbourhoods = Redrawn(), Antonyms(), Noise()

    def step(loss, method, number):
        batch = rows[number * args.batch_size :][: args.batch_size]
        texts = [(row["text_a"], row["text_b"]) for row in batch]
        labels = torch.tensor([int(row["label"]) for row in batch])
        for neighbourhood in neighbourhoods:
            for text in texts:  # the first look at a word reads WordNet
                neighbourhood.draw(text)
            neighbourhood.random.seed(number)
        started = time.perf_counter()
        with model.sharing():
            value = loss(method, model, texts, labels, *neighbourhoods)
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        return time.perf_counter() - started

    print("| Method | By hand, ms | Compiled, ms | Ratio (target 1.15) |\n|---|---|---|---|")
    for method in ("bat-pairwise", "bat-triplet", "contrastive"):
        sides = by_hand, compiled(method)
        times = [[step(loss, method, n) for loss in sides] for n in range(args.steps + 2)][2:]
        hand, ours = (1000 * median(side) for side in zip(*times, strict=True))
        print(f"| {method} | {hand:.0f} | {ours:.0f} | {median(b / a for a, b in times):.2f} |")


if __name__ == "__main__":
    main()
