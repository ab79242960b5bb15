"""A sweep from its request to its run folder."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args

from dualmode.errors import DualmodeError
from dualmode.profiling.arguments import passed_through
from dualmode.runs.folder import RunFolder, StoredRun
from dualmode.runs.lock import locked_run_folder
from dualmode.runs.manifest import new_manifest
from dualmode.runs.methods import TOOL_FOR
from dualmode.runs.records import Machine, Note
from dualmode.runs.writing import cannot_write
from dualmode.sweep.events import Event, Remark, RunStarted
from dualmode.sweep.request import Request, Stage
from dualmode.sweep.resume import reopen
from dualmode.sweep.slurm.array import run_on_slurm
from dualmode.sweep.slurm.cluster import Cluster
from dualmode.sweep.supervisor.devices import find_slots, parse_devices
from dualmode.sweep.supervisor.plan import GpuSlot
from dualmode.sweep.supervisor.stages import run_stages
from dualmode.sweep.supervisor.supervisor import Supervisor


def execute(request: Request, on_event: Callable[[Event], None] = lambda event: None) -> StoredRun:
    """Runs whatever the folder does not hold yet. `sweep.status.exit_status` says how it went.

    A lost case becomes a row. An error is raised only if no case can run, and then a new run leaves nothing behind.
    """
    indices = parse_devices(request.devices)
    passed_through("ncu", request.profile.ncu_args)  # refused now, rather than after hours of timing
    passed_through("nsys", request.profile.nsys_args)
    with locked_run_folder(request.folder, request.name, request.resume) as folder:
        resumed = folder.manifest_path.exists()
        gpu_models = reopen(folder, request) if resumed else ()
        if resumed:
            on_event(RunStarted(str(folder.path)))
        elif request.resume:
            on_event(Remark(Note("new-run", f"{folder.path} holds no run to resume, so one is started.", level="info")))

        def begin(machine: Machine | None) -> None:
            if not folder.manifest_path.exists():
                folder.write_manifest(
                    new_manifest(
                        request.command,
                        machine=machine,
                        bench=request.bench,
                        profile=request.profile,
                        workloads=request.workloads,
                        cases=request.cases,
                    )
                )
                on_event(RunStarted(str(folder.path)))

        with _workspace(folder, resumed) as scratch:
            supervisor = Supervisor(request, folder, scratch, gpu_models, on_event, begin)
            if request.slurm:
                with Cluster(request.slurm, folder.path, scratch) as cluster:
                    begin(None)
                    run_on_slurm(supervisor, cluster)
            else:
                run_stages(supervisor, find_slots(supervisor, indices) if resumed or indices != [0] else [GpuSlot(0)])
            begin(None)
        return folder.read()


@contextmanager
def _workspace(folder: RunFolder, resumed: bool) -> Iterator[Path]:
    scratch = folder.path / ".dualmode-work"
    _sweep_up(folder, scratch)
    try:
        scratch.mkdir(exist_ok=True)
    except OSError as error:
        raise cannot_write(scratch, error) from error
    older_logs = _logs(folder)
    try:
        yield scratch
    except DualmodeError:
        if not resumed and not any(folder.path.glob("cases/*.json")) and not folder.read_profiles():
            for path in (folder.manifest_path, *_logs(folder) - older_logs):
                path.unlink(missing_ok=True)
        raise
    finally:
        _sweep_up(folder, scratch)


def _logs(folder: RunFolder) -> set[Path]:
    """By name, since -o may be a folder that has a user's own logs/."""
    return {path for kind in (*get_args(Stage), "slurm") for path in folder.path.glob(f"logs/{kind}-[0-9]*.log")}


def _sweep_up(folder: RunFolder, scratch: Path) -> None:
    """Removes what an interrupted writer leaves: none of it is a result."""
    profiles = [path for purpose, tool in TOOL_FOR.items() for path in folder.path.glob(f"profiles/{tool}-{purpose}-*")]
    unfinished = [path for path in profiles if not (path / "profile.json").exists()]
    for path in (scratch, *unfinished):
        shutil.rmtree(path, ignore_errors=True)
    for pattern in (".run.json.*.partial", "cases/.*.partial", "sanitizer/.*.partial"):
        for path in folder.path.glob(pattern):
            path.unlink(missing_ok=True)
    for name in ("logs", "cases", "profiles"):
        with suppress(OSError):
            (folder.path / name).rmdir()
