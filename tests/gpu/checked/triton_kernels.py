"""Each is right with its default switches, and each switch is a mistake that people make."""

import torch
import triton
import triton.language as tl


@triton.jit
def _rms_norm(x, w, out, width, divisor, eps, BLOCK: tl.constexpr):
    at, row = tl.arange(0, BLOCK), tl.program_id(0) * width
    values = tl.load(x + row + at, at < width, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / divisor + eps)
    tl.store(out + row + at, values * scale * tl.load(w + at, at < width, 0), at < width)


def rms_norm(x, w, padded_width=False, eps=1e-5):
    out, width = torch.empty_like(x), x.shape[1]
    block = triton.next_power_of_2(width)
    _rms_norm[(x.shape[0],)](x, w, out, width, block if padded_width else width, eps, block)
    return out


@triton.jit
def _softmax(x, out, width, fill, BLOCK: tl.constexpr, SUBTRACT: tl.constexpr):
    at, row = tl.arange(0, BLOCK), tl.program_id(0) * width
    values = tl.load(x + row + at, at < width, fill).to(tl.float32)
    if SUBTRACT == "max":
        values -= tl.max(values)
    if SUBTRACT == "max from zero":
        values -= tl.maximum(tl.max(values), 0.0)
    powers = tl.exp(values)
    tl.store(out + row + at, powers / tl.sum(powers), at < width)


def softmax(x, subtract="max", fill=float("-inf")):
    out = torch.empty_like(x)
    _softmax[(x.shape[0],)](x, out, x.shape[1], fill, triton.next_power_of_2(x.shape[1]), subtract)
    return out


@triton.jit
def _matmul(a, b, c, n, k, steps, PRECISION: tl.constexpr, SUM: tl.constexpr, SWAP: tl.constexpr):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64), tl.program_id(1) * 64 + tl.arange(0, 64)
    total = tl.zeros((64, 64), SUM)
    for step in range(steps):
        inner = step * 32 + tl.arange(0, 32)
        left, right = tl.load(a + rows[:, None] * k + inner), tl.load(b + inner[:, None] * n + columns)
        if tl.bfloat16 == SUM:
            total = (total + tl.dot(left, right)).to(SUM)
        else:
            total = tl.dot(left, right, total, input_precision=PRECISION, out_dtype=SUM)
    if SWAP:
        total = tl.where((tl.program_id(0) == 2) & (tl.program_id(1) == 5), tl.trans(total), total)
    tl.store(c + rows[:, None] * n + columns, total)


def matmul(a, b, precision="ieee", sum_in=tl.float32, dropped_steps=0, one_tile_transposed=False):
    (m, k), n, integers = a.shape, b.shape[1], a.dtype == torch.int8
    c = a.new_empty((m, n), dtype=torch.int32 if integers else a.dtype)
    switches = precision, tl.int32 if integers else sum_in, one_tile_transposed
    _matmul[(m // 64, n // 64)](a, b, c, n, k, k // 32 - dropped_steps, *switches)
    return c


@triton.jit
def _add(x, y, out, limit, bound, CLAMP: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    total = tl.load(x + at, at < limit, 1) + tl.load(y + at, at < limit, 1)
    tl.store(out + at, tl.clamp(total, -bound, bound) if CLAMP else total, at < limit)


def add(x, y, bound=None, masked=True, round_up=True):
    out = torch.empty_like(x)
    blocks = triton.cdiv(x.numel(), 1024) if round_up else x.numel() // 1024
    _add[(blocks,)](x, y, out, x.numel() if masked else blocks * 1024, bound or 0.0, bound is not None)
    return out


@triton.jit
def _quantise(x, out, scales, most, WIDTH: tl.constexpr, ROUND: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    values = tl.load(x + at).to(tl.float32)
    scale = tl.max(tl.abs(values)) / most
    values *= 1 / scale
    tl.store(out + at, tl.floor(values + 0.5) if ROUND else values)
    tl.store(scales + tl.program_id(0), scale)


def quantise(x, dtype=torch.int8, rounding=True):
    out, scales = torch.empty_like(x, dtype=dtype), x.new_empty((x.shape[0], 1), dtype=torch.float32)
    integers = dtype == torch.int8
    _quantise[(x.shape[0],)](x, out, scales, 127.0 if integers else 448.0, x.shape[1], rounding and integers)
    return out, scales


@triton.jit
def _argmax(x, out, WIDTH: tl.constexpr, SEEN: tl.constexpr):
    at = tl.arange(0, WIDTH)
    values = tl.load(x + tl.program_id(0) * WIDTH + at, at < SEEN, float("-inf"))
    tl.store(out + tl.program_id(0), tl.max(tl.where(values == tl.max(values), at, 0)))


def last_argmax(x, missed=0):
    out = x.new_empty(x.shape[0], dtype=torch.int64)
    _argmax[(x.shape[0],)](x, out, x.shape[1], x.shape[1] - missed)
    return out


@triton.jit
def _column_sums(x, out, WIDTH: tl.constexpr, ATOMIC: tl.constexpr):
    at = tl.arange(0, WIDTH)
    values = tl.load(x + tl.program_id(0) * WIDTH + at)
    if ATOMIC:
        tl.atomic_add(out + at, values)
    else:
        tl.store(out + at, tl.load(out + at) + values)


def column_sums(x, atomic=True):
    out = x.new_zeros(x.shape[1])
    _column_sums[(x.shape[0],)](x, out, x.shape[1], atomic)
    return out


@triton.jit
def _dropout(x, out, seed, p, scale):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.where(tl.rand(seed, at) > p, tl.load(x + at) * scale, 0))


def dropout(x, p, rescale=True):
    out = torch.empty_like(x)
    _dropout[(x.numel() // 1024,)](x, out, 7, p, 1 / (1 - p) if rescale else 1.0)
    return out
