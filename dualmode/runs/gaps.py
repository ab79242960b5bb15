"""The parts that a run's command writes, and that its folder lacks: lost in a copy, deleted, or never reached."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from dualmode.runs.methods import TOOL_FOR
from dualmode.runs.records import CaseRecord, Manifest, Note, Purpose

_TIMING_COMMANDS = ("bench", "run", "explain")
_ADVICE = "Copy the whole run folder. If the run was interrupted, repeat its command with --resume."
_PROGRAM_ADVICE = "Copy the whole run folder. If the command was killed, delete that profile's folder."


def find_gaps(
    folder: Path, manifest: Manifest, cases: Sequence[CaseRecord], profiled: Collection[Purpose], sanitized: bool
) -> tuple[Note, ...]:
    """A case that is missing beside others is not among them, since it has a row of its own."""
    gaps = _gaps(folder, manifest, cases, profiled, sanitized)
    advice = _PROGRAM_ADVICE if manifest.repeats else _ADVICE
    return tuple(Note("part-missing", f"The run {gap}.", advice) for gap in gaps)


def was_timed(manifest: Manifest) -> bool:
    """Whether its command times cases, as `profile` does not."""
    return bool(manifest.cases) and _subcommand(manifest) in _TIMING_COMMANDS


def _subcommand(manifest: Manifest) -> str:
    return "".join(manifest.command[1:2])


def _gaps(
    folder: Path, manifest: Manifest, cases: Sequence[CaseRecord], profiled: Collection[Purpose], sanitized: bool
) -> Iterator[str]:
    if was_timed(manifest) and not cases:
        yield "has no timed case in cases/, so the benchmark's times are missing"
    if "--sanitize" in manifest.command and not sanitized and any(case.rows_to_profile("trace") for case in cases):
        yield "has no record in sanitizer/, so the results of --sanitize are missing"
    named = {f"{tool}-{purpose}-": purpose for purpose, tool in TOOL_FOR.items()}
    entries = sorted(path for start in named for path in folder.glob(f"profiles/{start}*"))
    broken = [path for path in entries if not (path / "profile.json").exists()]
    yield from (f"has no profiles/{path.name}/profile.json, so that profile is left out" for path in broken)
    # A tool that is missing or denied leaves a record too. The cache check may be left out.
    for start, purpose in named.items() if _subcommand(manifest) == "run" else ():
        begun = purpose in profiled or any(path.name.startswith(start) for path in broken)
        if purpose != "cache" and not begun and any(case.rows_to_profile(purpose) for case in cases):
            yield f"has no profiles/{start}*, so the results of {TOOL_FOR[purpose]} are missing"
