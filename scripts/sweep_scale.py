"""Shows whether the time that dualmode adds to a case, and its memory, stay flat over a long sweep.

    python scripts/sweep_scale.py [--cases 10000] [--json]

It needs no GPU: the cases run on the tests' scripted one, whose kernels take no real time, so all the time between one
case and the next is dualmode's own. It exits with 1 if the last part of the sweep is slower or larger than the first.
"""

import argparse
import json
import os
import resource
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import dualmode as dm
from dualmode.runs.names import case_id
from dualmode.runs.records import CaseSpec, WorkloadInfo
from dualmode.sweep.events import CaseFinished, Event
from dualmode.sweep.execute import execute
from dualmode.sweep.request import Request

ROOT = Path(__file__).resolve().parents[1]
PARTS = 5
SLOWER_AT_MOST = 1.5
GROWTH_AT_MOST_MB = 5.0


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


@dm.workload(n=0)
def idle(n: int) -> dm.Case:
    from tests.scripted import gpu

    scripted = gpu.open_gpu(0)
    scripted.timed.clear()  # the script's own history is not dualmode's memory
    scripted.load.clear()
    info = {"wall_s": time.monotonic(), "cpu_s": time.process_time(), "resident_mb": resident_mb()}
    return dm.Case(lambda: gpu.launch(2000), info=info)


def measure(count: int) -> list[dict[str, float]]:
    """A row for each fifth of the sweep."""
    parent: list[tuple[float, float]] = []

    def on_event(event: Event) -> None:
        if isinstance(event, CaseFinished):
            parent.append((time.process_time(), resident_mb()))

    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYTHONPATH"] = f"{ROOT / 'tests/scripted/site'}{os.pathsep}{ROOT}"
        os.environ["DUALMODE_LOCK_DIR"] = folder
        cases = tuple(CaseSpec(id=case_id("idle", {"n": n}), workload="idle", params={"n": n}) for n in range(count))
        workload = WorkloadInfo(name="idle", target=f"{Path(__file__).resolve()}:idle")
        run = execute(Request(workloads=(workload,), cases=cases, folder=Path(folder, "run")), on_event)
    worker = [record.measurements[0].info for record in run.cases]

    def step_ms(part: slice, clock: str) -> float:
        return 1e3 * statistics.median(float(b[clock]) - float(a[clock]) for a, b in pairwise(worker[part]))

    size = count // PARTS
    return [
        {
            "up_to_case": part.stop,
            "wall_ms": step_ms(part, "wall_s"),
            "worker_cpu_ms": step_ms(part, "cpu_s"),
            "parent_cpu_ms": 1e3 * (parent[part][-1][0] - parent[part][0][0]) / (size - 1),
            "worker_mb": float(worker[part][-1]["resident_mb"]),
            "parent_mb": parent[part][-1][1],
        }
        for part in (slice(index * size, (index + 1) * size) for index in range(PARTS))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.cases < 2 * PARTS:
        parser.error(f"--cases must be {2 * PARTS} or more")
    rows = measure(arguments.cases)
    if arguments.json:
        print(json.dumps(rows))
    else:
        for cells in (rows[0], *([f"{value:,.5g}" for value in row.values()] for row in rows)):
            print("".join(f"{cell:>15}" for cell in cells))
    first, last = rows[0], rows[-1]
    slower = last["worker_cpu_ms"] > SLOWER_AT_MOST * first["worker_cpu_ms"]
    return int(slower or any(last[name] - first[name] > GROWTH_AT_MOST_MB for name in ("worker_mb", "parent_mb")))


if __name__ == "__main__":
    sys.exit(main())
