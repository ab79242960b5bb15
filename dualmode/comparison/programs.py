"""Two profiles that have no cases, kernel by kernel and as wholes."""

import dataclasses

from msgspec.structs import replace

from dualmode.comparison.conditions import clock_difference, other_gpu
from dualmode.comparison.kernel_rows import kernel_rows
from dualmode.comparison.kernels import KernelPair, pair_kernels
from dualmode.comparison.model import MORE_TIME, UNPAIRED, Compared, Comparison, Difference, Outcome
from dualmode.comparison.spans import SPAN_ROWS, SpanPair, other_length
from dualmode.comparison.traces import RecordedLengths, recorded_lengths, with_site
from dualmode.comparison.verdict import RegressionGate
from dualmode.errors import UsageError
from dualmode.results.launches import Launches
from dualmode.results.model import RunSet
from dualmode.results.whole_profile import WholeProfile, repeated_profile, whole_profile
from dualmode.runs.methods import Profiler
from dualmode.runs.records import Note
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count, format_first
from dualmode.text.units import format_duration_ns

_NAMES_SHOWN = 3
# It uses no shapes, and leaves out the kernels that were launched before a recording.
_NOT_FOR_A_COMPARISON = ("no-shapes", "launched-earlier")
_SLOWS_THE_HOST = {"no-stacks": "Python stacks", "no-shapes": "shapes"}
_OTHER_STEPS = Note(
    "lengths-differ",
    "The traces have different numbers of steps, so the span was not judged.",
    "Record the same number on both sides.",
    "info",
)


def compare_programs(base: RunSet, new: RunSet, gate: RegressionGate) -> Comparison:
    before, after = _profile(base), _profile(new, may_have_failed=True)
    if before.times or after.times:
        gate = dataclasses.replace(gate, in_turn=ran_in_turn(base, new), repeated=True)
    if not after.launches:
        rows = _whole_program(before, after)
        return Comparison(
            base=base.name, new=new.name, times=min(before.launches), threshold=gate.threshold, rows=tuple(rows)
        )
    if not (tools := before.launches.keys() & after.launches.keys()):
        raise UsageError(
            f"{base.name} is from {min(before.launches)} and {new.name} from {min(after.launches)}, which time a "
            "kernel differently. Profile both with the same tool."
        )
    tool = min(tools)
    first, second = before.launches[tool], after.launches[tool]
    pairs = pair_kernels(first, second)
    both, same = [(old, now) for old, now in pairs if old and now], gate.in_turn or _same_arguments(base, new)
    # Two builds that were timed still have their spans to compare when every kernel was replaced.
    if not (both or (same and before.times and after.times)):
        raise UsageError(
            f"{base.name} and {new.name} have no kernel in common. The base has {_names(first)}, and the new side "
            f"{_names(second)}. To compare a renamed kernel, profile it alone on each side."
        )
    traced = before.traced & after.traced
    gate = dataclasses.replace(gate, rows=len(both) + SPAN_ROWS * bool(traced))
    # Hundreds of kernels must not blunt the verdict on a span whose noise was measured.
    span_gate = dataclasses.replace(gate, rows=SPAN_ROWS) if before.times and after.times else gate
    lengths = recorded_lengths(first, second, both)
    judged = zip(kernel_rows(pairs, (before, after), gate), pairs, strict=True)
    rows = [*_whole_program(before, after), *(with_site(lengths.allowed_for(row, pair), pair) for row, pair in judged)]
    for tracer in traced:
        own = pairs if tracer == tool else pair_kernels(before.launches[tracer], after.launches[tracer])
        rows += _spans(before, after, tracer, own, span_gate, same, _other_extent(base, new) if gate.repeated else None)
    if not any(row.ratio or row.changes or row.failing for row in rows):
        raise UsageError(
            f"No kernel has a duration in both {base.name} and {new.name}, and none of the counters that dualmode "
            "compares has moved. Collect gpu__time_duration.sum on each side."
        )
    notes = [note for note in _notes(before, after) if note.code not in _NOT_FOR_A_COMPARISON]
    shared = tuple(note for note in notes if note.code == "shared-gpu")
    rows = [replace(row, notes=(*row.notes, *shared)) if row.outcome == "slower" else row for row in rows]
    gpus = [(old.gpu, now.gpu) for old, now in both]
    return Comparison(
        base=base.name,
        new=new.name,
        times=tool,
        threshold=gate.threshold,
        rows=tuple(rows),
        differences=(
            *dict.fromkeys(Difference("GPU", a, b) for a, b in gpus if a and b and a != b),
            *clock_difference(rows),
        ),
        notes=(
            *notes,
            *lengths.notes,
            *_unpaired(pairs),
            *_more_time(first, second, rows, gate),
            *other_gpu(gpus),
            *gate.unsettled(rows),
        ),
    )


def ran_in_turn(base: RunSet, new: RunSet) -> bool:
    pairs = [run.manifest.repeats and run.manifest.repeats.pair for side in (base, new) for run in side.runs]
    return len(pairs) == 2 and bool(pairs[0]) and pairs[0] == pairs[1]


def _notes(base: WholeProfile, new: WholeProfile) -> list[Note]:
    """One about the runs of a single side says which."""
    notes = []
    for name, side, other in (("base", base, new), ("new side", new, base)):
        for note in side.notes:
            alone = side.times and note not in other.notes
            notes.append(replace(note, evidence=f"The {name}: {note.evidence}") if alone else note)
    return list(dict.fromkeys(notes))


