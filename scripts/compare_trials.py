#!/usr/bin/env python3
"""Test dualmode's comparisons on a GPU, against kernels whose true difference is known. Prints JSON.

planted  a bank conflict between two `dualmode run` folders must exit 1 and be named as the cause
stored   five `dualmode bench gemm` runs of 20 shapes, compared in all 20 orders at 5%, must show no regression
live     at a 0.5% threshold, a kernel against itself may be called faster or slower in 1 of 40 trials, and one with
         1% more work must be called slower in 38 of 40

Each part runs in a process of its own, and what it had found is kept if it fails or runs out of time.
"""

import argparse
import dataclasses
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import dualmode as dm  # noqa: E402
from dualmode.processes import Child  # noqa: E402
from dualmode.runs.folder import write_whole  # noqa: E402
from dualmode.workloads.definition import Workload  # noqa: E402

Result = dict[str, Any]
Kernel = tuple[Workload, dict[str, Any]]

TRIALS = 40
RUNS = 5
SEEDS = itertools.count()
SHAPES = (
    *((size, size, size) for size in (128, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096)),
    *((m, 4096, 4096) for m in (1, 16, 128, 1024)),
    *((512, 11008, 4096), (512, 4096, 11008), (2048, 3072, 768), (2048, 768, 3072)),
    *((8192, 128, 8192), (1000, 1000, 1000)),
)


def dualmode(*args: object, accept: tuple[int, ...] = (0,)) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "dualmode", *map(str, args)]
    done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True)
    if done.returncode not in accept:
        raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}")
    return done


def compare(base: Path, new: Path) -> tuple[int, list[Result]]:
    done = dualmode("compare", base, new, "--threshold", "5%", "--json", accept=(0, 1))
    return done.returncode, json.loads(done.stdout)


def planted(folder: Path) -> Iterator[Result]:
    for side, pitch in (("base", 33), ("new", 32)):
        sources = folder / f"{side}-source"
        sources.mkdir()
        shutil.copy(HERE / "compare_workloads.py", sources)
        kernels = (HERE / "compare_workloads.cu").read_text()
        (sources / "compare_workloads.cu").write_text(kernels.replace("PITCH = 33", f"PITCH = {pitch}"))
        dualmode("run", f"{sources / 'compare_workloads.py'}:row_mean", "-o", folder / side)
    status, (row,) = compare(folder / "base", folder / "new")
    yield {
        "passed": status == 1 and (row["cause"] or "").startswith("bank-conflicts"),
        "exit_status": status,
        "row": row,
    }


def stored(folder: Path) -> Iterator[Result]:
    shapes = folder / "shapes.txt"
    shapes.write_text("".join(f"{m} {n} {k}\n" for m, n, k in SHAPES))
    runs = [folder / f"run-{number}" for number in range(1, RUNS + 1)]
    for run in runs:
        dualmode("bench", "gemm", "--shapes", shapes, "-o", run)
    with ThreadPoolExecutor(10) as pool:
        results = list(pool.map(lambda pair: compare(*pair), itertools.permutations(runs, 2)))
    rows = [row for _, records in results for row in records]
    by_shape: dict[str, list[Result]] = {}
    for row in rows:
        by_shape.setdefault("{m}x{n}x{k}".format(**row), []).append(row)
    yield {
        "passed": all(status == 0 for status, _ in results) and len(rows) == len(results) * len(SHAPES),
        "comparisons": len(results),
        "comparisons_failed": sum(status != 0 for status, _ in results),
        "verdicts": Counter(row["verdict"] for row in rows),
        "shapes": {
            shape: {
                "time_us": round(statistics.median(row["new_time_us"] for row in found), 3),
                "largest_change_pct": round(max(row["change_pct"] for row in found), 2),
                "smallest_limit_pct": round(min(row["limit_pct"] for row in found), 2),
            }
            for shape, found in by_shape.items()
        },
    }


