import json

import pytest
import torch

from dllogic import compile_spec, falsify, verify
from dllogic.cli.main import main
from dllogic.samplers.text import GradientRanked
from dllogic.text import Typos, WordTable, attack


def likes(*words):
    return lambda texts: torch.tensor([[0.5, any(w in t.split() for w in words)] for t in texts])


def claim(classifier, typos, texts):
    robust = compile_spec("dllogic:text/robustness")["typoRobust"]
    labels = torch.ones(len(texts), dtype=torch.long)
    return robust.bind(classifier=classifier, typos=typos, texts=texts, labels=labels, classes=2)


def test_wrong_rows_and_rows_without_neighbours_are_counted_apart(synonyms):
    texts = ["good", "yes film", "bad", "yes"]
    found = attack(likes("good", "fine", "great", "yes"), texts, [1] * 4, synonyms)
    assert (found.attacked, found.wrong, found.isolated, found.success) == (2, 1, 1, 0.5)
    assert found.witnesses == {0: "superb"}


def test_an_obstinate_witness_keeps_the_answer(antonyms):
    texts, labels = ["good", "great", "bad"], [1, 1, 0]
    model = likes("good", "great", "awful")
    found = attack(model, texts, labels, antonyms, obstinate=True, neutral=0)
    assert (found.witnesses, found.attacked, found.isolated) == ({1: "awful"}, 2, 1)


def test_only_a_complete_enumeration_proves(synonyms):
    texts = ["yes good film", "yes " + "good " * 30, "good", "yes"]
    report = verify(claim(likes("yes", "good"), synonyms, texts))
    assert list(report.verdicts) == ["proved", "unknown", "violated", "proved"]
    assert list(map(bool, report.vacuous)) == [False, False, False, True]


def test_verify_enumerates_beyond_the_query_budget(word_lists):
    robust = claim(likes("yes"), WordTable(word_lists[0], rate=1, queries=5), ["yes good bad"])
    assert list(falsify(robust).verdicts) == ["unknown"]
    assert list(verify(robust).verdicts) == ["proved"]


def test_a_long_input_says_that_its_queries_ran_out():
    seen = []

    def classifier(texts):
        seen.extend(texts)
        return torch.tensor([[0.0, 1.0]] * len(texts))

    found = attack(classifier, ["word " * 500], [1], Typos(rate=0.1, queries=100))
    assert (found.exhausted, len(set(seen))) == (1, 1 + 100)


def test_a_gradient_search_raises_the_loss_and_leaves_no_trace(model, synonyms, reviews):
    texts, labels = [text for text, _ in reviews[:8]], torch.tensor([y for _, y in reviews[:8]])
    given = {"classifier": model, "synonyms": synonyms, "texts": texts, "labels": labels}
    drawn, searched = (
        compile_spec("dllogic:text/a2t", logic="cross-entropy", **more)["robust"]
        for more in ({}, {"samplers": GradientRanked()})
    )
    assert searched(classes=2, **given) > drawn(classes=2, **given)
    model.train()
    with model.sharing():
        assert searched(classes=2, **given).requires_grad
    assert all(module.training for module in model.modules())
    assert all(weight.grad is None for weight in model.parameters())


def test_a_record_of_texts_is_a_pair(antonyms):
    source = """
record Pair where { first : Text, second : Text }
@neighbourhood
antonyms : Pair -> List Pair
@network
agree : Pair -> Real
@dataset
pairs : Vector Pair 1
@property
p : Vector Bool 1
p = foreach k . forall q in antonyms (pairs ! k) . agree q > 0
"""

    def agree(pairs):
        return torch.tensor([float(second == "good") for _, second in pairs])

    p = compile_spec(source=source)["p"]
    report = falsify(p.bind(antonyms=antonyms, agree=agree, pairs=[("good", "good")]))
    assert report.witnesses == {0: {"q": ("good", "bad")}}


@pytest.mark.parametrize("command", ["falsify", "verify"])
def test_the_command_line_states_neighbourhood_and_budget(corpus, model, tmp_path, capsys, command):
    model.save(tmp_path)
    arguments = [command, "dllogic:text/robustness", "-y", "typoRobust", "--json"]
    arguments += ["-n", f"classifier:{tmp_path}", "--data", f"{corpus}/reviews.csv#rows=:8"]
    arguments += ["-n", f"typos:redrawn(swaps='{corpus}/synonyms.csv')"]
    assert main(arguments) == 1
    found = json.loads(capsys.readouterr().out)["properties"]["typoRobust"]
    figures = found["attack"]
    assert figures["attacked"] + figures["wrong"] == len(found["verdicts"]) == 8
    assert (figures["queries"], figures["neighbourhood"][:7]) == (2000, "redrawn")
    assert ("statistical_certificates" in found) == (command == "verify")
