"""A module and its training step, as they are: python examples/pytorch_module.py"""

import torch
from torch import nn

import dualmode as dm

mlp = nn.Sequential(nn.LayerNorm(1024), nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda().bfloat16()
optimizer = torch.optim.SGD(mlp.parameters(), lr=0.01)
x = dm.fill((128, 1024), torch.bfloat16)


def step() -> None:
    mlp(x).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


with torch.no_grad():
    print(dm.bench(mlp, x))
print(dm.bench(step).breakdown()[["kernel", "launches", "time_us"]].head())
print(f"one step takes {dm.do_bench(step):.3f} ms")
