"""One decoding step of a decoder block, written the obvious way: dualmode explain examples/decoder_block.py"""

import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention, silu

import dualmode as dm

WIDTH, HEADS, KV_HEADS, HEAD, HIDDEN = 4096, 32, 8, 128, 14336


class RmsNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * self.weight


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = RmsNorm(), RmsNorm()
        self.query, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(WIDTH, KV_HEADS * HEAD, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        normed = self.first_norm(x)
        query = self.query(normed).view(-1, HEADS, 1, HEAD)
        keys[:, :, -1] = self.key(normed).view(-1, KV_HEADS, HEAD)
        values[:, :, -1] = self.value(normed).view(-1, KV_HEADS, HEAD)
        k = keys.repeat_interleave(HEADS // KV_HEADS, 1)
        v = values.repeat_interleave(HEADS // KV_HEADS, 1)
        x = x + self.out(scaled_dot_product_attention(query, k, v).reshape(-1, WIDTH))
        normed = self.second_norm(x)
        return x + self.down(silu(self.gate(normed)) * self.up(normed))


@dm.workload(batch=8, context=2048)
def decode(batch: int, context: int) -> dm.Case:
    with torch.device("cuda"):
        block = Block().bfloat16().requires_grad_(False)
    keys, values = (dm.fill((batch, KV_HEADS, context, HEAD), torch.bfloat16) for _ in range(2))
    return dm.Case(block, (dm.fill((batch, WIDTH), torch.bfloat16), keys, values), updates=(keys, values))
