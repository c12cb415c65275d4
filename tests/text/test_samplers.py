import time

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dllogic.errors import InputError
from dllogic.samplers.neighbours import NeighbourSearch
from dllogic.samplers.text import Draw, GradientRanked, Greedy
from dllogic.text import Typos, WordTable


class Objective:
    """A margin that settles a case when positive, with a record of what it was asked."""

    def __init__(self, margin):
        self.margin, self.calls = margin, []

    def __call__(self, cases, items):
        return self.margin(items)

    def judge(self, cases, items):
        self.calls.append(list(zip(cases, items, strict=True)))
        margins = self.margin(items)
        return margins, margins > 0

    @property
    def asked(self):
        return [query for call in self.calls for query in call]


def counting(word, enough):
    return Objective(lambda items: torch.tensor([x.count(word) - enough + 0.5 for x in items]))


def search(neighbourhood, items, objective, **more):
    more = {"universal": True, "networks": {}} | more
    return NeighbourSearch(
        "t", neighbourhood=neighbourhood, items=items, objective=objective, **more
    )


def test_a_long_text_keeps_to_its_query_budget_and_says_so():
    objective, text = counting("!", 1), " ".join(["word"] * 500)
    found = Greedy(queries=300).neighbours(search(Typos(rate=0.1), [text, "ab", ""], objective))
    assert sum(case == 0 for case, _ in objective.asked) == 300
    assert found.exhausted == [True, False, False]
    assert found.complete == [False, False, True]
    assert found.items[2] == []


def test_rows_share_their_calls_and_no_text_is_scored_twice(synonyms, reviews):
    objective = counting("!", 1)
    found = Greedy().neighbours(search(synonyms, [text for text, _ in reviews], objective))
    assert all(found.complete)
    assert len(objective.asked) == len(set(objective.asked))
    assert len(objective.calls) < 12


@given(st.integers(1, 9), st.integers(1, 60))
def test_every_query_is_a_neighbour(word_lists, edits, queries):
    table, objective = WordTable(word_lists[0], edits=edits), counting("superb", 99)
    Greedy(queries).neighbours(search(table, ["good " * 8], objective))
    assert 0 < len(objective.asked) <= queries
    assert all(1 <= 8 - text.count("good") <= edits for _, text in objective.asked)


def test_edits_add_up_within_the_budget(word_lists):
    text = "good " * 30
    for edits, reached in ((5, 5), (4, 4), (9, 5)):
        table = WordTable(word_lists[0], edits=edits)
        ((found,),) = (
            Greedy(shakes=0).neighbours(search(table, [text], counting("superb", 5))).items
        )
        assert found.count("superb") == reached
        assert 30 - found.count("good") <= edits


@given(st.lists(st.sampled_from(["good", "bad", "film", "a"]), max_size=4), st.integers(0, 99))
def test_a_complete_search_finds_the_worst_neighbour(word_lists, words, seed):
    table, text = WordTable(word_lists[0], edits=2), " ".join(words)

    def rugged(items):
        return -torch.tensor([1.0 + (seed + int.from_bytes(x.encode())) % 1009 for x in items])

    for neighbourhood in (table, table.__call__):
        found = Greedy(candidates=1).neighbours(search(neighbourhood, [text], Objective(rugged)))
        assert found.complete == [True]
        assert rugged(found.items[0]).tolist() == sorted(rugged(table(text)).tolist())[-1:]


def test_a_row_is_searched_alike_alone_and_in_a_batch():
    texts = ["some words here", "and others there"]
    alone = Greedy().neighbours(search(Typos(edits=2), texts[1:], counting("z", 9)))
    both = Greedy().neighbours(search(Typos(edits=2), texts, counting("z", 9)))
    assert alone.items == both.items[1:]


def test_a_nan_is_never_overlooked(synonyms):
    objective = Objective(lambda xs: torch.tensor([torch.nan if x == "great" else -1 for x in xs]))
    assert Greedy().neighbours(search(synonyms, ["good"], objective)).items == [["great"]]


def test_a_search_cut_short_by_its_deadline_is_not_complete(synonyms):
    late = search(synonyms, ["good film"], counting("!", 1), deadline=time.monotonic() - 1)
    assert Greedy().neighbours(late).complete == [False]


def test_a_quota_keeps_only_that_many_witnesses(synonyms):
    objective = counting("fine", 1)
    found = Greedy(quota=0.05).neighbours(search(synonyms, ["bad"] * 3 + ["good"] * 37, objective))
    assert found.items == [[]] * 3 + [["fine"]] * 2 + [[]] * 35
    assert {case for case, _ in objective.asked} == set(range(16))


def test_draws_are_new_on_every_call_and_vacuous_without_neighbours():
    asked = search(Typos(), ["a longer sentence", "1"], None)
    first, second = (Draw(samples=3).neighbours(asked) for _ in range(2))
    assert first.items[0] != second.items[0]
    assert (len(first.items[0]), first.items[1], first.reduce) == (3, [], "mean")
    assert Draw().neighbours(asked._replace(universal=False)).reduce == "worst"
    assert Draw(seed=1).neighbours(asked) == Draw(seed=1).neighbours(asked)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_words_are_ranked_by_the_gradient_at_their_tokens(model, synonyms, mode):
    pair = ("the film is good", "a dull plot")
    encoded = model.tokenizer(*pair, return_tensors="pt")
    vectors = model.network.get_input_embeddings()(encoded["input_ids"])
    logits = model.network(inputs_embeds=vectors, token_type_ids=encoded["token_type_ids"]).logits
    (gradient,) = torch.autograd.grad(logits[0, 0], vectors)

    def importance(site):
        token = encoded.char_to_token(site.start, sequence_index=site.part)
        return -gradient[0, token].abs().sum()

    asked = search(synonyms, [pair], Objective(lambda x: model(x)[:, 0]), networks={"f": model})
    with mode():
        orders = GradientRanked().orders(asked, [0])
    assert orders == [sorted(synonyms.sites(pair), key=importance)]
    assert all(weight.grad is None for weight in model.parameters())


def test_ranking_by_gradient_needs_a_network_that_shows_its_tokens(synonyms):
    with pytest.raises(InputError, match="`Greedy` works with any network"):
        GradientRanked().neighbours(search(synonyms, ["good"], counting("a", 1)))
