import pytest
import torch

from dllogic.samplers.text.edits import every_neighbour
from dllogic.text import Redrawn, Smoothed, WordTable


def likes(*words):
    return lambda texts: torch.tensor([[0.5, any(w in t.split() for w in words)] for t in texts])


def test_the_bound_is_clopper_pearson(synonyms):
    smoothed = Smoothed(likes("the"), Redrawn(synonyms), draws=100, confidence=0.99)
    right, wrong = smoothed.certify(["the good film"] * 2, [1, 0])
    assert right.lower == pytest.approx(0.01 ** (1 / 100))
    assert (right.shift, right.certified, right.correct) == (0, True, True)
    assert (wrong.lower, wrong.certified, wrong.correct) == (0, False, False)


def test_too_few_draws_certify_nothing(synonyms):
    assert not Smoothed(likes("good"), Redrawn(synonyms), draws=9).certify(["x"], [0])[0].certified


def test_the_shift_covers_every_change_of_the_exact_vote():
    ring = "bcdefghjklmn"
    swaps = WordTable({w: [ring[i - 1], ring[(i + 1) % 12]] for i, w in enumerate(ring)}, rate=1)
    redrawn, classifier, text = Redrawn(swaps, size=7), likes("b", "c", "d"), "g j"

    def chance(item):
        return classifier(redrawn(item))[:, 1].mean().item()

    smoothed = Smoothed(classifier, redrawn, draws=4000)
    assert smoothed([text])[0, 1].item() == pytest.approx(chance(text), abs=0.03)
    (certificate,), (one,) = smoothed.certify([text], [1]), smoothed.certify([text], [1], edits=1)
    assert (certificate.shift, one.shift) == pytest.approx((1 - (6 / 7) ** 2, 1 / 7))
    changes = [abs(chance(other) - chance(text)) for other in every_neighbour(swaps, text)]
    assert 0.1 < max(changes) <= certificate.shift + 1e-6


def test_a_swap_outside_the_redrawn_sets_is_never_certified():
    redrawn = Redrawn(WordTable({"good": ["not bad"]}))
    assert Smoothed(likes("x"), redrawn).certify(["good"], [0])[0].shift == 1


def test_a_tie_or_a_nan_is_no_vote(synonyms):
    for value in (0.0, torch.nan):
        smoothed = Smoothed(lambda xs, v=value: torch.full((len(xs), 2), v), Redrawn(synonyms))
        assert not smoothed(["good"]).any()
