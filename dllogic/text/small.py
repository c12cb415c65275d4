"""Small models to train from scratch, on a vocabulary learnt from the training texts."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    BertConfig,
    BertForSequenceClassification,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerFast,
)
from transformers.modeling_outputs import SequenceClassifierOutput

_SPECIAL = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}


class _Bag(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, width), nn.ReLU())

    def forward(self, vectors: Tensor, mask: Tensor) -> Any:
        return self.layers(vectors.sum(1) / mask.sum(1, keepdim=True).sqrt())


class _Convolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.windows = nn.Conv1d(width, width, kernel_size=5, padding=2)

    def forward(self, vectors: Tensor, mask: Tensor) -> Any:
        return (self.windows(vectors.mT).relu() * mask.unsqueeze(1)).amax(-1)


class _Recurrence(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cells = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)

    def forward(self, vectors: Tensor, mask: Tensor) -> Any:
        packed = nn.utils.rnn.pack_padded_sequence(
            vectors, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False
        )
        # cuDNN has no backward pass in eval mode, where searches rank words by gradient.
        with torch.backends.cudnn.flags(enabled=self.training):
            states, _ = nn.utils.rnn.pad_packed_sequence(self.cells(packed)[0], batch_first=True)
        return states.sum(1) / mask.sum(1, keepdim=True)


_READERS = {"bow": _Bag, "cnn": _Convolution, "rnn": _Recurrence}
BUILT_IN = (*_READERS, "transformer")


class SmallConfig(PretrainedConfig):
    model_type = "dllogic-small"

    def __init__(
        self, reader: str = "bow", vocab_size: int = 1, hidden_size: int = 2, **options: Any
    ) -> None:
        super().__init__(**options)
        self.reader, self.vocab_size, self.hidden_size = reader, vocab_size, hidden_size
        self.type_vocab_size = 2


class SmallClassifier(PreTrainedModel):
    """Token vectors, one reader that pools them, and a linear head."""

    config_class = SmallConfig

    def __init__(self, config: SmallConfig) -> None:
        super().__init__(config)
        self.words = nn.Embedding(config.vocab_size, config.hidden_size)
        self.segments = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.reader = _READERS[config.reader](config.hidden_size)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(config.hidden_size, len(config.id2label or ()))
        self.post_init()  # type: ignore[no-untyped-call]

    def _init_weights(self, module: nn.Module) -> None:
        # Torch's own initial weights suit the other layers.
        if isinstance(module, nn.Embedding):
            super()._init_weights(module)  # type: ignore[no-untyped-call]

    def get_input_embeddings(self) -> nn.Module:
        return self.words

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        token_type_ids: Tensor | None = None,
        **_: Any,
    ) -> SequenceClassifierOutput:
        vectors = self.words(input_ids)
        if token_type_ids is not None:
            # A product, so that a bag of words still knows which sentence a word was in.
            vectors = vectors * (1 + 50 * self.segments(token_type_ids))
        pooled = self.reader(self.dropout(vectors) * attention_mask.unsqueeze(-1), attention_mask)
        logits = self.head(self.dropout(pooled))
        return SequenceClassifierOutput(logits=logits, hidden_states=(pooled.unsqueeze(1),))


def register() -> None:
    """Let the `Auto` classes of `transformers` load a saved `bow`, `cnn` or `rnn`."""
    AutoConfig.register(SmallConfig.model_type, SmallConfig, exist_ok=True)
    AutoModelForSequenceClassification.register(SmallConfig, SmallClassifier, exist_ok=True)


def learn_tokenizer(texts: Iterable[str], size: int) -> Any:
    """Subwords over bytes, so that no typo and no script is ever an unknown token."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=list(_SPECIAL.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in ("[CLS]", "[SEP]")],
    )
    inputs = ["input_ids", "token_type_ids", "attention_mask"]
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, model_input_names=inputs, **_SPECIAL)


def build(kind: str, vocabulary: int, classes: Sequence[str], width: int, max_tokens: int) -> Any:
    """A new sequence classifier of one of the `BUILT_IN` kinds."""
    options: dict[str, Any] = {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "id2label": dict(enumerate(classes)),
        "label2id": {name: index for index, name in enumerate(classes)},
    }
    if kind in _READERS:
        return SmallClassifier(SmallConfig(kind, **options))
    options |= {
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 2 * width,
        "max_position_embeddings": max_tokens + 2,
    }
    return BertForSequenceClassification(BertConfig(**options))
