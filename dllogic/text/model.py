"""A Hugging Face encoder as the networks of a spec: scores, a vector, and a masked-word loss."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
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

# Tokens per pass. On a CPU, passes that fit the cache are the fastest; but each pass of training
# also pays for a gradient of the whole embedding table.
_TOKENS_AT_ONCE, _TOKENS_AT_ONCE_ON_CPU = 16384, 1536
_MASKED_SHARE = 0.15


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
        return self._outputs(items)[:, self.width :]

    def embed(self, items: Sequence[Item]) -> Tensor:
        return self._outputs(items)[:, : self.width]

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
            for file in Path(aside).iterdir():
                file.replace(Path(folder, file.name))

    def _outputs(self, items: Sequence[Item]) -> Tensor:
        """Each text's vector, followed by its scores."""
        if isinstance(items, str):
            raise InputError("a text network takes a list of texts, not one text")
        items = [item if isinstance(item, str) else tuple(item) for item in items]
        passes = _Passes()
        if self._shared is not None and self._trace is None:
            # A search (in eval mode, without gradients) must not stand in for the loss's pass.
            passes = self._shared.setdefault((self.training, torch.is_grad_enabled()), passes)
        new = [item for item in dict.fromkeys(items) if item not in passes.rows]
        for some, encodings in self._batches(new):
            passes.add(some, self._encode(some, encodings))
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
        small = self.network.device.type == "cpu" and not torch.is_grad_enabled()
        tokens = _TOKENS_AT_ONCE_ON_CPU if small else _TOKENS_AT_ONCE
        order = sorted(range(len(items)), key=lambda index: -len(encodings[index]))
        start = 0
        while start < len(order):
            some = order[start : start + max(1, tokens // max(1, len(encodings[order[start]])))]
            yield [items[index] for index in some], [encodings[index] for index in some]
            start += len(some)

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

    def _encode(self, items: list[Item], encodings: list[Encoding]) -> Tensor:
        inputs = self._inputs(encodings)
        with self._recording(items, encodings):
            output = self.network(**inputs, output_hidden_states=True)
        hidden = output.hidden_states[-1]
        if self.pooling == "first":
            pooled = hidden[:, 0]
        else:
            mask = inputs["attention_mask"].unsqueeze(-1).to(hidden.dtype)
            pooled = (hidden * mask).sum(1) / mask.sum(1).clamp(min=1)
        return torch.cat([pooled, output.logits], -1)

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
