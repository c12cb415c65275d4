"""`dllogic explain`, and the rule tables behind every reading."""

import subprocess
import sys

import pytest

from dllogic.cli.main import main
from dllogic.core.graph import Op
from dllogic.lowering import values
from dllogic.source import shipped


def test_regions_goals_and_calls_are_shown_in_the_words_of_the_spec(capsys):
    assert main(["explain", "dllogic:standard-robustness"]) == 0
    shown = capsys.readouterr().out
    assert "region: a box\n" in shown
    assert "<= images ! k" in shown
    assert "classifier x    (at every step of the search for x)" in shown
    assert "classifier (images ! k)    (once)" in shown


def test_a_shifted_bound_is_solved_for_its_variable(capsys, tmp_path):
    (tmp_path / "a.spec").write_text(
        "@network\nf : Real -> Real\n@parameter\nc : Real\n"
        "@property\np = forall d . (0 <= c - d <= 1 or d == 7) => f d > 0"
    )
    assert main(["explain", str(tmp_path / "a.spec")]) == 0
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert {"d <= c", "d >= c - 1", "d == 7", "goal: f d > 0"} <= set(lines)


@pytest.mark.parametrize(
    "path", sorted(shipped("specs").rglob("*.spec")), ids=lambda path: path.stem
)
def test_every_shipped_spec_is_explained(path, capsys):
    assert main(["explain", str(path)]) == 0
    assert "network calls:" in capsys.readouterr().out


def test_a_misspelt_property_gets_a_suggestion(capsys):
    assert main(["explain", "dllogic:robustness", "-y", "robst"]) == 2
    assert "did you mean `robust`" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments", [["--help"], *([c, "dllogic:robustness"] for c in ("check", "explain"))]
)
def test_looking_at_a_spec_never_imports_torch(arguments, pytestconfig):
    command = [sys.executable, "-X", "importtime", "-m", "dllogic", *arguments]
    run = subprocess.run(
        command, capture_output=True, text=True, check=True, cwd=pytestconfig.rootpath
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "dllogic.errors" in imported
    assert not imported & {"torch", "numpy"}


def test_every_operator_has_a_rule():
    assert set(values._RULES) == set(Op)
