import json
import tracemalloc

import datasets
import pytest

from dllogic.errors import InputError
from dllogic.text.data import load_corpus, shuffled_batches, targets

ROWS = [("NA", "no"), ("007", "yes"), ('she said "hi", twice', "no"), ("=1+1 <b>é</b>", "yes")]
CSV = 'text,label\nNA,no\n007,yes\n"she said ""hi"", twice",no\n=1+1 <b>é</b>,yes\n'
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def read(path, **options):
    corpus = load_corpus(path, path, **options)
    labels = targets(((row.label, row.place) for row in corpus.test), corpus.classes)
    return [row.item for row in corpus.train()], labels, corpus.classes


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("A.CSV", "\ufeff" + CSV.replace("text,label", "Text, LABEL").replace("\n", "\r\n\r\n")),
        ("a.tsv", "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS)),
        ("a.jsonl", "\n".join(map(json.dumps, RECORDS))),
        ("a.parquet", None),
    ],
)
def test_every_format_gives_the_same_rows(tmp_path, name, content, streaming):
    if content is None:
        datasets.Dataset.from_list(RECORDS).to_parquet(tmp_path / name)
    else:
        (tmp_path / name).write_bytes(content.encode())
    expected = [text for text, _ in ROWS], [0, 1, 0, 1], ["no", "yes"]
    assert read(tmp_path / name, streaming=streaming) == expected


def test_a_data_set_with_splits_and_class_names_as_on_the_hub(tmp_path):
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["z", "a"])}
    for split, labels in (("train", [0, 1, -1]), ("test", [1])):
        columns = {"text": [split] * len(labels), "label": labels}
        table = datasets.Dataset.from_dict(columns, datasets.Features(features))
        table.to_parquet(tmp_path / f"{split}.parquet")
    corpus = load_corpus(tmp_path, streaming=True)
    assert (corpus.classes, corpus.size, corpus.test[0][:2]) == (["z", "a"], 2, ("test", 1))


def test_labels_are_one_class_however_they_are_spelt(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\na,10\nb,2\nc,2.0\nd,\uff12\n", "utf-8")
    assert read(path)[1:] == ([1, 0, 0, 0], ["2", "10"])
    path.write_text("text,label\na,Odd\nb,even\nc,odd\n")
    assert read(path)[1:] == ([1, 0, 1], ["even", "Odd"])


def test_pairs_ratings_and_named_columns(corpus):
    assert read(corpus / "pairs.csv")[0][0] == ("it is good", "the film is good")
    assert read(corpus / "pairs.csv", columns=["TEXT_B"])[0][0] == "the film is good"
    assert set(read(corpus / "reviews.csv", label="stars", ratings=True)[1]) == {1.0, 5.0}


def test_rows_set_aside_are_not_trained_on(corpus, reviews):
    split = load_corpus(corpus / "reviews.csv")
    train, test = ({row.item for row in rows} for rows in (split.train(), split.test))
    assert (len(train), len(test)) == (split.size, len(reviews) // 10)
    assert train | test == {text for text, _ in reviews}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"text,label\na,1\nb, c,0\n", r"a.csv:3"),
        ("a.csv", b"text,label\na,1\nb,\n", r"a.csv:3: the row needs one label"),
        ("a.csv", b"txet,label\na,1\nb,0\n", "no column `text`; did you mean `txet`"),
        ("a.csv", b"text,label\n\xe9,1\nb,0\n", "UTF-8"),
        ("a.csv", b"text,label\na,1\nb,1\n", "two classes"),
        ("a.csv", b"text,label\na,1\nb,n/a\nc,0\n", "a.csv:3: the label `n/a` is not a whole"),
        ("a.csv", b"text,label\na,1\n,0\n", "a.csv:3: the row has no text"),
        ("a.jsonl", b'{"text": null, "label": 1}', "row 1: `text` should be a text"),
        ("a.parquet", b"junk", "cannot be read"),
        ("a.xlsx", b"junk", "a table ends in one of"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, name, content, message, streaming):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, streaming=streaming)


def test_memory_stays_flat_while_streaming(tmp_path):
    def peak(count):
        path = tmp_path / f"{count}.csv"
        path.write_text("text,label\n" + "".join(f"text {i},{i % 2}\n" for i in range(count)))
        tracemalloc.start()
        corpus = load_corpus(path, streaming=True, classes=["0", "1"], test_rows=100)
        assert sum(map(len, shuffled_batches(corpus.train(), 64, "seed"))) == count - 100
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(36_000) < 1.2 * peak(12_000)
