"""A compiled property inside the `transformers` Trainer.

python examples/text-trainer.py train.csv runs/trainer    # the columns are `text` and `label`
"""

import argparse

import torch
from datasets import load_dataset
from torch.nn.functional import cross_entropy
from transformers import Trainer, TrainingArguments

from dllogic import compile_spec
from dllogic.samplers.text import Draw
from dllogic.text import Typos, load_model

robust = compile_spec("dllogic:text/noise", logic="cross-entropy", samplers=Draw())["robust"]
typos = Typos(rate=0.3)


class RobustTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        texts, labels = inputs["texts"], inputs["labels"]
        scores = model(texts)
        loss = cross_entropy(scores, labels) + robust(
            classifier=model, typos=typos, texts=texts, labels=labels, classes=scores.shape[1]
        )
        return (loss, {"logits": scores}) if return_outputs else loss


def collate(rows):
    """Texts stay strings until the model reads them, because typos are made on the way."""
    labels = torch.tensor([row["label"] for row in rows])
    return {"texts": [row["text"] for row in rows], "labels": labels}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv")
    parser.add_argument("out")
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    args = parser.parse_args()

    rows = load_dataset("csv", data_files=args.csv, split="train", keep_default_na=False)
    rows = rows.class_encode_column("label")
    model = load_model(args.model, classes=rows.features["label"].names)
    settings = TrainingArguments(
        args.out,
        learning_rate=3e-4,
        per_device_train_batch_size=32,
        remove_unused_columns=False,
        save_strategy="no",
        report_to="none",
    )
    RobustTrainer(model, settings, data_collator=collate, train_dataset=rows).train()
    model.save(args.out)


if __name__ == "__main__":
    main()
