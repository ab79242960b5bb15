"""Profiles a user's own program into a run folder."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from dualmode.errors import DualmodeError, UsageError
from dualmode.exports.failures import Failure
from dualmode.exports.tools import FoundTool
from dualmode.processes import check_timeout
from dualmode.profiling import arguments
from dualmode.profiling.session import ProfilerSession
from dualmode.runs.folder import RunFolder, StoredRun
from dualmode.runs.manifest import new_manifest
from dualmode.runs.methods import TOOLS
from dualmode.runs.records import Note, ProfileRecord
from dualmode.runs.settings import BenchSettings, CacheChoice, ProfileSettings, Tool

DEFAULT_LAUNCH_COUNT = 100
"""ncu's full set replays a launch some 40 times and stores about 1 MB for it."""


@dataclass(frozen=True, kw_only=True)
class ProgramRequest:
    """A launch count of 0 in `settings` means every launch, and None means DEFAULT_LAUNCH_COUNT."""

    command: tuple[str, ...]
    tool: Tool
    settings: ProfileSettings
    cache: CacheChoice = "cold"
    timeout_s: float | None = None
    to_trace_all: str = arguments.FROM_START

    def __post_init__(self) -> None:
        if not self.command:
            raise UsageError("Name the program after --, as in `-- ./app ARGS`.")
        if shutil.which(self.command[0]) is None:
            raise UsageError(_why_not_runnable(self.command[0]))
        check_timeout(self.timeout_s)


@dataclass(frozen=True)
class ProfiledProgram:
    """`error` is why the profile failed. What was profiled before that is in `run` all the same."""

    run: StoredRun
    error: DualmodeError | None


def profile_program(program: ProgramRequest, folder: RunFolder, invocation: Sequence[str] = ()) -> ProfiledProgram:
    """`invocation` is the command line for the manifest. On Ctrl-C, it first stores what was profiled."""
    limited = TOOLS[program.tool].replays and not arguments.sets_launch_count(program.settings)
    settings = replace(program.settings, launch_count=DEFAULT_LAUNCH_COUNT) if limited else program.settings
    session = new_session(dataclasses.replace(program, settings=settings), folder)
    if not folder.manifest_path.exists():
        folder.write_manifest(new_manifest(invocation, bench=BenchSettings(cache=program.cache), profile=settings))
    record = recorded(session, program.timeout_s, folder)
    if limited and session.launches >= DEFAULT_LAUNCH_COUNT:
        evidence = f"Only the first {DEFAULT_LAUNCH_COUNT} launches were profiled; any later ones are missing."
        advice = "Choose launches with --kernel, --launch-skip and --launch-count (0 for all), or use --tool nsys."
        record = replace(record, notes=(*record.notes, Note("launch-limit", evidence, advice)))
    folder.write_profile(session.folder, record)
    return ProfiledProgram(folder.read(), error_of(session.failure) if session.failure else None)


def new_session(
    program: ProgramRequest,
    folder: RunFolder,
    *,
    found: FoundTool | None = None,
    env: Mapping[str, str] | None = None,
    inherit_stdin: bool = True,
) -> ProfilerSession:
    """In a new profile folder, which is removed again if the tool is missing or an argument is refused."""
    purpose = TOOLS[program.tool].purpose
    place = folder.new_profile_folder(program.tool, purpose)
    try:
        return ProfilerSession(
            program.tool,
            purpose,
            place,
            program.command,
            program.settings,
            program.cache,
            own_program=True,
            to_trace_all=program.to_trace_all,
            found=found,
            env=env,
            inherit_stdin=inherit_stdin,
        )
    except DualmodeError:
        place.rmdir()
        if not any(place.parent.iterdir()):
            place.parent.rmdir()
        raise


def recorded(session: ProfilerSession, timeout_s: float | None, folder: RunFolder) -> ProfileRecord:
    """Runs the session to its end. Only on Ctrl-C does it store the record itself."""
    with session:
        try:
            if session.wait(timeout_s) is None:
                assert timeout_s is not None
                session.time_out(timeout_s)
            return session.finish()
        except KeyboardInterrupt:
            session.interrupt()
            folder.write_profile(session.folder, session.finish())
            raise


def error_of(failure: Failure) -> DualmodeError:
    return failure.error(f"{failure.code}: {failure.cause}\n{failure.advice}".rstrip())


def _why_not_runnable(name: str) -> str:
    path = Path(name)
    if not path.is_file():
        return f"There is no program {name}{'' if '/' in name else ' on PATH'}."
    if path.suffix == ".py":
        return f"{name} cannot be run directly. Write `-- python {name}`."
    if "/" not in name:
        return f"There is no program {name} on PATH. For the one in this folder, write ./{name}."
    return f"{name} is not executable. Build it, or run `chmod +x {name}`."
