"""A compiled property in a PyTorch Lightning module, beside the task loss."""

import lightning
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from dllogic import compile_spec
from dllogic.samplers import PGD
from dllogic.vision import build_network, load_images


class RobustClassifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = build_network("mlp256x2")
        robust = compile_spec("dllogic:robustness", samplers=PGD(steps=5))["robust"]
        self.robust = robust.bind(classifier=self.network, epsilon=0.05)

    def training_step(self, batch):
        images, labels = batch
        task = cross_entropy(self.network(images), labels)
        return 0.5 * task + 0.5 * self.robust(images=images, labels=labels)

    def validation_step(self, batch):
        images, labels = batch
        step = self.robust.bind(images=images, labels=labels).evaluate()
        self.log("robust", step.satisfied.float().mean(), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 2e-3)


lightning.seed_everything(0)
data = load_images("mnist-sample")
trainer = lightning.Trainer(max_epochs=2, logger=False, enable_checkpointing=False)
trainer.fit(
    RobustClassifier(),
    DataLoader(TensorDataset(data.train_images, data.train_labels), 128, shuffle=True),
    DataLoader(TensorDataset(data.test_images, data.test_labels), 500),
)
