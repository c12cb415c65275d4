"""Text: neighbourhoods, models, data and training. Needs the extra `text`.

Names are loaded on first use, so that a neighbourhood does not wait for `transformers`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dllogic.errors import InputError

if TYPE_CHECKING:
    from dllogic.text.attacks import Attack, attack
    from dllogic.text.job import build_job
    from dllogic.text.loading import load_model, new_model
    from dllogic.text.model import TextModel
    from dllogic.text.neighbourhood import Neighbourhood
    from dllogic.text.resources import load_resource, load_resources
    from dllogic.text.smoothing import Certificate, Smoothed
    from dllogic.text.summary import summarise
    from dllogic.text.typos import Noise, Typos
    from dllogic.text.words import Antonyms, Redrawn, Synonyms, WordTable

__all__ = [
    "Antonyms",
    "Attack",
    "Certificate",
    "Neighbourhood",
    "Noise",
    "Redrawn",
    "Smoothed",
    "Synonyms",
    "TextModel",
    "Typos",
    "WordTable",
    "attack",
    "build_job",
    "load_model",
    "load_resource",
    "load_resources",
    "new_model",
    "summarise",
]

_MODULES = {
    "attacks": ("Attack", "attack"),
    "job": ("build_job",),
    "loading": ("load_model", "new_model"),
    "model": ("TextModel",),
    "neighbourhood": ("Neighbourhood",),
    "resources": ("load_resource", "load_resources"),
    "smoothing": ("Certificate", "Smoothed"),
    "summary": ("summarise",),
    "typos": ("Noise", "Typos"),
    "words": ("Antonyms", "Redrawn", "Synonyms", "WordTable"),
}
_EXTRA = ("datasets", "lemminflect", "nltk", "regex", "scipy", "sklearn", "transformers")


def __getattr__(name: str) -> Any:
    from importlib.util import find_spec

    for module, names in _MODULES.items():
        if name in names:
            if missing := [package for package in _EXTRA if not find_spec(package)]:
                raise InputError(f"text needs `{missing[0]}`: pip install 'dllogic[text]'")
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
