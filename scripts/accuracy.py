#!/usr/bin/env python3
"""Times kernels and everyday PyTorch code with dualmode and its peers, against the durations that nsys records.

Needs a GPU, nsys, and the packages torch, triton and cuda-bench. Prints Markdown tables; -o keeps the figures.
"""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from accuracy_tables import LAUNCHES, Figures, cases, remarks, summary

from dualmode.exports.tools import find_tool
from dualmode.runs.settings import ProfileSettings

PROCESSES = 3
PEERS = ("dm.do_bench", "evict and CUPTI", "do_bench", "do_bench_cudagraph", "nvbench", "cupyx")
TIMEOUT_S = 180


def run(method: str, out: Path, *prefix: str | Path) -> None:
    command = [*prefix, sys.executable, Path(__file__).with_name("accuracy_methods.py"), method, out]
    env = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}  # its pool of workers would load the host while we time
    subprocess.run(command, stdout=sys.stderr, env=env, timeout=TIMEOUT_S, check=True)


def reference(scratch: Path) -> Figures:
    """A launch's duration is the sum of its kernels', copies' and memsets'. The reference is the median of the passes'
    medians.
    """
    nsys = find_tool("nsys", ProfileSettings()).path
    options = ("--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "--export=sqlite")
    run("nsys", scratch / "unused", nsys, "profile", *options, "-o", scratch / "trace")
    passes: dict[str, list[float]] = {}
    with closing(sqlite3.connect(scratch / "trace.sqlite")) as database:
        tables = (f"SELECT start, end FROM CUPTI_ACTIVITY_KIND_{kind}" for kind in ("KERNEL", "MEMCPY", "MEMSET"))
        operations = database.execute(f"{' UNION ALL '.join(tables)} ORDER BY start").fetchall()
        ranges = "SELECT coalesce(text, value), start, end FROM NVTX_EVENTS LEFT JOIN StringIds ON textId = id"
        for name, start, end in database.execute(f"{ranges} WHERE domainId = 0 AND end ORDER BY start").fetchall():
            inside = operations[bisect_left(operations, (start,)) : bisect_left(operations, (end,))]
            durations = [last - first for first, last in inside]
            each, rest = divmod(len(durations), LAUNCHES)
            if rest or not each:
                sys.exit(f"nsys recorded {len(durations)} operations for {LAUNCHES} launches of {name}.")
            launches = [sum(durations[i : i + each]) for i in range(0, len(durations), each)]
            passes.setdefault(name, []).append(statistics.median(launches) / 1000)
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


def measure_all(scratch: Path, processes: int, peers: list[str]) -> Iterator[dict[str, Any]]:
    """The figures so far: dualmode's, and then with each further peer."""
    results: dict[str, Any] = {"nsys": reference(scratch), "peers": {}}
    results["dualmode"] = [measure("dualmode", scratch) for _ in range(processes)]
    results["regimes"] = both_regimes(scratch)
    results["gpu"] = results["regimes"][0]["gpu"]
    yield results
    for peer in peers:
        try:
            results["peers"][peer] = measure(peer, scratch)
            yield results
        except (subprocess.SubprocessError, KeyError, TypeError) as error:
            print(f"{peer} failed, and is left out: {error!r}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, help="a JSON file for every figure")
    parser.add_argument("--peers", default=",".join(PEERS), help="a comma list, or an empty text for none")
    parser.add_argument("--processes", type=int, default=PROCESSES)
    parser.add_argument("--show", type=Path, help="print the tables of an earlier JSON file, and measure nothing")
    options = parser.parse_args()
    if options.show:
        results = json.loads(options.show.read_text())
    else:
        with tempfile.TemporaryDirectory() as folder:
            for results in measure_all(Path(folder), options.processes, [*filter(None, options.peers.split(","))]):
                if options.output:
                    options.output.write_text(json.dumps(results, indent=1) + "\n")
    print(summary(results), cases(results), remarks(results), sep="\n\n")


if __name__ == "__main__":
    main()
