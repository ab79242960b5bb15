#!/usr/bin/env python3
"""Test the comparison of timed programs on a GPU, with builds of examples/app.cu. Prints JSON.

equal   One series of runs of one build is recorded. Groups of 6 of its runs are then compared with each other:
          in_turn   12 consecutive runs, dealt out as AB BA AB
          apart     two blocks of 6 consecutive runs that do not overlap
          shuffled  12 runs drawn at random, and judged as if made in turn
        The groups share runs, so they are not independent trials. At most 1 in 40 may be called slower or faster.
SYNC    One alternated series against a blocking copy in each iteration: the span must be slower, and no kernel.
STRIDE  One alternated series against a slower `scale`, which must be named.

Recording takes about 2.5 s for each run. With --judge, it judges the runs of an earlier --keep, and needs no GPU.
"""

import argparse
import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from dualmode.comparison.compare import compare  # noqa: E402
from dualmode.comparison.model import Comparison  # noqa: E402
from dualmode.errors import DualmodeError  # noqa: E402
from dualmode.installation.toolkit import find_nvcc  # noqa: E402
from dualmode.results.model import RunSet  # noqa: E402
from dualmode.results.span_names import SPAN  # noqa: E402
from dualmode.runs.folder import BUILDS, RunFolder, StoredRun  # noqa: E402
from dualmode.statistics import MIN_SAMPLES as GROUP  # noqa: E402

Result = dict[str, Any]
Groups = tuple[Sequence[int], Sequence[int]]

SLOWER_KERNELS = {"SYNC": [], "STRIDE": ["scale"]}
FALSE_ALARMS = 1 / 40


def record(folder: Path, runs: int) -> None:
    nvcc = find_nvcc()
    build = [str(nvcc), "-O3", "-arch=native", f"-L{nvcc.resolve().parents[1] / 'lib'}", str(ROOT / "examples/app.cu")]
    with tempfile.TemporaryDirectory() as scratch:
        programs = {name: f"{scratch}/app-{name.lower()}" for name in ("BASE", *SLOWER_KERNELS)}
        compilers = [subprocess.Popen([*build, f"-D{name}", "-o", path]) for name, path in programs.items()]
        if any([compiler.wait() for compiler in compilers]):  # noqa: C419 (each is waited for)
            sys.exit("nvcc could not build examples/app.cu.")
        bench("-o", folder / "equal", "--runs", runs, "--", programs["BASE"])
        for name in SLOWER_KERNELS:
            bench("-o", folder / name, "--baseline", programs["BASE"], "--", programs[name])


def bench(*args: object) -> None:
    command = [sys.executable, "-m", "dualmode", "bench", *map(str, args)]
    if status := subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
        sys.exit(f"{' '.join(command)} exited with {status}.")


def groupings(runs: int, most: int) -> dict[str, list[Groups]]:
    def dealt(order: Sequence[int]) -> Groups:
        first, second = ([run for at, run in enumerate(order) if (at % 4 in (0, 3)) == side] for side in (True, False))
        return first, second

    rng = random.Random(0)
    turns = [dealt(range(start, start + 2 * GROUP)) for start in range(runs - 2 * GROUP + 1)]
    blocks = [range(start, start + GROUP) for start in range(runs - GROUP + 1)]
    found: dict[str, list[Groups]] = {
        "in_turn": [*turns, *((new, base) for base, new in turns)],
        "apart": [(base, new) for base, new in itertools.permutations(blocks, 2) if not set(base) & set(new)],
        "shuffled": [dealt(rng.sample(range(runs), 2 * GROUP)) for _ in range(most)],
    }
    return {name: rng.sample(groups, min(most, len(groups))) for name, groups in found.items()}


def regrouped(run: StoredRun, chosen: Sequence[int], pair: str | None, path: Path) -> RunSet:
    """A run folder with some of the runs, as `dualmode bench` would have written it."""
    assert run.manifest.repeats
    folder = RunFolder(path)
    folder.write_manifest(replace(run.manifest, repeats=replace(run.manifest.repeats, runs=len(chosen), pair=pair)))
    for profile in (run.profiles[at] for at in chosen):
        place = folder.new_profile_folder(profile.record.tool, profile.record.purpose)
        for name in ("profile.json", *profile.record.exports):
            shutil.copy(profile.folder / name, place)
    return RunSet.of(folder.read())


def judged(run: StoredRun, groups: Groups, in_turn: bool) -> Comparison:
    with tempfile.TemporaryDirectory() as scratch:
        pair = "regrouped" if in_turn else None
        base, new = (regrouped(run, each, pair, Path(scratch, name)) for each, name in zip(groups, BUILDS, strict=True))
        return compare(base, new)


def equal(folder: Path, most: int) -> Result:
    run = RunFolder(folder).read()
    (times,) = RunSet.of(run).timed_programs
    result: Result = {"gpu": ", ".join(times.gpus), "runs": len(times.runs)}
    result["spans_us"] = [round(span.total_ns / 1e3, 1) for span in times.spans.values()]
    result["passed"] = True
    for name, groups in groupings(len(times.runs), most).items():
        comparisons = [judged(run, each, in_turn=name != "apart") for each in groups]
        spans = [row for each in comparisons for row in each.rows if row.kernel == SPAN and row.ratio]
        wrong = {kind: sum(kind in each.counts for each in comparisons) for kind in ("slower", "faster")}
        ratios = [row.ratio for row in spans if row.ratio]
        result[name] = {
            "comparisons_of_overlapping_groups": len(comparisons),
            **{f"called_{kind}": count for kind, count in wrong.items()},
            "rows": Counter(row.outcome for each in comparisons for row in each.rows),
            "largest_change_of_span_pct": round(100 * max(abs(ratio.value - 1) for ratio in ratios), 2),
            "span_intervals_that_hold_no_change": sum((each.low or 1) <= 1 <= (each.high or 1) for each in ratios),
        }
        result["passed"] &= max(wrong.values()) <= FALSE_ALARMS * len(comparisons)
    return result


def changed(folder: Path, expected: list[str]) -> Result:
    rows = compare(*(RunSet.of(RunFolder(folder / name).read()) for name in BUILDS)).rows
    span = next(row for row in rows if row.kernel == SPAN)
    kernels = [row.kernel.partition("(")[0] for row in rows if row.outcome == "slower" and not row.traced_by]
    return {
        "passed": span.outcome == "slower" and kernels == expected,
        "span": span.outcome,
        "change_with_interval_pct": [round(100 * (each - 1), 2) for each in span.ratio or () if each],
        "cause": span.cause,
        "slower_kernels": kernels,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=24, help="of the equal build (default 24)")
    parser.add_argument("--groups", type=int, default=40, help="the most comparisons of each kind (default 40)")
    parser.add_argument("-o", "--output", type=Path, help="also save the JSON here")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--keep", type=Path, help="keep the run folders in this new folder")
    where.add_argument("--judge", type=Path, help="record nothing, and judge the runs that were kept in this folder")
    options = parser.parse_args()
    if options.runs < 2 * GROUP or options.groups < 1:
        parser.error(f"--runs must be at least {2 * GROUP}, and --groups at least 1")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")

    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.judge or options.keep or Path(scratch)).resolve()
        if not options.judge:
            record(folder, options.runs)
        results = {"equal": equal(folder / "equal", options.groups)}
        results |= {name: changed(folder / name, kernels) for name, kernels in SLOWER_KERNELS.items()}
    print(text := json.dumps(results, indent=1))
    if options.output:
        options.output.write_text(text + "\n")
    return 0 if all(result["passed"] for result in results.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except DualmodeError as error:
        sys.exit(str(error))
