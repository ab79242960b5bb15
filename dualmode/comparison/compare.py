"""Compare two runs, or two profiles."""

from dataclasses import replace

from dualmode.comparison.conditions import missing_parts, run_differences
from dualmode.comparison.model import Comparison
from dualmode.comparison.runs import compare_runs
from dualmode.comparison.verdict import RegressionGate
from dualmode.errors import UsageError
from dualmode.results.model import RunSet
from dualmode.runs.methods import PROFILERS
from dualmode.runs.records import Note
from dualmode.text.phrases import format_count


def compare(
    base: RunSet, new: RunSet, *, threshold: float = 0.05, allowance: float | None = None, force: bool = False
) -> Comparison:
    """Case by case where both sides have cases, and otherwise kernel by kernel. Ratios are fractions: 0.05 is 5%.

    `allowance` replaces the built-in allowance for variation between processes. `force` accepts runs that differ in
    timer, regime or cache state. Having nothing in common is a UsageError, so that a gate cannot pass by accident.
    """
    if not 0 < threshold < float("inf"):
        raise UsageError(f"--threshold must be above 0, as in 5%, not {threshold * 100:g}%.")
    if allowance is not None and not 0 <= allowance < float("inf"):
        raise UsageError(f"--allowance must be 0 or more, as in 2%, not {allowance * 100:g}%.")
    gate = RegressionGate(threshold=threshold, allowance=allowance)
    runs = [*base.runs, *new.runs]
    gaps = missing_parts(runs)
    if len(runs) == 2 and all(run.manifest.cases for run in runs):
        result = compare_runs(runs[0], runs[1], gate, force)
    else:
        from dualmode.comparison.programs import compare_programs  # it loads pandas, which two runs may not need

        result = compare_programs(base, new, gate)
        conditions = run_differences(*runs) if len(runs) == 2 else []
        result = replace(result, differences=tuple(dict.fromkeys((*conditions, *result.differences))))
    result = replace(result, notes=(*gaps, *result.notes))
    if result.times == "benchmark":
        return result
    if any(run.times for run in runs):
        return replace(result, notes=(_over_runs(base, new), *result.notes))
    evidence = f"These are {result.times}'s times, not a benchmark's. {PROFILERS[result.times].caveat}"
    note = Note("profiler-times", evidence, "For a gate, compare two folders from dualmode bench or run.", "info")
    return replace(result, notes=(note, *result.notes))


def _over_runs(base: RunSet, new: RunSet) -> Note:
    from dualmode.comparison.programs import ran_in_turn

    first, second = (next((len(run.times.runs) for run in side.runs if run.times), 1) for side in (base, new))
    in_turn = ran_in_turn(base, new)
    evidence = (
        f"These times were traced under nsys, with the cache as each program leaves it. They are from "
        f"{format_count(first, 'run')} of the base and {second:,} of the new side, made "
        + ("in turn." if in_turn else "at different times, so the intervals allow for drift.")
    )
    advice = "" if in_turn else "For narrower intervals, use `dualmode bench --baseline OLD -- NEW`."
    return Note("profiler-times", evidence, advice, "info")
