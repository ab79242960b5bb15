#!/usr/bin/env python3
"""Runs dm.explain on a Llama's prefill, decode and training step, eager and compiled, beside torch.profiler.

It also lifts each operator of over 50 µs, and times it alone. Needs a GPU, torch, triton and transformers.
Prints Markdown tables; -o keeps the figures, after each step.
"""

import argparse
import json
import multiprocessing
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

Figures = dict[str, Any]
STEPS = [f"{step}, {mode}" for step in ("prefill", "decode", "train") for mode in ("eager", "compiled")]
LIFTED_ABOVE_US = 50
COMPARED = ("kernel_time_us", "time_us")
PROFILED_CALLS = 3
REST_S = 0.3


def build(name: str) -> Callable[[], object]:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16, "num_key_value_heads": 4}
    with torch.device("cuda"):
        plain = LlamaForCausalLM(LlamaConfig(num_hidden_layers=4, max_position_embeddings=8192, **sizes)).bfloat16()
    model = torch.compile(plain) if name.endswith("compiled") else plain
    tokens = torch.randint(32000, (8, 2048), device="cuda")
    torch.set_grad_enabled(name.startswith("train"))
    if name.startswith("prefill"):
        return lambda: model(tokens[:1], use_cache=False).logits
    if name.startswith("decode"):
        cache, last = plain(tokens, use_cache=True, logits_to_keep=1).past_key_values, tokens[:, -1:].clone()

        def decode() -> object:
            logits = model(last, past_key_values=cache, use_cache=True).logits
            cache.crop(-1)
            return logits

        return decode
    optimizer = torch.optim.AdamW(plain.parameters(), lr=1e-5)

    def train() -> None:
        model(tokens[:1], labels=tokens[:1], use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return train


def warmed(name: str) -> Callable[[], object]:
    step = build(name)
    for _ in range(4):
        step()
    return step


def compile_only(name: str) -> None:
    warmed(name)


def profiler_us(step: Callable[[], object]) -> float:
    """The kernels, copies and memsets of one call on a rested card: the median of five recordings."""
    import torch

    totals = []
    for _ in range(5):
        torch.cuda.synchronize()
        time.sleep(REST_S)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            for _ in range(PROFILED_CALLS):
                step()
            torch.cuda.synchronize()
        totals.append(sum(event.self_device_time_total for event in profiler.key_averages()) / PROFILED_CALLS)
    return statistics.median(totals)


def call_times_us(folder: Path) -> dict[tuple[str, str], float]:
    """The median time in the step of one call of each operator on its shapes."""
    from dualmode.runs.folder import RunFolder

    step = RunFolder(folder).read().cases[0].measurements[0].step
    totals = [0.0] * len(step.calls)
    for operation in step.operations:
        totals[operation.call] += operation.time_us
    times: dict[tuple[str, str], list[float]] = {}
    for call, total in zip(step.calls, totals, strict=True):
        times.setdefault((step.sites[call.site].op, step.sites[call.site].shapes), []).append(total)
    return {key: statistics.median(each) for key, each in times.items()}


def lifted(step: Callable[[], object], rows: Any, folder: Path) -> list[Figures]:
    """Rows of nearly equal rank may swap between runs, so their neighbours are lifted too."""
    import dualmode as dm

    def long_ones(table: Any, times_us: dict[tuple[str, str], float]) -> Any:
        distinct = table.drop_duplicates(["op", "shapes"])
        return distinct[[times_us.get((row.op, row.shapes), 0) > LIFTED_ABOVE_US for row in distinct.itertuples()]]

    ranks = long_ones(rows, call_times_us(folder / "first")).index + 1
    chosen = ranks.union(ranks - 1).union(ranks + 1).intersection(rows.index + 1)
    table = dm.explain(step, top=0, lift=chosen.tolist(), folder=folder / "second").breakdown()
    times_us, found = call_times_us(folder / "second"), []
    for row in long_ones(table.iloc[chosen - 1], times_us).itertuples():
        figures = {"op": row.op, "shapes": row.shapes, "step_us": round(times_us[row.op, row.shapes], 2)}
        for path in folder.glob(f"second/lifted/*-row{row.Index + 1}-*.py"):
            (workload,) = (value for name, value in runpy.run_path(str(path)).items() if name.startswith("lifted_"))
            try:
                alone = dm.bench(workload()).to_frame().iloc[0]
                figures |= {name: round(alone[name], 2) for name in COMPARED}
            except dm.MeasurementError as error:
                figures["error"] = str(error)[:300]
            path.with_suffix(".npz").unlink()
        found.append(figures)
    return found


def measure(name: str) -> Figures:
    import torch

    import dualmode as dm

    step = warmed(name)
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        results = dm.explain(step, top=0, folder=Path(scratch, "first"))
        wall_s, rows = time.perf_counter() - began, results.breakdown()
        return {
            "gpu": torch.cuda.get_device_name(),
            "launches": int(rows["launches"].sum()),
            "attributed_pct": round(rows.dropna(subset=["op", "location"])["share_pct"].sum(), 2),
            "total_us": round(rows["time_us"].sum(), 1),
            "wall_s": round(wall_s, 1),
            "lifted": lifted(step, rows, Path(scratch)),
            "profiler_us": round(profiler_us(step), 1),
        }


def tables(figures: dict[str, Figures]) -> str:
    lines = [
        "| Step | Launches | With operator and line | `explain` | torch.profiler | Difference | Takes |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for name, step in figures.items():
        times = f"{step['total_us']:,.0f} µs | {step['profiler_us']:,.0f} µs"
        difference = f"{step['total_us'] / step['profiler_us'] - 1:+.1%}"
        found = f"{step['launches']} | {step['attributed_pct']:.1f}%"
        lines.append(f"| {name} | {found} | {times} | {difference} | {step['wall_s']} s |")
    lines += ["", "| Step | Lifted |" + "".join(f" `{name}` within 5% | Furthest |" for name in COMPARED)]
    lines.append("|---|--:|" + "--:|--:|" * len(COMPARED))
    for name, step in figures.items():
        cells = [name, str(len(step["lifted"]))]
        for column in COMPARED:
            offs = [each[column] / each["step_us"] - 1 for each in step["lifted"] if column in each]
            cells += [str(sum(abs(off) <= 0.05 for off in offs)), f"{max(offs, key=abs):+.1%}" if offs else ""]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", type=Path, help="a JSON file for the figures")
    parser.add_argument("--show", type=Path, help="print the tables of such a file, with no GPU")
    parser.add_argument("--only", default="", help="the steps with this word in their names")
    parser.add_argument("--compile", action="store_true", help="only fill torch.compile's cache, for all steps at once")
    options = parser.parse_args()
    figures = json.loads(options.show.read_text()) if options.show else {}
    names = [] if options.show else [name for name in STEPS if options.only in name]
    workers = len(STEPS) if options.compile else 1
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        if options.compile:
            list(pool.map(compile_only, [name for name in names if name.endswith("compiled")]))
            return
        for name in names:
            figures[name] = pool.submit(measure, name).result()
            if options.o:
                options.o.write_text(json.dumps(figures, indent=1) + "\n")
    print(tables(figures))


if __name__ == "__main__":
    main()