def live(_: Path) -> Iterator[Result]:
    from compare_workloads import fma_loop, row_mean, scale

    from dualmode.suite.gemm import gemm
    from dualmode.suite.gemv import gemv

    more: list[Kernel] = [
        (scale, {"blocks": 100_000}),
        (scale, {"blocks": 200_000}),
        (fma_loop, {"rounds": 100}),
        (fma_loop, {"rounds": 200}),
    ]
    itself: list[Kernel] = [
        *((gemm, {"size": size, "dtype": "fp16"}) for size in (1024, 4096, 8192)),
        (gemv, {"size": 2048}),
        (scale, {"blocks": 1000}),
        (scale, {"blocks": 100_000}),
        (fma_loop, {"rounds": 100}),
        (row_mean, {"blocks": 4096}),
    ]
    trials: dict[str, list[Result]] = {"itself": [], "one_percent_more": []}
    for number in range(TRIALS):
        for kind, kernels in zip(trials, (itself, more), strict=True):
            workload, params = kernels[number % len(kernels)]
            began_s = time.monotonic()
            trial = {"kernel": " ".join([workload.name, *map(str, params.values())])}
            try:
                trial |= live_trial(workload.build(params), kind == "itself")
            except Exception as error:
                trial |= {"verdict": "error", "error": f"{type(error).__name__}: {error}"}
            trials[kind].append(trial | {"seconds": round(time.monotonic() - began_s, 2)})
        same, slower = (Counter(trial["verdict"] for trial in found) for found in trials.values())
        complete = number + 1 == TRIALS and not same["error"]
        yield {
            "passed": complete and same["faster"] + same["slower"] <= 1 and slower["slower"] >= TRIALS - 2,
            "itself": same,
            "one_percent_more": slower,
            "trials": trials,
        }


def live_trial(case: dm.Case, against_itself: bool) -> Result:
    if against_itself:
        launch = next(iter(case.variants.values()))
        case = dataclasses.replace(case, run={"plain": launch, "again": launch}, info={})
    row = dm.bench(case, threshold=0.005, seed=next(SEEDS)).to_frame().iloc[1]
    columns = ["verdict", "speedup", "speedup_ci_low", "speedup_ci_high", "time_us", "iterations", "sm_clock_mhz"]
    return dict(json.loads(row.filter(columns).to_json(double_precision=5)))


PARTS: dict[str, Callable[[Path], Iterator[Result]]] = {"planted": planted, "stored": stored, "live": live}


def run_part(part: str, folder: Path, limit_s: float) -> Result:
    folder.mkdir(parents=True)
    began_s = time.monotonic()
    command = [sys.executable, __file__, "--parts", part, "--inside", str(folder)]
    with Child(command, None, folder / "stdout", folder / "stderr") as child:
        while (status := child.poll()) is None and time.monotonic() - began_s < limit_s:
            time.sleep(0.05)
    found = folder / "result.json"
    result = json.loads(found.read_text()) if found.exists() else {"passed": False}
    if status != 0:
        ending = f"stopped after {limit_s:.0f} s" if status is None else f"exit status {status}"
        result |= {"passed": False, "error": f"{ending}\n{(folder / 'stderr').read_text(errors='replace')[-3000:]}"}
    return {**result, "seconds": round(time.monotonic() - began_s, 1)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("-o", "--output", type=Path, help="save the JSON here, with every live trial")
    parser.add_argument("--keep", type=Path, help="keep the run folders in this new folder")
    parser.add_argument("--part-seconds", type=float, default=50, help="time-out of each part (default 50)")
    parser.add_argument("--seconds", type=float, default=98, help="time-out of all together (default 98)")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        for result in PARTS[options.parts[0]](options.inside):
            write_whole(options.inside / "result.json", json.dumps(result).encode())
        return 0
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")

    results, deadline_s = {}, time.monotonic() + options.seconds
    with tempfile.TemporaryDirectory() as scratch:
        for part in dict.fromkeys(options.parts):
            limit_s = max(0, min(options.part_seconds, deadline_s - time.monotonic()))
            results[part] = run_part(part, (options.keep or Path(scratch)).resolve() / part, limit_s)
            if options.output:
                write_whole(options.output, json.dumps(results, indent=1).encode())
    brief = {part: {key: value for key, value in found.items() if key != "trials"} for part, found in results.items()}
    print(json.dumps(brief, indent=1))
    return 0 if all(result["passed"] for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
