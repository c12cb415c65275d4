import random
import subprocess
import sys

import numpy as np
import pytest
import regex
import torch
from hypothesis import given
from hypothesis import strategies as st

from dllogic.errors import InputError
from dllogic.samplers.text.edits import at_most, every_neighbour
from dllogic.text import Noise, Redrawn, Typos, WordTable
from dllogic.text.catalogue import named_neighbourhood, named_sampler

AWKWARD = "Don't ping 10.0.0.1, [id] ?"
TEXTS = st.text(max_size=30) | st.text("ab Aé'\u0301ß中İ👍.", max_size=20)


@pytest.mark.parametrize("kind", [Typos, Noise])
def test_one_typo_changes_only_its_span(kind):
    typos = kind(edits=1)
    sites = typos.sites(AWKWARD)
    for neighbour in typos(AWKWARD):
        assert neighbour != AWKWARD
        assert " 10.0.0.1, [" in neighbour
        assert neighbour.endswith("] ?")
        assert any(
            neighbour.startswith(AWKWARD[: s.start]) and neighbour.endswith(AWKWARD[s.end :])
            for s in sites
        )


@pytest.mark.parametrize("kind", [Typos, Noise])
def test_at_rate_zero_the_text_is_identical(kind):
    assert kind(rate=0).draw(AWKWARD) == AWKWARD
    assert not kind(rate=0).has_neighbours(AWKWARD)


def test_a_seed_gives_one_sequence_and_leaves_global_state_alone():
    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = state()
    first, again, other = (
        [typos.draw(AWKWARD) for _ in range(8)] for typos in (Typos(seed=s) for s in (1, 1, 2))
    )
    assert first == again != other
    assert len(set(first)) > 4
    assert state() == before


@given(TEXTS | st.tuples(TEXTS, TEXTS), st.sampled_from([Typos, Noise]))
def test_a_draw_is_a_listed_neighbour(item, kind):
    neighbourhood = kind(edits=1)
    listed = neighbourhood(item)
    assert item not in listed
    assert neighbourhood.has_neighbours(item) == bool(listed)
    assert neighbourhood.draw(item) in (listed or [item])


@given(st.lists(st.sampled_from(["good", "film", "the"]), max_size=5), st.integers(0, 5))
def test_counting_agrees_with_listing(word_lists, words, edits):
    table, text = WordTable(word_lists[0], edits=edits), " ".join(words)
    count = len(list(every_neighbour(table, text)))
    assert at_most(table, text, count)
    assert count == 0 or not at_most(table, text, count - 1)


def test_the_kinds_of_typo():
    assert Typos(kinds="swap")("cat") == ["act", "cta"]
    assert Typos(kinds="delete")("cat") == ["at", "ct", "ca"]
    assert set(Typos(kinds="key")("Qp")) == {"Wp", "Ap", "Qo", "Ql"}
    assert Typos(kinds=("swap", "delete"), inner=True)("form") == ["from", "frm", "fom"]
    assert Typos(shortest=4)("cat") == []


def test_accents_stay_with_their_letters_and_scripts_with_themselves():
    assert Typos(kinds="swap")("e\u0301t") == ["te\u0301"]
    assert all(regex.fullmatch(r"\p{Cyrillic}+", word) for word in Typos()("привет"))


def test_noise_changes_its_share_of_the_characters_and_no_space():
    text = "the quick brown fox jumps over a lazy dog, and then rests ok"
    noisy = Noise(rate=0.1).draw(text)
    assert sum(a != b for a, b in zip(text, noisy, strict=True)) == 6
    assert [len(word) for word in noisy.split()] == [len(word) for word in text.split()]
    assert Noise(rate=0.1).draw("hi") != "hi"


def test_a_pair_shares_its_budget_and_can_spare_a_sentence(word_lists):
    pair = ("good", "bad")
    assert WordTable(word_lists[1])(pair) == [("bad", "bad"), ("good", "good")]
    assert WordTable(word_lists[1], only=1)(pair) == [("good", "good")]


def test_an_exponential_neighbourhood_is_drawn_from_and_never_listed(synonyms):
    text = "good " * 500
    assert "good" not in synonyms.draw(text)
    with pytest.raises(InputError, match="over 20,000 neighbours"):
        synonyms(text)


def test_letter_case_is_kept(antonyms):
    assert antonyms("Good, GOOD or good") == [
        "Bad, GOOD or good",
        "Good, BAD or good",
        "Good, GOOD or bad",
    ]


def test_redrawing_follows_chains_and_may_keep_the_word():
    chain = WordTable({"a": ["b"], "b": ["c"], "c": ["d"]})
    assert Redrawn(chain)("a") == ["a", "b", "c", "d"]
    assert Redrawn(chain, size=2)("a") == ["a", "b"]
    assert Redrawn(chain)("x") == ["x"]


def test_wordnet_keeps_part_of_speech_inflection_and_stop_words(wordnet):
    synonyms, antonyms = wordnet
    assert "The Films" in synonyms("The Movies")
    assert "she purchased it" in synonyms("she bought it")
    assert "she sold it" in antonyms("she bought it")
    assert "they finish" in synonyms("they complete")
    assert antonyms("the complete") == ["the incomplete"]
    assert antonyms("it is in the") == synonyms("it is in the") == []


def test_names_with_options(corpus):
    assert str(named_neighbourhood("Typos(edits=2, kinds=[swap], inner=true)")) == (
        "typos(edits=2, kinds=('swap',), inner=True)"
    )
    assert named_neighbourhood("antonyms.csv#edits=2", corpus)("good bad")[-1] == "bad good"
    redrawn = named_neighbourhood({"name": "redrawn", "swaps": "synonyms.csv"}, corpus)
    assert redrawn("film") == ["film", "movie"]
    assert named_sampler("gradient(quota=0.2)").quota == 0.2


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("typso", "did you mean `typos`"),
        ("typos(edit=1)", "did you mean `edits`"),
        ("typos(rate=10)", "from 0 to 1"),
        ("typos(rate='a')", "do not fit"),
        ("typos(edits=1.5)", "whole number"),
        ("typos(kinds=[smudge])", "some of swap"),
        ("typos(edits=__import__('os'))", "cannot read"),
        ("missing.csv", "no such file"),
        ("reviews.csv", "no column `word`"),
    ],
)
def test_bad_descriptions(corpus, description, message):
    with pytest.raises(InputError, match=message):
        named_neighbourhood(description, corpus)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    import dllogic.text

    monkeypatch.setitem(sys.modules, "nltk", None)
    with pytest.raises(InputError, match=r"pip install 'dllogic\[text\]'"):
        dllogic.text.Typos()


def test_without_wordnet_the_error_says_what_to_install():
    code = "import nltk; nltk.data.path.clear(); import dllogic.text.wordnet as w; w.wordnet()"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "python -m nltk.downloader wordnet stopwords" in failed.stderr
