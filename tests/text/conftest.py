"""A tiny encoder and a toy corpus, so that no test downloads anything."""

import csv
import os
from itertools import product
from pathlib import Path

import pytest
import torch

pytest.importorskip("transformers", reason="needs the extra `text`")

from dllogic.errors import InputError
from dllogic.text import Antonyms, Synonyms, WordTable, new_model

NOUNS = ("film", "movie", "plot", "story", "cast", "music")
PRAISE = ("good", "fine", "great", "superb")
BLAME = ("bad", "poor", "awful", "dull")


@pytest.fixture(scope="session")
def reviews():
    rows = product(NOUNS, ("is", "was", "seems"), PRAISE + BLAME)
    return [(f"the {noun} {verb} {word}", int(word in PRAISE)) for noun, verb, word in rows]


@pytest.fixture(scope="session")
def word_lists():
    groups = (PRAISE, BLAME, NOUNS[:2], NOUNS[2:4])
    synonyms = {word: [w for w in group if w != word] for group in groups for word in group}
    return synonyms, {"good": ["bad"], "bad": ["good"], "great": ["awful"], "awful": ["great"]}


@pytest.fixture
def synonyms(word_lists):
    return WordTable(word_lists[0], rate=1)


@pytest.fixture
def antonyms(word_lists):
    return WordTable(word_lists[1])


@pytest.fixture
def model(reviews):
    torch.manual_seed(0)
    model = new_model("transformer", [text for text, _ in reviews], ["bad", "good"], width=16)
    with torch.no_grad():  # at BERT's small initial weights, all texts look alike
        for weight in model.parameters():
            weight.add_(0.3 * torch.randn_like(weight))
    return model.eval()


@pytest.fixture(scope="session")
def corpus(tmp_path_factory, reviews, word_lists):
    """A folder of reviews, of sentence pairs, and of word tables."""
    folder = tmp_path_factory.mktemp("corpus")
    names = ("bad", "good")
    tables = {
        "reviews": [("text", "label", "stars"), *((x, names[y], 1 + 4 * y) for x, y in reviews)],
        "pairs": [("text_a", "text_b", "label"), *(("it is good", x, y) for x, y in reviews)],
    }
    for name, table in zip(("synonyms", "antonyms"), word_lists, strict=True):
        tables[name] = [("word", "replacement"), *((w, r) for w in table for r in table[w])]
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return folder


@pytest.fixture(scope="session")
def wordnet():
    import nltk

    if "DLLOGIC_DATA" in os.environ:
        nltk.data.path.append(str(Path(os.environ["DLLOGIC_DATA"], "nltk_data")))
    try:
        return Synonyms(), Antonyms()
    except InputError:
        pytest.skip("WordNet is not installed")
