"""The compiled losses against the published formulas, on fixed neighbours."""

import pytest
import torch
from torch.nn.functional import cosine_similarity, cross_entropy, mse_loss, normalize

from dllogic import compile_spec
from dllogic.text import new_model

PAIRS = [
    ("the film is good", "the plot is fine"),
    ("the cast was dull", "the music was poor"),
    ("a story", "the movie seems great"),
    ("the plot was bad", "awful"),
]
LABELS = torch.tensor([1, 1, 1, 0])
FICKLE = {pair: (pair[0], pair[1] + " superb") for pair in PAIRS}
OBSTINATE = {pair: ("bad " + pair[0], pair[1]) for pair in PAIRS if pair != PAIRS[1]}
# All rows; no antonym, for want of one or by the neutral class; one row.
BATCHES = [[0, 1, 2, 3], [1, 3], [0], [1]]


def assert_same(compiled, published, model):
    def gradient(loss):
        weights = list(model.parameters())
        found = torch.autograd.grad(loss, weights, allow_unused=True, materialize_grads=True)
        return torch.cat([part.flatten() for part in found])

    torch.testing.assert_close(compiled, published, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(gradient(compiled), gradient(published), atol=1e-5, rtol=1e-5)


def compiled_bat(name, weights, model, rows, margin):
    resources = {
        "classifier": model,
        "embedding": model.embedding,
        "texts": [PAIRS[row] for row in rows],
        "labels": LABELS[rows],
        "classes": 2,
        "width": model.width,
        "margin": margin,
        "neutral": 0,
        "synonyms": lambda pair: [FICKLE[pair]],
        "antonyms": lambda pair: [OBSTINATE[pair]] if pair in OBSTINATE else [],
    }
    task = compile_spec(f"dllogic:text/{name}", logic="cross-entropy")["accurate"]
    spec = compile_spec(f"dllogic:text/{name}", logic="dl2")
    with model.sharing():
        return task(**resources) + sum(w * spec[p](**resources) for p, w in weights.items())


def published_terms(model, rows):
    """The cross-entropy, both distances, and which rows have an obstinate example."""
    pairs = [PAIRS[row] for row in rows]
    fickle, obstinate = (
        1 - cosine_similarity(model.embed(pairs), model.embed([to.get(p, p) for p in pairs]))
        for to in (FICKLE, OBSTINATE)
    )
    valid = torch.tensor([pair in OBSTINATE for pair in pairs]) & (LABELS[rows] != 0)
    return cross_entropy(model(pairs), LABELS[rows]), fickle, obstinate, valid


@pytest.mark.parametrize("margin", [1.0, 0.001])
@pytest.mark.parametrize("rows", BATCHES)
def test_bat_pairwise(model, rows, margin):
    task, fickle, obstinate, valid = published_terms(model, rows)
    pushed = (margin - obstinate).relu()[valid].sum() / valid.sum().clamp(min=1)
    weights = {"notFickle": 0.7, "notObstinate": 1.2}
    compiled = compiled_bat("bat-pairwise", weights, model, rows, margin)
    assert_same(compiled, task + 0.7 * fickle.mean() + 1.2 * pushed, model)


@pytest.mark.parametrize("margin", [1.0, 0.001])
@pytest.mark.parametrize("rows", BATCHES)
def test_bat_triplet(model, rows, margin):
    task, fickle, obstinate, valid = published_terms(model, rows)
    triplet = (fickle + valid * (margin - obstinate)).relu().mean()
    compiled = compiled_bat("bat-triplet", {"balanced": 0.8}, model, rows, margin)
    assert_same(compiled, task + 0.8 * triplet, model)


@pytest.mark.parametrize("size", [4, 2, 1])
def test_contrastive_is_nt_xent(model, size):
    texts = [first for first, _ in PAIRS[:size]]
    twins = [text.replace("o", "x") for text in texts]
    vectors = normalize(model.embed(texts + twins))
    logits = (vectors @ vectors.T / 0.05).masked_fill(torch.eye(2 * size, dtype=bool), -torch.inf)
    published = cross_entropy(logits, torch.arange(2 * size).roll(size))
    spec = compile_spec("dllogic:text/contrastive", logic="cross-entropy")
    given = {"embedding": model.embedding, "width": model.width, "temperature": 0.05}
    losses = [spec[p](texts=texts, twins=twins, **given) for p in ("findsTwin", "findsOriginal")]
    assert_same(sum(losses) / 2, published, model)


def test_the_rating_head_costs_the_squared_error():
    texts, ratings = ["good", "bad", "good"], torch.tensor([5.0, 1.0, 4.0])
    model = new_model("bow", texts, ["rating"], width=8).eval()
    accurate = compile_spec("dllogic:text/contrastive-rating", logic="dl2")["accurate"]
    compiled = accurate(rater=model, texts=texts, ratings=ratings)
    assert_same(compiled, mse_loss(model(texts)[:, 0], ratings), model)


def test_a_step_encodes_each_text_once(model):
    rows = []
    model.network.register_forward_hook(lambda _, __, output: rows.append(len(output.logits)))
    compiled_bat("bat-triplet", {"balanced": 1}, model, [0, 1, 2, 3], 1.0)
    assert sum(rows) == 4 + 4 + 2
