"""Times what must stay quick at scale: an interval, diagnosing 4,000 launches, and a report of a thousand cases.

    python scripts/report_scale.py

It needs no GPU, since its runs are the tests' own, built from recorded exports. The page is timed only where `chromium`
is on PATH. It exits with 1 if anything is over its budget.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import dualmode as dm
from dualmode.results.counters import COUNTERS
from dualmode.results.launches import Recording
from dualmode.statistics import median_interval, paired_speedup

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.diagnosis.kernels import repeated
from tests.results.runs import large_run

Figure = tuple[str, float, float]  # what, its seconds and its budget


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def computing() -> Iterator[Figure]:
    samples = np.random.default_rng(8).normal(100, 1, 2000).tolist()
    yield "the interval of 2,000 samples", cpu_seconds(lambda: median_interval(samples), 100), 0.001
    yield "a speed-up from 2,000 pairs", cpu_seconds(lambda: paired_speedup(samples, samples[::-1]), 100), 0.001
    recording = Recording(repeated("known_raw.csv", 500))
    yield "every counter of 4,000 launches", cpu_seconds(lambda: list(map(recording.column, COUNTERS))), 3


def reporting(folder: Path) -> Iterator[Figure]:
    large_run(folder)
    yield "a report of 1,000 profiled cases", cpu_seconds(lambda: dm.load(folder).save_report(folder)), 15
    if chromium := shutil.which("chromium"):
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            page.goto((folder / "report.html").as_uri())
            page.wait_for_selector("body[data-ready]", timeout=90_000)
            actions = {"opening a row": "toggle(row)", "sorting": "sort(document.querySelector('th.rate'))"}
            for name, action in actions.items():
                timed = f"const at = performance.now(); await {action}; row.offsetTop; return performance.now() - at"
                yield name, page.locator("[data-opens]").last.evaluate(f"async row => {{ {timed} }}") / 1e3, 6


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        figures = [*computing(), *reporting(Path(folder, "run"))]
    print("| what | time (s) | budget (s) |\n|---|--:|--:|")
    for name, seconds, budget in figures:
        print(f"| {name} | {seconds:.2g} | {budget:g} |")
    return int(any(seconds > budget for _, seconds, budget in figures))


if __name__ == "__main__":
    sys.exit(main())
