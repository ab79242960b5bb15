"""Triton kernels for y = 2x. The tests find the faulty line by its comment."""

import triton
import triton.language as tl


@triton.jit
def masked(x, y, n, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)


@triton.jit
def unmasked(x, y, n, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + at, 2 * tl.load(x + at, mask=at < n))  # unmasked


@triton.jit
def product(a, b, c, size: tl.constexpr):
    """The compiler stages the tiles in shared memory, on Hopper for wgmma, and sums the rows through it."""
    rows, inner = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, size, 32):
        left = tl.load(a + rows[:, None] * size + k + inner[None, :])
        total += tl.dot(left, tl.load(b + (k + inner[:, None]) * 64 + rows[None, :]))
    tl.store(c + rows[:, None] * 64 + rows[None, :], total - tl.max(total, axis=0)[None, :])
