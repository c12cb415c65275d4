import csv
import json
import runpy
import sys
from pathlib import Path

import pytest
import torch

from dllogic import train
from dllogic.cli.main import main
from dllogic.errors import InputError
from dllogic.text import build_job, load_model
from dllogic.text.attacks import Attack
from dllogic.text.report import highlighted, witnesses_csv, witnesses_section
from dllogic.text.small import BUILT_IN
from dllogic.training import run_job
from dllogic.training.options import Options, read_config

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = {"model": "transformer", "width": 8, "attacks": {}}


def options_for(corpus, out, text=(), start=None, **values):
    usual = {"data": corpus / "reviews.csv", "out": out, "quiet": True, "epochs": 1}
    usual["batch_size"] = 32
    start = start or Options(spec="dllogic:text/noise")
    return start.updated(usual | values | {"text": TINY | dict(text)})


def test_train_takes_a_spec_of_texts_from_python(corpus, tmp_path):
    options = {"data": corpus / "reviews.csv", "out": tmp_path, "quiet": True, "epochs": 1}
    assert "accuracy" in train("dllogic:text/noise", text=TINY, **options).after
    with pytest.raises(InputError, match="takes `task` as a name"):
        train("dllogic:text/noise", task=len, **options)


@pytest.mark.parametrize("kind", BUILT_IN)
def test_each_built_in_model_learns(corpus, tmp_path, kind):
    text = {"model": kind, "width": 16}
    options = options_for(corpus, tmp_path, text, epochs=6, batch_size=16, learning_rate=0.01)
    result = run_job(build_job(options))
    assert result.before["accuracy"] < result.after["accuracy"] == 1
    scores = load_model(tmp_path)(["the cast is superb", "the cast is dull"])
    assert scores.argmax(1).tolist() == [1, 0]


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("text-*.toml")), ids=lambda p: p.stem)
def test_each_example_trains_every_term(corpus, tmp_path, example):
    config = read_config(example)
    synonyms, antonyms = (f"{corpus / name}.csv" for name in ("synonyms", "antonyms"))
    text, values = {"rows": 48}, {"weight": dict.fromkeys(config.weight, 1), "epochs": 2}
    if "neutral" in config.parameter:
        redrawn = {"name": "redrawn", "swaps": synonyms}
        words = {"synonyms": synonyms, "antonyms": antonyms, "redrawn": redrawn}
        text["neighbourhoods"] = {name: words[name] for name in config.text["neighbourhoods"]}
        values |= {"data": corpus / "pairs.csv", "parameter": {"neutral": 0}}
    if "rating" in example.stem:
        text["label"] = "stars"
    job = build_job(options_for(corpus, tmp_path, text, config, **values))
    result = run_job(job)
    trained = {key for record in result.history for key in record if key.endswith("/loss")}
    assert trained == {f"{term.property.name}/loss" for term in job.terms}
    assert ("statistically certified" in result.after) == ("safer" in example.stem)


def test_the_report_shows_edits_the_trade_off_and_a_map(corpus, tmp_path):
    attacks = {name: f"{corpus / name}.csv" for name in ("synonyms", "antonyms")}
    text = {"attacks": attacks, "test": str(corpus / "reviews.csv"), "test_rows": 24}
    result = run_job(build_job(options_for(corpus, tmp_path, text, epochs=2)))
    assert sum("antonyms success" in record for record in result.history) == 2
    page = (tmp_path / "report.html").read_text()
    for part in ("<ins ", "Synonym against antonym", "t-SNE", "table(edits=1", "2000 queries"):
        assert part in page
    assert "the film" in (tmp_path / "witnesses.csv").read_text()


def test_users_text_stays_text():
    text, edit = "=HYPERLINK(1) <script>x</script>", "=HYPERLINK(1) <script>y</script>"
    attack = Attack("<table>", 1, 1, {0: edit}, 0, 0, 0)
    html = witnesses_section("typos", attack, [text], ["<b>"]).html
    assert "&lt;script&gt;" in html
    assert not any(tag in html for tag in ("<script", "<b>", "in <table>"))
    assert highlighted(("a", "b c"), ("a", "b d")).count("<ins") == 1
    _, row = csv.reader(witnesses_csv({"t": attack}, [text], ["-1"]).splitlines())
    assert row == ["t", "0", "'-1", f"'{text}", f"'{edit}"]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_resumed_run_ends_with_the_same_weights(corpus, tmp_path, monkeypatch, streaming):
    def job(name, **more):
        text = {"streaming": streaming}
        return build_job(options_for(corpus, tmp_path / name, text, checkpoint_every=1, **more))

    whole, broken, steps = job("whole"), job("broken"), iter(range(2))
    run_job(whole)
    monkeypatch.setattr(broken, "step_context", lambda _: (next(steps), broken.model.sharing())[1])
    with pytest.raises(StopIteration):
        run_job(broken)
    run_job(resumed := job("broken", resume=True))
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())


def test_the_vocabulary_comes_from_the_training_rows_only(corpus, tmp_path):
    (test := tmp_path / "test.csv").write_text("text,label\n" + "zebra zebra,good\n" * 50)
    model = build_job(options_for(corpus, tmp_path, {"test": str(test)})).model
    assert len(model.tokenizer.tokenize("zebra")) > len(model.tokenizer.tokenize("superb")) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ({"modle": "bow"}, "did you mean `model`"),
        ({"pooling": "max"}, "one of mean, first"),
        ({"logics": {"robst": "dl2"}}, "did you mean `robust`"),
        ({"neighbourhoods": {"typo": "noise"}}, "did you mean `typos`"),
        ({"samplers": {"robust": "pgd"}}, "unknown sampler"),
        ({"classes": ["good", "ugly"]}, r"reviews.csv:\d+: unknown class `bad`"),
        ({"draws": 10}, "`redrawn`"),
    ],
)
def test_bad_options_are_refused_before_training(corpus, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        build_job(options_for(corpus, tmp_path, text))


def test_the_command_line_trains_and_repeats_a_run(corpus, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    command = ["train", "dllogic:text/noise", "--data", str(corpus / "reviews.csv")]
    flags = ["--text", "model:bow", "--text", "attacks:{}", "--epochs", "1", "--quiet"]
    assert main([*command, *flags, "--out", str(first)]) == 0
    assert main(["train", "--config", str(first / "config.toml"), "--out", str(second)]) == 0
    torch.testing.assert_close(load_model(first).state_dict(), load_model(second).state_dict())
    assert json.loads((first / "config.json").read_text())["id2label"] == {"0": "bad", "1": "good"}


def test_the_trainer_example(corpus, model, tmp_path, monkeypatch):
    model.save(tmp_path / "before")
    arguments = [corpus / "reviews.csv", tmp_path / "after", "--model", tmp_path / "before"]
    monkeypatch.setattr(sys, "argv", ["text-trainer.py", *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / "text-trainer.py"), run_name="__main__")
    texts = ["the film is good", "the film is bad"]
    assert not torch.allclose(load_model(tmp_path / "after")(texts), model(texts))
