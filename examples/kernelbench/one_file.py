"""A problem and its solution in one file: dualmode bench examples/kernelbench/one_file.py"""

import torch
from torch import nn


class Model(nn.Module):
    """A gated linear layer."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, hidden)
        self.up = nn.Linear(width, hidden)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gate = self.gate(x)
        return gate * torch.sigmoid(gate) * self.up(x)


class ModelNew(nn.Module):
    """The same, with fewer passes over the activations."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, hidden)
        self.up = nn.Linear(width, hidden)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.silu(self.gate(x), inplace=True).mul_(self.up(x))


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(4096, 64)]


def get_init_inputs() -> list[int]:
    return [64, 2048]
