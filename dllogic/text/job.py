"""A text spec, a model and a corpus, as a job for the training loop."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dllogic.api import Spec, compile_spec
from dllogic.errors import InputError, did_you_mean
from dllogic.formats.atomic import write_atomically
from dllogic.text import small
from dllogic.text.catalogue import named_neighbourhood, named_sampler
from dllogic.text.data import Corpus, Example, load_corpus, locate, shuffled_batches, targets
from dllogic.text.evaluation import Evaluation
from dllogic.text.loading import load_model, new_model
from dllogic.text.model import TextModel
from dllogic.text.neighbourhood import Neighbourhood
from dllogic.text.options import TextOptions, text_options
from dllogic.text.report import witnesses_csv
from dllogic.text.roles import Roles, network_of, parameter_of, roles_of
from dllogic.text.smoothing import Smoothed
from dllogic.text.words import Redrawn
from dllogic.training.job import Assessment, Job, Term
from dllogic.training.options import Options
from dllogic.training.rows import Batch, Rows, Stream, Table


@dataclass(kw_only=True)
class TextJob(Job):
    model: TextModel
    roles: Roles
    #: The neighbourhood from which each further data set of texts is drawn.
    twins: Mapping[str, Neighbourhood]
    evaluation: Evaluation
    monitor_rows: int
    seconds: float
    #: Where the model was saved. The witnesses of the final assessment join it there.
    folder: Path | None = None

    def prepare(self, batch: Batch, seed: int) -> Batch:
        # Every draw follows from the step's seed, so a resumed run needs no other state.
        samplers = [sampler for term in self.terms for sampler in term.samplers]
        for index, owner in enumerate([*self.resources.values(), *self.twins.values(), *samplers]):
            if hasattr(owner, "random"):
                owner.random.seed(f"{seed} {index}")
        texts = batch[self.roles.texts]
        return {**batch, **{name: [n.draw(x) for x in texts] for name, n in self.twins.items()}}

    def step_context(self, batch: Batch) -> AbstractContextManager[object]:
        return self.model.sharing()

    def task_loss(self, batch: Batch) -> Tensor:
        outputs = self.model(batch[self.roles.texts]).float()
        wanted = batch[self.roles.targets].to(outputs.device)
        if self.roles.ratings:
            return functional.mse_loss(outputs[:, 0], wanted)
        return functional.cross_entropy(outputs, wanted)

    def monitor(self) -> dict[str, float]:
        return self.evaluation.monitor(self.monitor_rows, self.seconds)

    def assess(self, history: Sequence[Mapping[str, float]]) -> Assessment:
        if not history:  # an untrained head is not worth attacking
            return Assessment(self.evaluation.scores())
        evaluation = self.evaluation
        assessment = evaluation.assess(history, self.options.evaluation_rows, self.seconds)
        if self.folder and evaluation.found:
            table = witnesses_csv(evaluation.found, evaluation.items, evaluation.labels)
            write_atomically(self.folder / "witnesses.csv", table)
        return assessment

    def save(self, folder: Path) -> None:
        self.model.save(folder)
        self.folder = folder


def build_job(options: Options) -> TextJob:
    """Everything that `options` and its `[text]` table describe, checked before any training."""
    text, base = text_options(options.text), Path(options.base)
    spec = compile_spec(options.spec)
    _check_names(options, text, spec)
    terms = _terms(options, text, spec)
    roles = roles_of(spec.resources)
    used = {name for term in terms for name in term.property.resources}
    resources = [resource for name, resource in spec.resources.items() if name in used]
    drawn = [r.name for r in resources if r.kind == "neighbourhood" or r.name in roles.twins]
    neighbourhoods = {
        name: named_neighbourhood(text.neighbourhoods.get(name, _usual(name, roles)), base)
        for name in drawn
    }
    noisy = {name: named_neighbourhood(noise, base) for name, noise in text.noisy.items()}
    attacks = _attacks(text, roles, drawn, base)
    corpus = _corpus(options, text, roles, base)

    outputs = {r.name: text.networks.get(r.name, r.name) for r in resources if r.kind == "network"}
    torch.manual_seed(options.seed)
    model = _model(text, corpus, base, mlm="surprise" in outputs.values())
    parameters = {
        name: parameter_of(resource, options.parameter.get(name), model)
        for name, resource in spec.resources.items()
        if resource.kind == "parameter" and (name in used or name in options.parameter)
        if not resource.inferred or name in options.parameter
    }
    test = _columns(corpus.test, corpus, roles)
    evaluation = Evaluation(
        model=model,
        items=test[roles.texts],
        targets=test[roles.targets].tolist(),
        classes=corpus.classes,
        noisy=noisy,
        attacks=attacks,
        neutral=_neutral(options, corpus),
        smoothed=_smoothed(text, roles, model, neighbourhoods.values()),
    )
    return TextJob(
        options=_settled(options, text, spec, model),
        source=spec.source.text,
        module=model.train(),
        terms=terms,
        resources={name: network_of(model, output) for name, output in outputs.items()}
        | {name: n for name, n in neighbourhoods.items() if name not in roles.twins}
        | parameters,
        rows=_rows(options, text, corpus, roles),
        model=model,
        roles=roles,
        twins={name: n for name, n in neighbourhoods.items() if name in roles.twins},
        evaluation=evaluation,
        monitor_rows=min(text.monitor_rows, options.evaluation_rows),
        seconds=text.seconds,
    )


def _check_names(options: Options, text: TextOptions, spec: Spec) -> None:
    if options.network or options.dataset or options.test:
        raise InputError(
            "a text run takes its rows from `--data` and `--text test:FILE`, and its model from "
            "`--text model:NAME`, in place of `network`, `dataset` and `test`"
        )
    by_property = (options.property, options.weight, options.start, text.logics, text.samplers)
    # The antonym attack reads `neutral`, also where the spec does not.
    by_resource = ({*options.parameter} - {"neutral"}, text.neighbourhoods, text.networks)
    for tables, known, kind in (
        (by_property, list(spec), "property"),
        (by_resource, list(spec.resources), "resource"),
    ):
        for name in (name for table in tables for name in table if name not in known):
            hint = did_you_mean(name, known) or f"it has {', '.join(known)}"
            raise InputError(f"{options.spec} has no {kind} `{name}`; {hint}")


def _terms(options: Options, text: TextOptions, spec: Spec) -> list[Term]:
    terms = []
    for name in options.property or spec:
        if (weight := options.weight.get(name, 1.0)) > 0:
            samplers = [named_sampler(text.samplers.get(name, "draw"))]
            logic = text.logics.get(name, options.logic)
            compiled = compile_spec(options.spec, logic=logic, samplers=samplers[0])[name]
            terms.append(Term(compiled, samplers, weight, options.start.get(name, 0.0)))
    return terms


def _usual(name: str, roles: Roles) -> str:
    """Without a description, a neighbourhood is the built-in of its name."""
    return "noise" if name in roles.twins else name


def _attacks(
    text: TextOptions, roles: Roles, drawn: Sequence[str], base: Path
) -> dict[str, Neighbourhood]:
    if roles.ratings:
        if text.attacks:
            raise InputError("[text] `attacks` need classes; measure ratings under `noisy`")
        return {}
    words = {"synonyms": "synonyms(senses=1, rate=1)", "antonyms": "antonyms"}
    usual = words if {*drawn} & {*words, "redrawn"} else {"typos": "typos"}
    wanted = usual if text.attacks is None else text.attacks
    return {name: named_neighbourhood(attack, base) for name, attack in wanted.items()}


def _corpus(options: Options, text: TextOptions, roles: Roles, base: Path) -> Corpus:
    if options.data is None:
        raise InputError(
            "a text run needs `--data`: a CSV, TSV, JSONL or Parquet file, or hub name"
        )
    return load_corpus(
        locate(options.data, Path()),
        text.test and locate(text.test, base),
        columns=text.columns,
        label=text.label,
        ratings=roles.ratings,
        classes=text.classes,
        subset=text.subset,
        splits=text.splits,
        streaming=text.streaming,
        rows=text.rows,
        test_rows=text.test_rows,
    )


def _model(text: TextOptions, corpus: Corpus, base: Path, mlm: bool) -> TextModel:
    shared: dict[str, Any] = {"pooling": text.pooling, "max_tokens": text.max_tokens, "mlm": mlm}
    classes = corpus.classes or ["rating"]
    if text.model in small.BUILT_IN:
        texts = (row.item for row in corpus.train())
        shared |= {"width": text.width, "vocabulary": text.vocabulary}
        return new_model(text.model, texts, classes, **shared)
    return load_model(locate(text.model, base), classes, **shared)


def _neutral(options: Options, corpus: Corpus) -> int | None:
    if "neutral" not in options.parameter or not corpus.classes:
        return None
    label = options.parameter["neutral"]
    return int(targets([(label, "the parameter `neutral`")], corpus.classes)[0])


def _smoothed(
    text: TextOptions, roles: Roles, model: TextModel, neighbourhoods: Iterable[Neighbourhood]
) -> Smoothed | None:
    if text.draws is None:
        return None
    redrawn = next((n for n in neighbourhoods if isinstance(n, Redrawn)), None)
    if redrawn is None or roles.ratings:
        raise InputError("[text] `draws` certifies a classifier that trains on `redrawn` texts")
    return Smoothed(model, redrawn, text.draws)


def _columns(rows: Iterable[Example], corpus: Corpus, roles: Roles) -> Batch:
    rows = list(rows)
    wanted = targets(((row.label, row.place) for row in rows), corpus.classes)
    return {roles.texts: [row.item for row in rows], roles.targets: torch.tensor(wanted)}


def _rows(options: Options, text: TextOptions, corpus: Corpus, roles: Roles) -> Rows:
    if not text.streaming:
        return Table(_columns(corpus.train(), corpus, roles))
    return Stream(
        lambda epoch: (
            _columns(rows, corpus, roles)
            for rows in shuffled_batches(
                corpus.train(), epoch.batch_size, f"{epoch.seed} {epoch.number}"
            )
        ),
        options.steps_per_epoch or ceil(corpus.size / options.batch_size),
    )


def _settled(options: Options, text: TextOptions, spec: Spec, model: TextModel) -> Options:
    """The options with every open choice made."""
    # A wider pretrained encoder needs smaller steps: 3e-4 at width 128, 2e-5 at BERT-base's 768.
    fine_tuning = float(f"{3e-4 * (128 / model.width) ** 1.5:.1g}")
    usual: dict[str, Any] = {
        "epochs": 3,
        "learning_rate": 2e-3 if text.model in small.BUILT_IN else fine_tuning,
        "weight_decay": 0.01,
        # The shipped specs state the task themselves.
        "task_weight": 0.0 if "accurate" in spec or options.task == "none" else 0.5,
    }
    return replace(options, **{k: v for k, v in usual.items() if getattr(options, k) is None})
