"""Two profiles that have no cases, kernel by kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dualmode.comparison.changes import Explainer, triple_text
from dualmode.comparison.conditions import clock_difference, other_gpu
from dualmode.comparison.kernels import Kernel, KernelPair, Launch, launches_of, pair_kernels
from dualmode.comparison.model import Compared, Comparison, Difference, Outcome
from dualmode.comparison.verdict import MEMORY_BOUND_PCT, ComparedTime, RegressionGate, range_interval
from dualmode.diagnosis.readings import scalar
from dualmode.errors import UsageError
from dualmode.exports import Export
from dualmode.exports.cells import gpu_name
from dualmode.results.captures import export_notes
from dualmode.runs.records import Note
from dualmode.text.phrases import format_first

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Profile:
    name: str
    exports: Sequence[Export]
    failures: Sequence[str] = ()

    @property
    def failure(self) -> str | None:
        """Why the profiled program, or the profiler, did not get to its end."""
        return next(iter([*self.failures, *(error for export in self.exports for error in export.errors)]), None)

    @property
    def tools(self) -> set[str]:
        return {export.tool for export in self.exports if len(export.launches)}

    def launches(self, tool: str) -> list[Launch]:
        return [launch for export in self.exports if export.tool == tool for launch in launches_of(export)]


def compare_profiles(base: Profile, new: Profile, gate: RegressionGate) -> Comparison:
    for side in (base, new):
        if not side.tools:
            errors = "".join(f" {error}" for export in side.exports for error in export.errors[:1])
            raise UsageError(f"{side.name} holds no kernel launch to compare.{errors}")
    if not (tools := base.tools & new.tools):
        raise UsageError(
            f"{base.name} is from {min(base.tools)} and {new.name} from {min(new.tools)}, which time a kernel "
            "differently. Profile both with the same tool."
        )
    tool = min(tools)
    first, second = base.launches(tool), new.launches(tool)
    pairs = pair_kernels(first, second)
    if not (both := [(old, now) for old, now in pairs if old and now]):
        raise UsageError(
            f"{base.name} and {new.name} have no kernel in common. The base has {_names(first)}, and the new one "
            f"{_names(second)}. To compare a renamed kernel, profile it alone on each side."
        )
    gate, explainer = replace(gate, rows=len(both)), Explainer()
    rows = [*_whole_program(base, new), *(_compared(pair, gate, explainer) for pair in pairs)]
    if not any(row.ratio or row.changes or row.failing for row in rows):
        raise UsageError(
            f"No kernel has a duration in both {base.name} and {new.name}, and none of the counters that dualmode "
            "compares has moved. Collect gpu__time_duration.sum on each side."
        )
    gpus = [(_gpu(old.typical), _gpu(now.typical)) for old, now in both]
    return Comparison(
        base=base.name,
        new=new.name,
        times="ncu" if tool == "ncu" else "nsys",
        threshold=gate.threshold,
        rows=tuple(rows),
        differences=(
            *dict.fromkeys(Difference("GPU", a, b) for a, b in gpus if a and b and a != b),
            *clock_difference(rows),
        ),
        notes=(
            *(note for export in (*base.exports, *new.exports) for note in export_notes(export)),
            *other_gpu(gpus),
            *gate.unsettled(rows),
        ),
    )


def _whole_program(base: Profile, new: Profile) -> list[Compared]:
    """A program that crashed has only lost kernels, which by themselves would pass."""
    if not (cause := new.failure or base.failure):
        return []
    outcome: Outcome = "fixed" if not new.failure else "still-failing" if base.failure else "new-failure"
    notes = (Note("profile-failed", cause, level="error"),) if new.failure else ()
    return [Compared(outcome=outcome, kernel="the profiled program", notes=notes)]


def _compared(pair: KernelPair, gate: RegressionGate, explainer: Explainer) -> Compared:
    base, new = pair
    kernel = new or base
    assert kernel is not None
    launch = kernel.typical
    before, after = (_timed(side, explainer) if side else None for side in pair)
    one_shape = launch.grid and len({(other.grid, other.block) for other in kernel.launches}) == 1
    row = Compared(
        outcome="inconclusive" if base and new else "added" if new else "removed",
        kernel=launch.name,
        shape=f"<<<{triple_text(launch.grid)}, {triple_text(launch.block)}>>>" if one_shape else "",
        base_us=before.time_us.value if before else None,
        new_us=after.time_us.value if after else None,
    )
    if not (base and new):
        return row
    if before and after:
        row = gate.judge(row, before, after)
    else:
        row = replace(
            row, notes=(Note("no-time", "It has no duration on one side.", "Collect gpu__time_duration.sum."),)
        )
    return explainer.explain_kernel(row, base, new)


def _timed(kernel: Kernel, explainer: Explainer) -> ComparedTime | None:
    if not kernel.time_us > 0:
        return None
    launch = kernel.typical
    counters = explainer.counters(launch)
    return ComparedTime(
        range_interval([kernel.time_us]),
        _gpu(launch),
        clock_mhz=scalar(counters.clock_mhz[launch.position]),
        memory_bound=bool(counters.signals.dram_pct[launch.position] > MEMORY_BOUND_PCT),
    )


def _gpu(launch: Launch) -> str | None:
    return gpu_name(launch.export.launches["device"].iloc[launch.position])


def _names(launches: Sequence[Launch]) -> str:
    names = list(dict.fromkeys(launch.name.partition("(")[0][:60] for launch in launches))
    return format_first(names, _NAMES_SHOWN)
