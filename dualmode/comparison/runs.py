"""Two stored runs, case by case."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dualmode.comparison.breakdowns import traced_changes
from dualmode.comparison.conditions import clock_difference, other_gpu, run_differences
from dualmode.comparison.matching import match_cases, why_no_common_case
from dualmode.comparison.model import Compared, Comparison, Difference, Times
from dualmode.comparison.pairs import Paired, pair_rows
from dualmode.comparison.verdict import MEMORY_BOUND_PCT, ComparedTime, RegressionGate
from dualmode.errors import UsageError
from dualmode.hardware.peaks import peak_bandwidth
from dualmode.results.model import Run
from dualmode.results.row import AUTOTUNED, Row
from dualmode.runs.methods import TOOLS
from dualmode.runs.records import Note, Purpose
from dualmode.statistics import bounded, range_interval
from dualmode.text.phrases import format_count, format_first

# NVML reports a power cap late, so a clock that wanders by this much within one measurement counts as one too.
_CLOCK_WANDER = 0.02
_NAMES_SHOWN = 4


def compare_runs(base: Run, new: Run, gate: RegressionGate, force: bool = False) -> Comparison:
    """Raises UsageError where nothing can be compared and, unless forced, where the runs were timed in other ways."""
    matching = match_cases(base.manifest, new.manifest)
    if not any(first and second for first, second in matching.pairs):
        axes = "".join(f" {note.evidence} {note.advice}" for note in matching.notes)
        why = why_no_common_case(base.manifest, new.manifest)
        raise UsageError(f"{base.path} and {new.path} have no case in common. {why}{axes}")
    times = _times(base, new)
    (base_rows, base_notes), (new_rows, new_notes) = _rows(base, times, "base"), _rows(new, times, "new")
    pairs = list(pair_rows(base_rows, new_rows, matching.pairs))
    both = [(pair.base, pair.new) for pair in pairs if pair.base and pair.new and pair.untimed_outcome is None]
    forced = _check_methods(both, force)
    gate = dataclasses.replace(gate, rows=max(gate.rows, len(both)))
    rows = [_compared(pair, times, gate) for pair in pairs]
    if not any(row.ratio or row.failing for row in rows):
        raise UsageError(f"{base.path} and {new.path} have no time in common. {_why_no_common_time(pairs)}")
    gpus = [(first.gpu, second.gpu) for first, second in both]
    return Comparison(
        base=str(base.path),
        new=str(new.path),
        times=times,
        threshold=gate.threshold,
        rows=tuple(rows),
        differences=(*run_differences(base, new), *clock_difference(rows)),
        notes=(*forced, *matching.notes, *other_gpu(gpus), *base_notes, *new_notes, *gate.unsettled(rows)),
    )


def _times(base: Run, new: Run) -> Times:
    """Benchmark times wherever both runs have them. A run that ended before its first case counts as having them."""
    if all(run.timed or not run.profiles for run in (base, new)):
        return "benchmark"
    for tool, traits in TOOLS.items():
        if all(any(p.record.purpose == traits.purpose and p.record.exports for p in r.profiles) for r in (base, new)):
            return tool
    raise UsageError(
        f"{base.path} and {new.path} have no kind of time in common: a profiler's times cannot be compared with a "
        "benchmark's, or with the other profiler's. Make both with the same command."
    )


def _rows(run: Run, times: Times, side: str) -> tuple[list[Row], list[Note]]:
    rows, notes = run.rows, [_from(side, note) for profile in run.profiles for note in profile.notes]
    if times != "benchmark":
        return [dataclasses.replace(row, measurement=None) if row.status == "ok" else row for row in rows], notes
    timed = {row.spec.id for row in rows if row.measurement}
    # A case that has only a profile was not timed, and a profile from another GPU has nothing to explain.
    return [
        row if row.measurement or row.status == "missing" else dataclasses.replace(row, status="missing")
        for row in rows
        if row.measurement or row.spec.id not in timed
    ], notes


def _compared(pair: Paired, times: Times, gate: RegressionGate) -> Compared:
    spec, outcome = pair.spec, pair.untimed_outcome
    base, new = _timed(pair.base, times), _timed(pair.new, times)
    if times != "benchmark" and pair.base and pair.new and not _same_part(pair.base, pair.new, TOOLS[times].purpose):
        base, new = (None if side.partly_profiled else time for side, time in ((pair.base, base), (pair.new, new)))
    row = Compared(
        outcome=outcome or "inconclusive",
        workload=spec.workload,
        params=spec.params,
        label=spec.label,
        variant=pair.variant,
        regime=pair.regime if times == "benchmark" else "",
        base_us=base.time_us.value if base else None,
        new_us=new.time_us.value if new else None,
    )
    if not (pair.base and pair.new and base and new):
        return replace(row, notes=pair.new.notes if pair.new and not new else ())
    row = _explained(gate.judge(row, base, new), pair.base, pair.new)
    if (old := pair.base.autotuned) and (now := pair.new.autotuned) and old != now:
        row = replace(row, changes=(Difference(AUTOTUNED, old, now), *row.changes))
    return row if row.outcome == "same" else replace(row, notes=(*row.notes, *_doubts(pair.base, pair.new)))


def _timed(row: Row | None, times: Times) -> ComparedTime | None:
    if row is None:
        return None
    card = row.machine.device.uuid if row.machine else None
    if times != "benchmark":
        capture = row.captures.get(TOOLS[times].purpose)
        return (
            ComparedTime(range_interval([capture.time_us]), row.gpu, card) if capture and capture.time_us > 0 else None
        )
    if not (row.samples and row.time):
        return None
    return ComparedTime(
        bounded(row.time, row.samples.time_us),
        row.gpu,
        card,
        clock_mhz=row.clock_mhz,
        power_limited=row.clock_swing() > _CLOCK_WANDER or any("power" in r for r in row.telemetry.throttle_reasons),
        memory_bound=_dram_pct(row) > MEMORY_BOUND_PCT,
    )


def _dram_pct(row: Row) -> float:
    """By the bytes that the case declares, or else by the size of its arrays."""
    peak = peak_bandwidth(row.machine.device) if row.machine and row.cache != "warm" else None
    moved = row.work.bytes or row.work.input_bytes + row.work.output_bytes
    return 100 * moved / (peak * row.time.value / 1e6) if peak and row.time and row.time.value else 0.0


def _explained(row: Compared, base: Row, new: Row) -> Compared:
    for traits in TOOLS.values():
        first, second = base.captures.get(traits.purpose), new.captures.get(traits.purpose)
        if first and second and first.launches and second.launches and _same_part(base, new, traits.purpose):
            from dualmode.comparison.changes import explain_case  # it loads pandas, as only profiles need

            return explain_case(row, first.launches, second.launches)
    return replace(row, changes=traced_changes(row, base, new))


def _same_part(base: Row, new: Row, purpose: Purpose) -> bool:
    """Whether a profiler saw the whole of both rows, or what one filter left of each."""
    if all((purpose in row.captures) == (purpose in row.whole_captures) for row in (base, new)):
        return True
    return len({row.captures[purpose].record.settings.kernel for row in (base, new) if purpose in row.captures}) == 1


def _doubts(base: Row, new: Row) -> Iterator[Note]:
    """Warnings that only one side's measurement drew, since they may be the reason for the change."""
    for side, row, other in (("base", base, new), ("new", new, base)):
        codes = {note.code for note in other.time_notes}
        yield from (_from(side, note) for note in row.doubts if note.code not in codes)


