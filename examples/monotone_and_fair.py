"""A tabular model that is monotone and fair, although the data it learns from are neither."""

from pathlib import Path

import torch

import dllogic

# Made-up applicants. The past scores favour one group, and dip at middle incomes.
torch.manual_seed(0)
applicants = torch.rand(2000, 4)
applicants[:, 3].round_()
income, debt, years, group = applicants.T
past_scores = income - 0.15 * torch.sin(10 * income) - 0.5 * debt + 0.2 * years + 0.3 * group

result = dllogic.train(
    Path(__file__).with_name("lending.spec"),
    network={"score": "mlp32"},
    dataset={"applicants": applicants, "past_scores": past_scores},
    inputs="applicants",
    targets="past_scores",
    logic="dl2(margin=0.02)",
    search_steps=3,
    restarts=32,
    epochs=10,
    learning_rate=0.02,
)
