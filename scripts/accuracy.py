#!/usr/bin/env python3
"""Times the nine reference cases with dualmode and its peers, against the kernel durations that nsys records.

Needs a GPU, nsys, and the packages torch, triton and cuda-bench. Prints a Markdown table; -o keeps the figures.
"""

import argparse
import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from accuracy_methods import CASES, LAUNCHES

from dualmode.exports.tools import find_tool
from dualmode.runs.settings import ProfileSettings

PROCESSES = 5
PEERS = ("do_bench_cudagraph", "nvbench", "do_bench", "cupyx")
TIMEOUT_S = 120
Figures = dict[str, dict[str, float]]


def run(method: str, out: Path, *prefix: str | Path) -> None:
    command = [*prefix, sys.executable, Path(__file__).with_name("accuracy_methods.py"), method, out]
    subprocess.run(command, stdout=sys.stderr, timeout=TIMEOUT_S, check=True)


def reference(scratch: Path) -> Figures:
    """A launch's duration is the sum of its kernels'. Each pass gives a median, and the reference is their median."""
    nsys = find_tool("nsys", ProfileSettings()).path
    options = ("--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "--export=sqlite")
    run("nsys", scratch / "unused", nsys, "profile", *options, "-o", scratch / "trace")
    passes: dict[str, list[float]] = {name: [] for name in CASES}
    with closing(sqlite3.connect(scratch / "trace.sqlite")) as database:
        ranges = "SELECT coalesce(text, value), start, end FROM NVTX_EVENTS LEFT JOIN StringIds ON textId = id"
        kernels = "SELECT end - start FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE start BETWEEN ? AND ? ORDER BY start"
        for name, start, end in database.execute(ranges).fetchall():
            if name in passes:
                durations = [row[0] for row in database.execute(kernels, (start, end))]
                each, rest = divmod(len(durations), LAUNCHES)
                if rest or not each:
                    sys.exit(f"nsys recorded {len(durations)} kernels for {LAUNCHES} launches of {name}.")
                launches = [sum(durations[i : i + each]) for i in range(0, len(durations), each)]
                passes[name].append(statistics.median(launches) / 1000)
    return {name: {"time_us": statistics.median(p), "low_us": min(p), "high_us": max(p)} for name, p in passes.items()}


def measure(method: str, scratch: Path) -> Figures:
    out = scratch / f"{method}.json"
    run(method, out)
    data = json.loads(out.read_text())
    if method != "nvbench":
        return data
    figures = {}
    for state in data["benchmarks"][0]["states"]:
        summary = {entry["tag"]: entry["data"][0]["value"] for entry in state["summaries"] if entry.get("data")}
        time_us, wall_s = float(summary["nv/cold/time/gpu/mean"]) * 1e6, float(summary["nv/cold/walltime"])
        figures[state["axis_values"][0]["value"]] = {"time_us": time_us, "wall_s": wall_s}
    return figures


def both_regimes(scratch: Path) -> list[dict[str, Any]]:
    command = [sys.executable, "-m", "dualmode", "bench", "gemm", "-p", "size=8192", "--regime", "both", "--json"]
    done = subprocess.run([*command, "-o", scratch / "regimes"], stdout=subprocess.PIPE, timeout=TIMEOUT_S, check=True)
    columns = ("gpu", "regime", "time_us", "tflops", "sm_clock_mhz", "power_w", "joules_per_launch", "notes")
    return [{column: row.get(column) for column in columns} for row in json.loads(done.stdout)]


def mean_error_pct(figures: Figures, truth: Figures) -> float:
    return 100 * statistics.fmean(abs(figures[name]["time_us"] / truth[name]["time_us"] - 1) for name in CASES)


def table(results: dict[str, Any]) -> str:
    truth, processes = results["nsys"], results["dualmode"]
    middle = {
        name: {key: statistics.median(p[name][key] for p in processes) for key in ("time_us", "wall_s")}
        for name in CASES
    }
    rows = [["method", *CASES, "mean error", "wall time"], ["---"] + ["--:"] * (len(CASES) + 2)]
    rows.append(["nsys", *(f"{truth[name]['time_us']:.4g}" for name in CASES), "", ""])
    for method, figures in {"dualmode": middle, **{p: results[p] for p in PEERS if p in results}}.items():
        wall_ms = 1000 * statistics.median(figures[name]["wall_s"] for name in CASES)
        times = [f"{figures[name]['time_us']:.4g}" for name in CASES]
        rows.append([method, *times, f"{mean_error_pct(figures, truth):.1f}%", f"{wall_ms:.0f} ms"])
    errors = [f"{middle[name]['time_us'] / truth[name]['time_us'] - 1:+.1%}" for name in CASES]
    series = [[process[name]["time_us"] for process in processes] for name in CASES]
    worst = max(mean_error_pct(process, truth) for process in processes)
    rows.append(["dualmode against nsys", *errors, "", ""])
    rows.append([f"range of {len(processes)} processes", *(f"{max(s) / min(s) - 1:.1%}" for s in series), "", ""])
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([*lines, "", f"The worst process's mean error is {worst:.1f}%."])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, help="a JSON file for every figure")
    parser.add_argument("--peers", default=",".join(PEERS), help="a comma list, or an empty text for none")
    parser.add_argument("--processes", type=int, default=PROCESSES)
    parser.add_argument("--show", type=Path, help="print the table of an earlier JSON file, and measure nothing")
    options = parser.parse_args()
    if options.show:
        results = json.loads(options.show.read_text())
    else:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            results = {"nsys": reference(scratch)}
            results["dualmode"] = [measure("dualmode", scratch) for _ in range(options.processes)]
            print(table(results), file=sys.stderr)
            for peer in filter(None, options.peers.split(",")):
                try:
                    results[peer] = measure(peer, scratch)
                except (subprocess.SubprocessError, KeyError, TypeError) as error:
                    print(f"{peer} failed, and is left out: {error!r}", file=sys.stderr)
            results["regimes"] = both_regimes(scratch)
        if options.output:
            options.output.write_text(json.dumps(results, indent=1) + "\n")
    print(table(results))
    for row in results["regimes"]:
        print("fp16 GEMM 8192:", row)


if __name__ == "__main__":
    main()
