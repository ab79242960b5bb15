#!/usr/bin/env python3
"""How long it takes to choose among 16 configurations of a Triton RMSNorm, and how good the choice is.

Needs a GPU, torch and triton. It takes about a minute, and prints a Markdown table. A choice is judged by a separate,
long measurement of every configuration with `dm.bench`.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import torch
import triton
import triton.language as tl

import dualmode as dm

WIDTH = 1024
Variants = dict[str, Callable[[], torch.Tensor]]


@triton.jit
def normalise(source: tl.tensor, weight: tl.tensor, target: tl.tensor, WIDTH: tl.constexpr, ROWS: tl.constexpr) -> None:
    columns = tl.arange(0, WIDTH)[None, :]
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * WIDTH + columns
    x = tl.load(source + at).to(tl.float32)
    tl.store(target + at, x * tl.rsqrt(tl.sum(x * x, 1)[:, None] / WIDTH + 1e-6) * tl.load(weight + columns))


def launch(x: torch.Tensor, weight: torch.Tensor, rows: int, warps: int) -> torch.Tensor:
    out = torch.empty_like(x)
    normalise[(len(x) // rows,)](x, weight, out, WIDTH, rows, num_warps=warps)
    return out


def with_dualmode(variants: Variants, iterations: int | None = None) -> dict[str, float]:
    return dict(dm.bench(variants, iterations=iterations).to_frame()[["variant", "time_us"]].values)


def without_a_heat(variants: Variants) -> dict[str, float]:
    with mock.patch("dualmode.timing.race._FEWEST_VARIANTS", len(variants) + 1):
        return with_dualmode(variants)


def with_triton(variants: Variants) -> dict[str, float]:
    return {name: triton.testing.do_bench(call, return_mode="median") for name, call in variants.items()}


METHODS = {"`dm.bench`": with_dualmode, "the same without a heat": without_a_heat, "Triton's `do_bench`": with_triton}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}, {repeats} repeats\n")
    print("| Best kernel | Method | Median time to choose | Longest | The worst choice is slower by |")
    print("|---|---|--:|--:|--:|")
    for count, iterations in ((1536, 5000), (131072, 200)):
        x, weight = dm.fill((count, WIDTH), torch.bfloat16), dm.fill(WIDTH, torch.bfloat16)
        variants = {f"{r}x{w}": partial(launch, x, weight, r, w) for r in (1, 2, 4, 8) for w in (2, 4, 8, 16)}
        true_us = with_dualmode(variants, iterations)
        best_us = min(true_us.values())
        for name, method in METHODS.items():
            walls_s, chosen_us = [], []
            for _ in range(repeats):
                began = time.perf_counter()
                times = method(variants)
                walls_s.append(time.perf_counter() - began)
                chosen_us.append(true_us[min(times, key=times.__getitem__)])
            walls = f"{statistics.median(walls_s):.1f} s | {max(walls_s):.1f} s"
            print(f"| {best_us:.3g} µs | {name} | {walls} | {max(chosen_us) / best_us - 1:.1%} |", flush=True)


if __name__ == "__main__":
    main()
