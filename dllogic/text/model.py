"""A Hugging Face encoder as the networks of a spec: scores, a vector, and a masked-word loss."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn
from transformers.utils import logging

from dllogic.errors import InputError
from dllogic.samplers.neighbours import Item
from dllogic.samplers.text.gradient import Embedded

Pooling = Literal["mean", "first"]

# The most tokens in a pass, and the padding that costs as much as one more pass would. That is
# more with gradients, where each pass fills a gradient of the whole embedding table.
_ON_CPU = {False: (1536, 128), True: (8192, 384)}
_ON_GPU = (16384, 8192)
_MASKED_SHARE = 0.15
_READ_THE_FIRST_TOKEN = ("bert", "roberta", "xlm-roberta")


class TextModel(nn.Module):
    """Maps a list of texts, or of sentence pairs, to `[N, classes]` scores.

    `network` is any `transformers` sequence classifier; one with a single output gives ratings.
    `embedding` is a second network over the same weights, which pools the last hidden layer.
    """

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        *,
        pooling: Pooling = "mean",
        max_tokens: int = 128,
        language_model: Any = None,
    ) -> None:
        super().__init__()
        if pooling not in ("mean", "first"):
            raise InputError(f"`pooling` is `mean` or `first`, not `{pooling}`")
        shortest = tokenizer.num_special_tokens_to_add(pair=True) + 2
        if max_tokens < shortest:
            raise InputError(f"`max_tokens` must be at least {shortest}")
        self.network, self.language_model = network, language_model
        self.tokenizer, self.pooling = tokenizer, pooling
        # Encoders in RoBERTa's style keep two positions for padding.
        positions = getattr(network.config, "max_position_embeddings", None) or max_tokens + 2
        self.max_tokens = min(max_tokens, tokenizer.model_max_length, positions - 2)
        self._encoder = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._encoder.no_padding()
        self._encoder.enable_truncation(self.max_tokens)
        self._shared: dict[tuple[bool, bool], _Passes] | None = None
        self._trace: list[Embedded] | None = None

    @property
    def classes(self) -> list[str]:
        return [name for _, name in sorted(self.network.config.id2label.items())]

    @property
    def width(self) -> int:
        return int(self.network.config.hidden_size)

    @property
    def embedding(self) -> nn.Module:
        """The network that maps texts to `[N, width]` vectors."""
        return _View(self, self.embed)

    @property
    def surprise(self) -> nn.Module:
        """The network that maps texts to their masked-language-model loss."""
        if self.language_model is None:
            raise InputError("this model has no masked-word head; load it with `mlm = true`")
        return _View(self, self._masked_word_loss)

    def forward(self, items: Sequence[Item]) -> Tensor:
        # Where passes are shared, the vectors may yet be asked for.
        return self._outputs(items, pooled=self._shared is not None)[:, -len(self.classes) :]

    def embed(self, items: Sequence[Item]) -> Tensor:
        return self._outputs(items, pooled=True)[:, : self.width]

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Encode each text once, however many networks and properties ask for it.

        Put this around the forward part of one step: the weights must not change inside it.
        """
        outer, self._shared = self._shared, {} if self._shared is None else self._shared
        try:
            yield
        finally:
            self._shared = outer

    @contextmanager
    def tracing(self) -> Iterator[list[Embedded]]:
        """Record the token vectors of each pass, for samplers that rank words by gradient."""
        outer, self._trace = self._trace, []
        try:
            yield self._trace
        finally:
            self._trace = outer

    def save(self, folder: str | Path) -> None:
        """Write a folder that `load_model` and `from_pretrained` both load."""
        self.network.config.dllogic = {"pooling": self.pooling, "max_tokens": self.max_tokens}
        self.tokenizer.model_max_length = self.max_tokens
        Path(folder).mkdir(parents=True, exist_ok=True)
        # Written aside first, so that a full disk leaves the old files whole.
        with TemporaryDirectory(dir=folder) as aside, quietly():
            self.network.save_pretrained(aside)
            self.tokenizer.save_pretrained(aside)
            mode = Path(aside, "config.json").stat().st_mode  # the weights come out private
            for file in Path(aside).iterdir():
                file.chmod(mode)
                file.replace(Path(folder, file.name))

    def _outputs(self, items: Sequence[Item], pooled: bool) -> Tensor:
        """Each text's vector (`pooled`, or else its first token's), followed by its scores."""
        if isinstance(items, str):
            raise InputError("a text network takes a list of texts, not one text")
        items = [item if isinstance(item, str) else tuple(item) for item in items]
        passes = _Passes()
        if self._shared is not None and self._trace is None:
            # A search (in eval mode, without gradients) must not stand in for the loss's pass.
            passes = self._shared.setdefault((self.training, torch.is_grad_enabled()), passes)
        new = [item for item in dict.fromkeys(items) if item not in passes.rows]
        for some, encodings in self._batches(new):
            passes.add(some, self._encode(some, encodings, pooled and self.pooling == "mean"))
        if not items:
            return next(self.parameters()).new_zeros(0, self.width + len(self.classes))
        return passes.select(items)

    def _batches(self, items: Sequence[Item]) -> Iterator[tuple[list[Item], list[Encoding]]]:
        """Texts of like length together, so that little is padding."""
        if not items:
            return
        if any(not isinstance(item, str) and len(item) != 2 for item in items):
            raise InputError("an encoder reads one text or a pair of texts, and no other number")
        offsets = self._trace is not None
        encode = self._encoder.encode_batch if offsets else self._encoder.encode_batch_fast
        encodings = encode(items)
        limits = _ON_CPU[torch.is_grad_enabled()] if self.network.device.type == "cpu" else _ON_GPU
        for some in _by_length(list(map(len, encodings)), *limits):
            yield [items[index] for index in some], [encodings[index] for index in some]

    def _inputs(self, encodings: Sequence[Encoding]) -> dict[str, Tensor]:
        padded = np.zeros((3, len(encodings), max(1, len(encodings[0]))), dtype=np.int64)
        padded[0] = self.tokenizer.pad_token_id or 0
        for row, encoding in enumerate(encodings):
            size = len(encoding)
            padded[0, row, :size], padded[1, row, :size] = encoding.ids, 1
            padded[2, row, :size] = encoding.type_ids
        ids, mask, types = torch.from_numpy(padded).to(self.network.device)
        inputs = {"input_ids": ids, "attention_mask": mask}
        segments = getattr(self.network.config, "type_vocab_size", 0) > 1
        return inputs | {"token_type_ids": types} if segments else inputs

    def _encode(self, items: list[Item], encodings: list[Encoding], mean: bool) -> Tensor:
        inputs = self._inputs(encodings)
        with self._recording(items, encodings), nullcontext() if mean else self._first_token():
            output = self.network(**inputs, output_hidden_states=True)
        hidden = output.hidden_states[-1]
        if not mean:
            pooled = hidden[:, 0]
        else:
            mask = inputs["attention_mask"].unsqueeze(-1).to(hidden.dtype)
            pooled = (hidden * mask).sum(1) / mask.sum(1).clamp(min=1)
        return torch.cat([pooled, output.logits], -1)

    def _first_token(self) -> AbstractContextManager[object]:
        """Let the last layer drop the other tokens once they have been attended to."""
        if self.network.config.model_type not in _READ_THE_FIRST_TOKEN:
            return nullcontext()
        after_attention: nn.Module = self.network.base_model.encoder.layer[-1].attention.output
        return after_attention.register_forward_pre_hook(
            lambda _, inputs: tuple(states[:, :1] for states in inputs)
        )

    @contextmanager
    def _recording(self, items: list[Item], encodings: list[Encoding]) -> Iterator[None]:
        if (trace := self._trace) is None:
            yield
            return
        spans = [
            [
                None if part is None else (part, *span)
                for part, span in zip(encoding.sequence_ids, encoding.offsets, strict=True)
            ]
            for encoding in encodings
        ]

        def record(_module: nn.Module, _inputs: Any, vectors: Tensor) -> Tensor:
            # A new leaf, so that frozen weights have a gradient here too.
            trace.append(Embedded(items, spans, vectors.detach().requires_grad_()))
            return trace[-1].vectors.clone()

        with self.network.get_input_embeddings().register_forward_hook(record):
            yield

    def _masked_word_loss(self, items: Sequence[Item]) -> Tensor:
        passes = _Passes()
        for some, encodings in self._batches(list(dict.fromkeys(items))):
            inputs = self._inputs(encodings)
            ids = inputs["input_ids"]
            words = ~torch.isin(ids, ids.new_tensor(self.tokenizer.all_special_ids))
            chance = torch.rand(ids.shape, device=ids.device).masked_fill(~words, 2)
            # The least chance is always taken, so that a short text has a word to guess.
            least = chance.amin(1, keepdim=True)
            hidden = words & ((chance < _MASKED_SHARE) | (chance == least))
            inputs["input_ids"] = ids.masked_fill(hidden, self.tokenizer.mask_token_id)
            logits = self.language_model(**inputs).logits[hidden]
            losses = nn.functional.cross_entropy(logits, ids[hidden], reduction="none")
            totals = losses.new_zeros(len(some)).index_add(0, hidden.nonzero()[:, 0], losses)
            passes.add(some, totals / hidden.sum(1).clamp(min=1))
        return passes.select(items)


