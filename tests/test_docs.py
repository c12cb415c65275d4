"""Every block of Python in the docs runs, every spec checks, and every command parses."""

import re
import shlex
from pathlib import Path

import pytest

from dllogic import compile_spec
from dllogic.cli.main import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
# What the README's five lines take for granted.
TRAINING_LOOP = """
import torch
from dllogic.vision import build_network
model, x, y = build_network("mlp32"), torch.rand(4, 28, 28), torch.arange(4)
optimiser, batches = torch.optim.Adam(model.parameters()), [(x, y)]
"""


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[2:] for line in lines if line.startswith("$ dllogic ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_works(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "docs"}
    if page.name == "README.md":
        exec(TRAINING_LOOP, names)
    for language, title, block in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(block)
        if language == "spec":
            compile_spec(source=block)
        elif language == "python":
            exec(compile(block, str(page), "exec"), names)
        for arguments in commands(block) if language == "console" else ():
            parsed = parse(arguments)
            if page.name == "tutorial.md":  # the one page whose commands have all their files
                assert parsed.run(parsed) in (0, 1)
