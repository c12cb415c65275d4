import json
import os
import subprocess
import sys

from dllogic.cli.main import main

MISREAD = "@property\np = True and True or False\n"


def test_every_file_is_checked_and_the_worst_decides(tmp_path, capsys):
    (tmp_path / "bad.spec").write_text("x : Tensor Real [2]\nx = [1, 2]\ny = x ! 5\n")
    specs = [str(tmp_path / "bad.spec"), str(tmp_path / "absent.spec"), "dllogic:robustness"]
    assert main(["check", *specs]) == 2
    out, err = capsys.readouterr()
    assert out == "dllogic:robustness: ok, 1 property\n"
    assert "bad.spec:3:9: error: index 5 is out of range for size 2\n" in err
    assert "    y = x ! 5\n            ^\n  hint: " in err
    assert "cannot read the spec" in err


def test_a_warning_is_not_a_failure(tmp_path, capsys):
    (tmp_path / "a.spec").write_text(MISREAD)
    assert main(["check", str(tmp_path / "a.spec")]) == 0
    assert "a.spec:2:19: warning: " in capsys.readouterr().err


def test_json(tmp_path, capsys):
    (tmp_path / "a.spec").write_text(MISREAD + "q = pp\n")
    assert main(["check", "--json", "dllogic:robustness", str(tmp_path / "a.spec")]) == 2
    good, bad = json.loads(capsys.readouterr().out)["specs"].values()
    assert (good["ok"], bad["ok"]) == (True, False)
    assert good["resources"]["n"] == {"kind": "parameter", "type": "Nat", "inferred": True}
    assert good["properties"]["robust"]["type"] == "Vector Bool n"
    places = [(d["severity"], d["line"], d["column"], d["end_column"]) for d in bad["diagnostics"]]
    assert places == [("warning", 2, 19, 21), ("error", 3, 5, 7)]


def test_check_imports_nothing_heavy():
    script = (
        "import sys; from dllogic.cli.main import main; main(['check', 'dllogic:robustness']);"
        "print(*sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    modules = set(result.stdout.decode().split())
    assert "dllogic.typecheck" in modules
    assert not modules & {"torch", "numpy", "rich", "lark"}


def test_the_checker_itself_does_without_dataclasses():
    """The command cannot, since argparse imports them for its colours."""
    script = "import sys, dllogic.typecheck; print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert "dataclasses" not in result.stdout.decode().split()


def test_a_reader_that_leaves_early_is_no_error_to_print():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "dllogic", "explain", "dllogic:robustness"]
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, b"")