def _by_length(lengths: Sequence[int], tokens: int, padding: int) -> Iterator[list[int]]:
    """The indices in groups, longest first, within a limit on tokens and one on padding."""
    group: list[int] = []
    real = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        real += lengths[index]
        if group and (len(group) + 1) * lengths[group[0]] > min(tokens, real + padding):
            yield group
            group, real = [], lengths[index]
        group.append(index)
    yield group


class _Passes:
    """The outputs so far, by text."""

    def __init__(self) -> None:
        self.rows: dict[Item, int] = {}
        self.blocks: list[Tensor] = []

    def add(self, items: Sequence[Item], outputs: Tensor) -> None:
        self.rows.update({item: row for row, item in enumerate(items, len(self.rows))})
        self.blocks.append(outputs)

    def select(self, items: Sequence[Item]) -> Tensor:
        return torch.cat(self.blocks)[[self.rows[item] for item in items]]


class _View(nn.Module):
    """Another output of a model, as a module, so that searches can set its mode."""

    def __init__(self, model: TextModel, output: Callable[[Sequence[Item]], Tensor]) -> None:
        super().__init__()
        self.model, self.output, self.training = model, output, model.training

    def forward(self, items: Sequence[Item]) -> Tensor:
        return self.output(items)

    def tracing(self) -> AbstractContextManager[list[Embedded]]:
        return self.model.tracing()


@contextmanager
def quietly() -> Iterator[None]:
    """Without the progress bars, and the warning that a new head is untrained."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
