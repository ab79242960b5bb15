"""The notes on a program's times over its runs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from msgspec.structs import replace

from dualmode.results.repeats.times import ProgramTimes
from dualmode.runs.records import INTERRUPTED_CODE, MAX_RUNS, Note
from dualmode.statistics import MIN_SAMPLES
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count, format_first
from dualmode.text.units import format_duration_ns, format_margin

_NAMES_SHOWN = 3
_WIDE = 0.05
"""The default threshold of `compare`, which could not tell such a time from a regression."""
_AIMED_AT = 0.025
_LEAST_SHARE_PCT = 5
_FIRST_RUN_STEP, _FIRST_RUN_RANGES, _FIRST_RUN_OTHERS = 0.05, 2, 3


def program_notes(times: ProgramTimes) -> list[Note]:
    checks = (_runs_missing, _few_runs, _runs_differ, _first_run, _wide_interval) if times.runs else ()
    return [*_of_the_runs(times), *(note for check in checks for note in check(times))]


def failure_of(times: ProgramTimes) -> str | None:
    """Why the program or nsys ended the runs. Ctrl-C says nothing about either."""
    errors = (note for note in _of_the_runs(times) if note.level == "error" and note.code != INTERRUPTED_CODE)
    return next((note.evidence for note in errors), None)


def _of_the_runs(times: ProgramTimes) -> Iterator[Note]:
    """Each code once, in the words of the first run that has it."""
    found: defaultdict[str, dict[int, Note]] = defaultdict(dict)
    for run in times.tried:
        for note in run.notes:
            found[note.code].setdefault(run.number, note)
    for code, notes in found.items():
        first, *_ = notes.values()
        where = f"In run{'s' * (len(notes) > 1)} {format_first(notes, 2 * _NAMES_SHOWN)}: "
        if code == INTERRUPTED_CODE:
            first = replace(first, evidence="The program was interrupted, so this run is left out.")
        yield first if len(notes) == len(times.tried) > 1 else replace(first, evidence=where + first.evidence)


def _runs_missing(times: ProgramTimes) -> Iterator[Note]:
    if len(times.runs) < times.plan.runs:
        evidence = f"The times are from {len(times.runs):,} of the {times.plan.runs:,} runs that were asked for."
        yield Note("runs-missing", evidence, "The others failed, were not started, or have lost their traces.")


def _few_runs(times: ProgramTimes) -> Iterator[Note]:
    if len(times.runs) < MIN_SAMPLES:
        evidence = f"With {format_count(len(times.runs), 'run')}, the times have no interval."
        yield Note(
            "few-runs",
            evidence,
            f"An interval needs {MIN_SAMPLES} runs." + " Raise --runs." * (times.plan.runs < MIN_SAMPLES),
        )


def _runs_differ(times: ProgramTimes) -> Iterator[Note]:
    differing = []
    for operation in times.operations:
        name, counts = short_name(operation.key.name), times.launch_counts(operation.key)
        if min(counts) != max(counts):
            differing.append(f"{name} has {min(counts):,} to {max(counts):,} launches")
        elif any(len(set(times.launch_counts(shape.key))) > 1 for shape in operation.shapes):
            differing.append(f"{name} has different grids or blocks")
    if differing:
        evidence = f"The runs did not all do the same work: {format_first(differing, _NAMES_SHOWN)}."
        advice = (
            "Fix the program's seed and its number of iterations. If it tunes its kernels once, run it once before."
        )
        yield Note("runs-differ", evidence, advice)


def _first_run(times: ProgramTimes) -> Iterator[Note]:
    others = [span.total_ns for number, span in times.spans.items() if number != 1]
    if 1 not in times.spans or len(others) < _FIRST_RUN_OTHERS:
        return
    first, usual = times.spans[1].total_ns, median(others)
    if abs(first - usual) > max(_FIRST_RUN_STEP * usual, _FIRST_RUN_RANGES * (max(others) - min(others))):
        evidence = (
            f"The span of the first run is {format_duration_ns(first)}, and that of the others "
            f"{format_duration_ns(usual)}. It stays among the runs, and may widen the intervals."
        )
        advice = "It may have filled a cache on disk, or found the GPU at rest. Repeat the command to see."
        yield Note("first-run", evidence, advice)


def _wide_interval(times: ProgramTimes) -> Iterator[Note]:
    main = (each for each in times.operations if each.key.is_kernel and each.share_pct >= _LEAST_SHARE_PCT)
    named = [("the span", times.span.time_us), *((short_name(each.key.name), each.time_us) for each in main)]
    if not (wide := [(name, time_us) for name, time_us in named if _WIDE < time_us.half_width < math.inf]):
        return
    margins = (f"{format_margin(*time_us)} for {name}" for name, time_us in wide)
    runs, widest = len(times.runs), max(time_us.half_width for _, time_us in wide)
    # The square law overstates it for few runs, whose interval holds even a single outlier.
    needed = min(math.ceil(runs * (widest / _AIMED_AT) ** 2), 5 * runs, MAX_RUNS)
    advice = f"Use --runs {needed} to narrow it." if needed > runs else "Use a machine that does nothing else."
    yield Note("wide-interval", f"The 95% interval is {format_first(margins, _NAMES_SHOWN)}.", advice)
