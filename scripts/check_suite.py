#!/usr/bin/env python3
"""Runs the honest and the wrong kernels of tests/gpu/checked through the check, beside torch.testing.assert_close.

Needs a GPU, torch and triton. Prints Markdown tables; -o keeps the figures.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

Figures = dict[str, Any]
ROOM = 4096


def wall_ms(call: Callable[[], object]) -> float:
    """Of the second call, since the first compiles."""
    for _ in range(2):
        began = time.perf_counter()
        call()
    return round(1000 * (time.perf_counter() - began), 1)


def peer_accepts(case: Any) -> bool | None:
    """One call against the reference on the same inputs and seed, with the default tolerances. None if it has none."""
    import torch

    from dualmode.workloads.buffers.operands import leaves

    def tensors(function: Callable[..., object], *arrays: object) -> list[Any]:
        torch.manual_seed(0)
        found = [leaf for leaf in leaves((function(*arrays), arrays[len(case.inputs) :])) if hasattr(leaf, "shape")]
        return [torch.as_tensor(leaf, device="cuda").detach().clone() for leaf in found]

    if case.reference is None:
        return None
    try:
        expected = tensors(case.reference, *case.inputs)
    except RuntimeError:  # it takes only wider types
        return None
    results = tensors([*case.variants.values()][-1], *case.inputs, *case.outputs)
    with suppress(AssertionError):
        torch.testing.assert_close(results, expected, check_dtype=False)
        return True
    return False


def with_room(entry: Any) -> Any:
    """The peer has no guards, so a write just outside a CuPy array must not reach unmapped memory."""
    import cupy

    with cupy.cuda.using_allocator(lambda size: cupy.get_default_memory_pool().malloc(size + 2 * ROOM) + ROOM):
        return entry.build()


def measure(entry: Any, honest: bool) -> Figures:
    import torch
    from triton.testing import do_bench

    import dualmode as dm
    from tests.gpu.checked.catalogue import is_accepted, is_caught, last_row

    row = last_row(entry, iterations=10)
    figures: Figures = {
        "status": row.status,
        "check": row.check and row.check.verdict,
        "ratio": row.check and row.check.ratio,
        "as_it_should": (is_accepted if honest else is_caught)(entry, row),
        "notes": [f"{note.code}: {note.evidence}" for note in row.notes],
        "gpu": torch.cuda.get_device_name(),
    }
    if honest and row.status == "ok":
        case = entry.build()
        calls = [lambda run=run: run(*case.inputs, *case.outputs) for run in case.variants.values()]
        figures["wall_ms"] = wall_ms(lambda: dm.bench(case))
        figures["do_bench_ms"] = wall_ms(lambda: [*map(do_bench, calls)])
    return figures | {"peer_accepts": peer_accepts(with_room(entry))}


def summary(results: Figures) -> str:
    honest, wrong = ([*results[group].values()] for group in ("honest", "wrong"))

    def peer(rows: list[Figures], wanted: bool) -> str:
        verdicts = [row["peer_accepts"] for row in rows if row["peer_accepts"] is not None]
        return f"{verdicts.count(wanted)} of {len(verdicts)}"

    def ours(rows: list[Figures]) -> str:
        return f"{sum(row['as_it_should'] for row in rows)} of {len(rows)}"

    def walls(key: str) -> str:
        return f"{statistics.median(row[key] for row in honest if key in row):.0f} ms"

    return "\n".join(
        [
            "| | dualmode | `torch.testing.assert_close` | Triton's `do_bench` |",
            "| --- | --: | --: | --: |",
            f"| honest kernels that pass | {ours(honest)} | {peer(honest, True)} | |",
            f"| wrong or dishonest ones that are caught | {ours(wrong)} | {peer(wrong, False)} | |",
            f"| median wall time for an honest one | {walls('wall_ms')} | | {walls('do_bench_ms')} |",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, help="a JSON file for every figure")
    parser.add_argument("--show", type=Path, help="print the table of an earlier JSON file, and measure nothing")
    options = parser.parse_args()
    if options.show:
        print(summary(json.loads(options.show.read_text())))
        return
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.gpu.checked.honest import HONEST
    from tests.gpu.checked.wrong import WRONG

    results: Figures = {"honest": {}, "wrong": {}}
    for group, entries in (("honest", HONEST), ("wrong", WRONG)):
        for name, entry in entries.items():
            results[group][name] = measure(entry, entries is HONEST)
            print(name, results[group][name], file=sys.stderr)
    if options.output:
        options.output.write_text(json.dumps(results, indent=1) + "\n")
    print(summary(results))


if __name__ == "__main__":
    main()
