"""What differed between two runs, other than their results."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median

from msgspec.structs import replace

from dualmode.comparison.model import Compared, Difference
from dualmode.errors import UsageError
from dualmode.results.model import Run
from dualmode.runs.gaps import was_timed
from dualmode.runs.records import Machine, Note

# These decide which rows there are, or a live verdict, and change no time.
_UNTIMED_SETTINGS = ("variants", "baseline", "threshold", "explain", "lift")
_VERSION_NAMES = {"cuda": "CUDA", "cublas": "cuBLAS", "cupy": "CuPy", "python": "Python", "torch": "PyTorch"}
_CLOCK_STEP = 0.01
_HASH_DIGITS = 12


def run_differences(base: Run, new: Run) -> list[Difference]:
    """A fact that only one side recorded is not known to differ."""
    first, second = _facts(base), _facts(new)
    return [Difference(what, value, second[what]) for what, value in first.items() if second.get(what, value) != value]


def missing_parts(runs: Sequence[Run]) -> tuple[Note, ...]:
    """Raises UsageError for a run that has lost its times, which a profiler's must not replace."""
    for run in runs:
        if run.gaps and was_timed(run.manifest) and not run.timed and run.profiles:
            raise UsageError(f"{run.path}: {run.gaps[0].evidence} {run.gaps[0].advice}")
    named = (replace(gap, evidence=f"{run.path}: {gap.evidence}") for run in runs for gap in run.gaps)
    return tuple(dict.fromkeys(named))


def other_gpu(models: Sequence[tuple[str | None, str | None]]) -> list[Note]:
    advice = "The changes compare the cards as well as the code."
    return [
        Note("other-gpu", f"The base ran on {base} and the new side on {new}.", advice)
        for base, new in dict.fromkeys(models)
        if base and new and base != new
    ]


def clock_difference(rows: Sequence[Compared]) -> list[Difference]:
    """Over the rows that both sides timed, since the clock follows the work."""
    clocks = [(row.base_clock_mhz, row.new_clock_mhz) for row in rows if row.base_clock_mhz and row.new_clock_mhz]
    if not clocks:
        return []
    base, new = map(median, zip(*clocks, strict=True))
    if abs(new / base - 1) <= _CLOCK_STEP:
        return []
    return [Difference("SM clock (median)", f"{base:,.0f} MHz", f"{new:,.0f} MHz")]


def _facts(run: Run) -> dict[str, str]:
    manifest = run.manifest
    found: dict[str, set[str]] = defaultdict(set)
    for machine, _ in groupby(run.machines):  # each case names its machine
        for what, value in _machine_facts(machine):
            found[what].add(value)
    for profile in run.profiles:
        if profile.record.tool_version:
            found[profile.record.tool].add(profile.record.tool_version)
    facts = {what: ", ".join(sorted(values)) for what, values in found.items()}
    facts["dualmode"] = manifest.dualmode_version
    for name, setting in run.settings.items():
        if name not in _UNTIMED_SETTINGS:
            facts[f"setting {name}"] = "default" if setting is None else str(setting)
    if manifest.repeats:
        facts["program"] = shlex.join(manifest.program)
    if manifest.git_commit:
        commit, dash, state = manifest.git_commit.partition("-")
        facts["git commit"] = commit[:_HASH_DIGITS] + dash + state
    return facts | {f"source of {w.name}": w.source_hash[:_HASH_DIGITS] for w in manifest.workloads if w.source_hash}


def _machine_facts(machine: Machine) -> Iterator[tuple[str, str]]:
    device = machine.device
    yield from (("GPU", device.name), ("card", device.uuid), ("host", machine.host), ("SMs", str(device.sm_count)))
    for what, value, unit in (
        ("highest SM clock", device.max_sm_clock_mhz, "MHz"),
        ("memory clock", device.memory_clock_mhz, "MHz"),
        ("power limit", device.power_limit_w, "W"),
    ):
        if value is not None:
            yield what, f"{value:,.0f} {unit}"
    yield from ((_VERSION_NAMES.get(name, name), version) for name, version in machine.versions.items())
