"""Rewrite grammars/spec.json after a change to the grammar."""

import json

from dllogic.source import shipped
from dllogic.syntax.tables import generate

if __name__ == "__main__":
    text = json.dumps(generate(), separators=(",", ":"))
    (shipped("grammars") / "spec.json").write_text(text + "\n", "utf-8")
