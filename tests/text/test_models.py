import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from dllogic.errors import InputError
from dllogic.text import load_model, new_model
from dllogic.text.small import BUILT_IN

ITEMS = ["the film is good", "", ("a plot", "the story was very dull"), "é 中文 👍 " * 100]


def record_inputs(model):
    seen = []
    model.network.register_forward_pre_hook(lambda _, a, k: seen.append(k), with_kwargs=True)
    return seen


@pytest.mark.parametrize("kind", BUILT_IN)
def test_a_text_is_read_alike_alone_in_a_batch_and_after_saving(kind, reviews, tmp_path):
    model = new_model(kind, [text for text, _ in reviews], "abc", width=8, max_tokens=32).eval()
    model.save(tmp_path)
    loaded = load_model(tmp_path)
    assert loaded.classes == ["a", "b", "c"]
    for network, other in ((model, loaded), (model.embedding, loaded.embedding)):
        torch.testing.assert_close(network(ITEMS), torch.cat([other([item]) for item in ITEMS]))


def test_from_pretrained_loads_a_saved_model(model, tmp_path):
    model.save(tmp_path)
    inputs = AutoTokenizer.from_pretrained(tmp_path)(*ITEMS[2], return_tensors="pt")
    logits = AutoModelForSequenceClassification.from_pretrained(tmp_path)(**inputs).logits
    hidden = AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state
    torch.testing.assert_close(logits, model(ITEMS[2:3]))
    torch.testing.assert_close(hidden.mean(1), model.embedding(ITEMS[2:3]))
    first = load_model(tmp_path, pooling="first")
    torch.testing.assert_close(hidden[:, 0], first.embedding(ITEMS[2:3]))


def test_batches_pad_to_their_longest_row_only(model):
    seen = record_inputs(model)
    with torch.no_grad():
        model([f"{'good ' * (i % 60)}{i}" for i in range(300)])
    masks = [inputs["attention_mask"] for inputs in seen]
    assert all(mask.sum(1).max() == mask.shape[1] for mask in masks)
    assert sum(mask.numel() for mask in masks) < 1.25 * sum(mask.sum() for mask in masks)


def test_networks_share_one_pass_per_text_but_never_a_search_s(model):
    seen = record_inputs(model)
    with model.sharing():
        with torch.no_grad():
            model(["a"])
        scores, vectors = model(["a", "b", "a"]), model.embedding(["b", "a", "c"])
    model(["a"])
    assert [len(inputs["input_ids"]) for inputs in seen] == [1, 2, 1, 1]
    assert scores.requires_grad
    torch.testing.assert_close(vectors, model.embedding(["b", "a", "c"]))


def test_the_masked_word_loss_trains_the_shared_encoder(reviews):
    model = new_model("transformer", [text for text, _ in reviews], "ab", width=8, mlm=True)
    losses = model.surprise(["good", ""])
    losses.sum().backward()
    assert losses[0] > 0 == losses[1]
    assert model.network.bert.encoder.layer[0].output.dense.weight.grad.any()


def test_what_is_no_trained_classifier_is_refused(model, tmp_path):
    with pytest.raises(InputError, match="cannot load the model"):
        load_model(tmp_path)
    model.network.bert.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained head"):
        load_model(tmp_path)
    with pytest.raises(InputError, match="without a tokenizer"):
        load_model(tmp_path, ["a", "b"])
