"""`dualmode bench -- PROGRAM`: repeated runs under nsys, of one build or of two in turn."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from dualmode.errors import DualmodeError, MachineError, MeasurementError, UsageError
from dualmode.exports.failures import Failure
from dualmode.exports.tools import find_tool
from dualmode.gpu.nvml import Nvml
from dualmode.installation.driver import identify_card
from dualmode.profiling.arguments import passed_through
from dualmode.profiling.program import ProgramRequest, error_of, new_session, recorded
from dualmode.profiling.program_input import RepeatedInput
from dualmode.runs.folder import RunFolder
from dualmode.runs.manifest import new_manifest
from dualmode.runs.records import MAX_RUNS, Note, ProfileRecord, RepeatedProgram
from dualmode.runs.writing import storable_command
from dualmode.sweep.gpu_lock import LOCK_DIR, gpu_lock
from dualmode.text.phrases import format_count

_NO_KERNELS = Failure(
    "no-kernels",
    "The program copied or set memory on the GPU, but nsys traced no kernel.",
    "Check that it reaches its kernels, and that their launches succeed.",
    MeasurementError,
)


@dataclass(frozen=True)
class Build:
    """`label` tells it from the other build, and is empty if there is none."""

    program: ProgramRequest
    folder: RunFolder
    label: str = ""


@dataclass(frozen=True)
class Turn:
    build: Build
    number: int
    runs: int

    def __str__(self) -> str:
        return f"run {self.number} of {self.runs}" + f" ({self.build.label})" * bool(self.build.label)


@dataclass(frozen=True)
class FailedTurn:
    """`logs` is the folder with the program's output."""

    turn: Turn
    error: DualmodeError
    logs: Path


def check_runs(runs: int) -> None:
    if not 1 <= runs <= MAX_RUNS:
        raise UsageError(f"--runs must be from 1 to {MAX_RUNS:,}, not {runs}.")


def turns(builds: Sequence[Build], runs: int) -> Iterator[Turn]:
    """AB BA AB and so on, so that neither a drift nor going first favours one build."""
    for number in range(1, runs + 1):
        yield from (Turn(build, number, runs) for build in (builds if number % 2 else builds[::-1]))


def repeat_programs(
    builds: Sequence[Build], runs: int, invocation: Sequence[str], tell: Callable[[Turn | Note], object]
) -> FailedTurn | None:
    """Stores each run as it ends, and stops at the first that fails. The builds share their tool and its settings."""
    tool, settings = builds[0].program.tool, builds[0].program.settings
    passed_through(tool, settings.nsys_args)
    found, stdin = find_tool(tool, settings), RepeatedInput()
    manifest = new_manifest(invocation, profile=settings)
    pair = uuid.uuid4().hex if len(builds) > 1 else None
    # A program that itself uses dualmode would wait for ever for the lock that is held here.
    with _first_gpu(tell) as nvml, tempfile.TemporaryDirectory(prefix="dualmode-") as locks:
        env = {**os.environ, LOCK_DIR: locks}
        for build in builds:
            repeats = RepeatedProgram(program=storable_command(build.program.command), runs=runs, pair=pair)
            build.folder.write_manifest(replace(manifest, repeats=repeats))
        for turn in turns(builds, runs):
            tell(turn)
            program, folder = turn.build.program, turn.build.folder
            stdin.rewind()
            shared = _shared_notes(nvml)
            session = new_session(program, folder, found=found, env=env, inherit_stdin=stdin.passed_on)
            record, failure = recorded(session, program.timeout_s, folder), session.failure
            if not (failure or _has_kernel(session.folder, record)):
                failure = _NO_KERNELS
                record = replace(record, status="failed", notes=(failure.note, *record.notes))
            folder.write_profile(session.folder, replace(record, notes=(*record.notes, *shared, *stdin.notes())))
            if failure:
                return FailedTurn(turn, error_of(failure), folder.path / "profiles" / session.folder.name)
    return None


@contextmanager
def _first_gpu(on_wait: Callable[[Note], object]) -> Iterator[Nvml | None]:
    """Holds CUDA's device 0, which a program uses unless it chooses another.

    None if this process sees no GPU. The program may still reach one, and otherwise its own failure says more.
    """
    with ExitStack() as held:
        try:
            card = identify_card(0)
        except MachineError:
            card = None
        if card:
            held.enter_context(gpu_lock(card, on_wait))
        yield Nvml(card.uuid) if card else None


def _shared_notes(nvml: Nvml | None) -> list[Note]:
    """Between two runs, every process on the GPU is somebody else's."""
    if not (others := nvml.process_count() if nvml else None):
        return []
    evidence = f"{format_count(others, 'other process', 'other processes')} had GPU 0 open."
    advice = "Any GPU work of other processes is included in these times. nvidia-smi lists the processes."
    return [Note("shared-gpu", evidence, advice)]


def _has_kernel(folder: Path, record: ProfileRecord) -> bool:
    """A timeline begins with its kernels, so this reads two lines of each."""
    for name in record.exports:
        with (folder / name).open("rb") as timeline:
            if any(line.startswith(b"kernel,") for line in timeline):
                return True
    return False