def _profile(side: RunSet, may_have_failed: bool = False) -> WholeProfile:
    """With `may_have_failed`, it has no launches if the program's first run failed."""
    profiles = [each for run in side.runs for each in run.profiles]
    times = side.runs[0].times if len(side.runs) == 1 and not side.bare else None
    profile = repeated_profile(profiles, times) if times else whole_profile(profiles, side.bare)
    if times and not profile.launches:
        if may_have_failed and profile.failure:
            return profile
        raise UsageError(f"{side.name} has no finished run to compare. {profile.failure or ''}".rstrip())
    if not profile.launches and side.runs:
        causes = "".join(f" {note.evidence}" for note in side.run_notes[:1])
        raise UsageError(
            f"{side.name} has no profile of a kernel, and a profiler's times cannot be compared with a benchmark's."
            f"{causes} Pass two run folders of one workload, or two exports."
        )
    if not profile.launches:
        raise UsageError(f"{side.name} holds no kernel launch to compare. {profile.failure or ''}".rstrip())
    return profile


def _spans(
    base: WholeProfile,
    new: WholeProfile,
    tool: Profiler,
    pairs: list[KernelPair],
    gate: RegressionGate,
    same: bool,
    obstacle: Note | None,
) -> list[Compared]:
    """With the `same` arguments, more launches are more work and not a longer recording."""
    first, second = base.launches[tool], new.launches[tool]
    if not ((before := base.spans(tool)) and (after := new.spans(tool))):
        return []
    both = [(old, now) for old, now in pairs if old and now]
    lengths = recorded_lengths(first, second, both) if both else RecordedLengths()
    spans, obstacle = SpanPair(before, after, tool, gate), obstacle or _recorded_differently(base, new)
    if lengths.base != lengths.new:
        obstacle = _OTHER_STEPS
    elif both and not (obstacle or lengths.counted or (same and not spans.equally_long)):
        obstacle = other_length(both)
    return [spans.unjudged(obstacle)] if obstacle else spans.rows()


def _recorded_differently(base: WholeProfile, new: WholeProfile) -> Note | None:
    first, second = ({note.code for note in side.notes} for side in (base, new))
    if not (extras := [name for code, name in _SLOWS_THE_HOST.items() if (code in first) != (code in second)]):
        return None
    evidence = f"Only one trace has {' and '.join(extras)}. Recording them slows the host, so the span was not judged."
    return Note("recorded-differently", evidence, "Record both traces with the same options.", "info")


def _other_extent(base: RunSet, new: RunSet) -> Note | None:
    if len({run.manifest.profile.from_start for side in (base, new) for run in side.runs}) < 2:
        return None
    evidence = "Only one side was traced from the program's start, so the span was not judged."
    return Note("recorded-differently", evidence, "Use --profiler-ranges on both sides, or on neither.")


def _same_arguments(base: RunSet, new: RunSet) -> bool:
    programs = [run.manifest.program for side in (base, new) for run in side.runs]
    return len(programs) == 2 and all(programs) and programs[0][1:] == programs[1][1:]


def _unpaired(pairs: list[KernelPair]) -> list[Note]:
    """One side's lone kernels may be the other's under new names, and no row would show that they are slower."""
    gone, came = [old for old, now in pairs if old and not now], [now for old, now in pairs if now and not old]
    if not (gone and came):
        return []
    old_time, new_time = (format_duration_ns(sum(kernel.known_ns for kernel in side)) for side in (gone, came))
    evidence = (
        f"{format_count(len(gone), 'kernel')} of the base ({old_time}) and {len(came):,} of the new side ({new_time}) "
        "have no partner, so their times were not judged."
    )
    return [Note(UNPAIRED, evidence, "To compare a renamed kernel, profile it alone on each side.")]


def _more_time(base: Launches, new: Launches, rows: list[Compared], gate: RegressionGate) -> list[Note]:
    """Without a span, no row would show a new kernel, or more launches of an old one."""
    if any(row.traced_by or row.failing for row in rows):
        return []
    before_ns, after_ns = base.known_ns, new.known_ns
    limit = max([gate.threshold, *(row.limit or 0 for row in rows)])
    if not 0 < before_ns * (1 + limit) < after_ns:
        return []
    launches = format_count(base.count, "launch", "launches")
    evidence = (
        f"All kernels together went from {format_duration_ns(before_ns)} in {launches} "
        f"to {format_duration_ns(after_ns)} in {new.count:,}. Only the mean of one launch was judged."
    )
    return [Note(MORE_TIME, evidence, "To judge the whole program, compare two traces of nsys that have start times.")]


def _whole_program(base: WholeProfile, new: WholeProfile) -> list[Compared]:
    """A program that crashed has only lost kernels, which by themselves would pass."""
    if not (cause := new.failure or base.failure):
        return []
    outcome: Outcome = "fixed" if not new.failure else "still-failing" if base.failure else "new-failure"
    notes = (Note("profile-failed", cause, level="error"),) if new.failure else ()
    return [Compared(outcome=outcome, kernel="the profiled program", notes=notes)]


def _names(launches: Launches) -> str:
    return format_first((short_name(kernel.name, 60) for kernel in launches.split("kernel").values()), _NAMES_SHOWN)
