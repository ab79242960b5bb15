"""One Triton kernel: dualmode bench examples/kernelbench/problem.py examples/kernelbench/solution.py"""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def add_and_normalise(
    x: tl.tensor, residual: tl.tensor, gain: tl.tensor, out: tl.tensor, width: int, epsilon: float, BLOCK: tl.constexpr
) -> None:
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    offsets = tl.program_id(0) * width + columns
    total = tl.load(x + offsets, mask=inside, other=0.0).to(tl.float32)
    total += tl.load(residual + offsets, mask=inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(total * total, axis=0) / width + epsilon)
    tl.store(out + offsets, total * scale * tl.load(gain + columns, mask=inside, other=0.0), mask=inside)


class ModelNew(nn.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.rand(width) + 0.5)
        self.epsilon = epsilon

    def forward(self, x: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
        rows, width = x.shape
        out = torch.empty_like(x)
        block = triton.next_power_of_2(width)
        add_and_normalise[(rows,)](x, residual, self.gain, out, width, self.epsilon, BLOCK=block)
        return out
