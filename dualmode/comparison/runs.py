"""Two stored runs, case by case."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from dualmode.comparison.changes import KERNEL, Explainer
from dualmode.comparison.conditions import clock_difference, other_gpu, run_differences
from dualmode.comparison.kernels import launches_of
from dualmode.comparison.matching import match_cases, why_no_common_case
from dualmode.comparison.model import Compared, Comparison, Difference, Times
from dualmode.comparison.pairs import Paired, pair_rows
from dualmode.comparison.verdict import MEMORY_BOUND_PCT, ComparedTime, RegressionGate, range_interval
from dualmode.errors import UsageError
from dualmode.hardware.peaks import peak_bandwidth
from dualmode.results.captures import read_profile
from dualmode.results.join import Row, run_rows
from dualmode.runs.folder import StoredRun
from dualmode.runs.records import Note, Purpose
from dualmode.text.phrases import format_count, format_first

_PURPOSES: dict[Times, Purpose] = {"ncu": "counters", "nsys": "trace"}
# NVML reports a power cap late, so a clock that wanders by this much within one measurement counts as one too.
_CLOCK_WANDER = 0.02
_NAMES_SHOWN = 4


def compare_runs(base: StoredRun, new: StoredRun, gate: RegressionGate, force: bool = False) -> Comparison:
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
    gate, explainer = replace(gate, rows=len(both)), Explainer()
    rows = [_compared(pair, times, gate, explainer) for pair in pairs]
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


def _times(base: StoredRun, new: StoredRun) -> Times:
    """Benchmark times wherever both runs have them. A run that ended before its first case counts as having them."""
    if all(run.cases or not run.profiles for run in (base, new)):
        return "benchmark"
    for times, purpose in _PURPOSES.items():
        if all(any(p.record.purpose == purpose and p.record.exports for p in run.profiles) for run in (base, new)):
            return times
    raise UsageError(
        f"{base.path} and {new.path} have no kind of time in common: a profiler's times cannot be compared with a "
        "benchmark's, or with the other profiler's. Make both with the same command."
    )


def _rows(run: StoredRun, times: Times, side: str) -> tuple[list[Row], list[Note]]:
    profiles = [read_profile(profile) for profile in run.profiles if profile.record.purpose != "cache"]
    rows = run_rows(run, profiles)
    notes = [_from(side, note) for profile in profiles for note in profile.notes]
    if times != "benchmark":
        return [replace(row, measurement=None) if row.status == "ok" else row for row in rows], notes
    timed = {row.spec.id for row in rows if row.measurement}
    # A case that has only a profile was not timed, and a profile from another GPU has nothing to explain.
    return [
        row if row.measurement or row.status == "missing" else replace(row, status="missing")
        for row in rows
        if row.measurement or row.spec.id not in timed
    ], notes


def _compared(pair: Paired, times: Times, gate: RegressionGate, explainer: Explainer) -> Compared:
    spec, outcome = pair.spec, pair.untimed_outcome
    base, new = _timed(pair.base, times), _timed(pair.new, times)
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
    row = _explained(gate.judge(row, base, new), pair.base, pair.new, explainer)
    return row if row.outcome == "same" else replace(row, notes=(*row.notes, *_doubts(pair.base, pair.new)))


def _timed(row: Row | None, times: Times) -> ComparedTime | None:
    if row is None:
        return None
    card = row.machine.device.uuid if row.machine else None
    if times != "benchmark":
        capture = row.captures.get(_PURPOSES[times])
        return (
            ComparedTime(range_interval([capture.time_us]), row.gpu, card) if capture and capture.time_us > 0 else None
        )
    if not (row.measurement and row.samples and row.time):
        return None
    clocks = row.samples.clocks
    reasons = row.measurement.telemetry.throttle_reasons if row.measurement.telemetry else ()
    wanders = max(clocks, default=0) > (1 + _CLOCK_WANDER) * min(clocks, default=0)
    return ComparedTime(
        row.time if row.time.low is not None else range_interval(row.samples.time_us),
        row.gpu,
        card,
        clock_mhz=row.clock_mhz,
        power_limited=wanders or any("power" in reason.lower() for reason in reasons),
        memory_bound=_dram_pct(row) > MEMORY_BOUND_PCT,
    )


def _dram_pct(row: Row) -> float:
    """By the bytes that the case declares, or else by the size of its arrays."""
    peak = peak_bandwidth(row.machine.device) if row.machine and row.cache != "warm" else None
    moved = row.work.bytes or row.work.input_bytes + row.work.output_bytes
    return 100 * moved / (peak * row.time.value / 1e6) if peak and row.time and row.time.value else 0.0


def _explained(row: Compared, base: Row, new: Row, explainer: Explainer) -> Compared:
    for purpose in _PURPOSES.values():
        first, second = base.captures.get(purpose), new.captures.get(purpose)
        if first and second and first.launches and second.launches:
            return explainer.explain_case(row, *(launches_of(c.export, c.launches) for c in (first, second)))
    before, after = (side.measurement.kernels if side.measurement else () for side in (base, new))
    gone, came = [name for name in before if name not in after], [name for name in after if name not in before]
    names = zip_longest(gone, came, fillvalue="none") if before and after else ()
    return replace(row, changes=tuple(Difference(KERNEL, old, now) for old, now in names))


def _doubts(base: Row, new: Row) -> Iterator[Note]:
    """Warnings that only one side's measurement drew, since they may be the reason for the change."""
    first, second = (row.measurement.notes if row.measurement else () for row in (base, new))
    for side, notes, others in (("base", first, second), ("new", second, first)):
        codes = {other.code for other in others}
        yield from (_from(side, note) for note in notes if note.level != "info" and note.code not in codes)


def _from(side: str, note: Note) -> Note:
    return Note(note.code, f"In the {side} run: {note.evidence}", note.advice, note.level)


def _check_methods(both: Sequence[tuple[Row, Row]], force: bool) -> list[Note]:
    def method(row: Row) -> dict[str, str | None]:
        timing = {"timer": row.measurement.timer, "regime": row.measurement.regime} if row.measurement else {}
        return {**timing, "cache": row.cache}

    unlike = Counter(
        Difference(what, str(old), str(now))
        for base, new in both
        for (what, old), now in zip(method(base).items(), method(new).values(), strict=True)
        if old != now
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