def _from(side: str, note: Note) -> Note:
    return Note(note.code, f"In the {side} run: {note.evidence}", note.advice, note.level)


def _check_methods(both: Sequence[tuple[Row, Row]], force: bool) -> list[Note]:
    unlike = Counter(
        Difference(what, str(old), str(now))
        for base, new in both
        for what in ("timer", "regime", "cache")
        if (old := getattr(base, what)) != (now := getattr(new, what))
    )
    if not unlike:
        return []
    found = "; ".join(f"{difference} in {format_count(count, 'row')}" for difference, count in unlike.items())
    evidence = f"The runs were not timed alike: {found}. That alone changes a time."
    advice = f"Run both with the same {' and '.join(dict.fromkeys(f'--{difference.what}' for difference in unlike))}"
    if not force:
        raise UsageError(f"{evidence} {advice}, or pass --force to compare them anyway.")
    return [Note("forced", evidence, f"{advice}.")]


def _why_no_common_time(pairs: Sequence[Paired]) -> str:
    def describe(rows: Sequence[Row | None]) -> str:
        found = dict.fromkeys(f"{row.variant or 'a whole case'} ({row.status})" for row in rows if row)
        return format_first(found, _NAMES_SHOWN) or "nothing"

    base, new = (describe([getattr(pair, side) for pair in pairs if pair.common]) for side in ("base", "new"))
    return f"In the cases they share, the base run has {base}, and the new run has {new}."
