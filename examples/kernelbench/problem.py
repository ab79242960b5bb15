"""A problem, which solution.py solves. Alone, it is only timed: dualmode bench examples/kernelbench/problem.py"""

import torch
from torch import nn

ROWS, WIDTH = 4096, 2000


class Model(nn.Module):
    """Adds a residual, and normalises each row by its root mean square."""

    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.rand(width) + 0.5)
        self.epsilon = epsilon

    def forward(self, x: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
        total = x + residual
        return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + self.epsilon) * self.gain


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(ROWS, WIDTH), torch.randn(ROWS, WIDTH)]


def get_init_inputs() -> list[float]:
    return [WIDTH, 1e-5]
