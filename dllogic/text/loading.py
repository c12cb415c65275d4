"""Text models by name or folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer
from transformers import AutoModelForSequenceClassification as AutoClassifier

from dllogic.errors import InputError
from dllogic.samplers.neighbours import Item
from dllogic.samplers.text.edits import parts
from dllogic.text import small
from dllogic.text.model import Pooling, TextModel, quietly


def load_model(
    name: str | Path,
    classes: Sequence[str] | None = None,
    *,
    pooling: Pooling | None = None,
    max_tokens: int | None = None,
    mlm: bool = False,
) -> TextModel:
    """A Hugging Face encoder, by its name on the hub or its folder.

    With `classes`, a missing or unfitting head is made anew; a single class gives a rating head.
    Without them the model must be a trained classifier. `mlm` adds the masked-word head.
    """
    small.register()
    options: dict[str, Any] = {"use_safetensors": True, "trust_remote_code": False}
    try:
        with quietly():
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            if classes is not None:
                config.id2label = dict(enumerate(classes))
                config.label2id = {label: index for index, label in enumerate(classes)}
            network, loaded = AutoClassifier.from_pretrained(
                name,
                config=config,
                ignore_mismatched_sizes=classes is not None,
                output_loading_info=True,
                **options,
            )
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            masked = AutoModelForMaskedLM.from_pretrained(name, **options) if mlm else None
    except Exception as error:  # the hub, the configs and the weights share no family of errors
        raise InputError(
            f"cannot load the model `{name}`: {str(error).partition(chr(10))[0]}\n"
            "  a model is a folder or hub name with safetensors weights, "
            f"or, for training, one of {', '.join(small.BUILT_IN)}"
        ) from None
    if classes is None and loaded["missing_keys"]:
        raise InputError(f"the model `{name}` has no trained head; train it first")
    if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"the model `{name}` comes without a tokenizer that `tokenizers` can run")
    network.config.pad_token_id = tokenizer.pad_token_id
    saved = getattr(config, "dllogic", {})
    return TextModel(
        network.float(),
        tokenizer,
        pooling=pooling or saved.get("pooling", "mean"),
        max_tokens=max_tokens or saved.get("max_tokens", 128 if classes else 512),
        language_model=masked and _sharing_the_encoder(masked.float(), network),
    ).eval()


def new_model(
    kind: str,
    texts: Iterable[Item],
    classes: Sequence[str],
    *,
    width: int = 128,
    vocabulary: int = 8000,
    pooling: Pooling = "mean",
    max_tokens: int = 128,
    mlm: bool = False,
) -> TextModel:
    """An untrained `bow`, `cnn`, `rnn` or `transformer`. Give it the training texts only."""
    if kind not in small.BUILT_IN:
        raise InputError(f"the built-in models are {', '.join(small.BUILT_IN)}, not `{kind}`")
    if width < 2 or width % 2:
        raise InputError(f"`width` must be even and positive, not {width}")
    if mlm and kind != "transformer":
        raise InputError(f"`{kind}` cannot have a masked-word head; `transformer` can")
    tokenizer = small.learn_tokenizer((text for item in texts for text in parts(item)), vocabulary)
    network = small.build(kind, len(tokenizer), classes, width, max_tokens)
    masked = mlm and _sharing_the_encoder(AutoModelForMaskedLM.from_config(network.config), network)
    return TextModel(
        network, tokenizer, pooling=pooling, max_tokens=max_tokens, language_model=masked or None
    )


def _sharing_the_encoder(masked: Any, classifier: Any) -> Any:
    setattr(masked, masked.base_model_prefix, classifier.base_model)
    if masked.config.tie_word_embeddings:
        masked.get_output_embeddings().weight = classifier.get_input_embeddings().weight
    return masked
