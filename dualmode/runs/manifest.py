"""Making the manifest of a new run."""

import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from dualmode.runs.records import CaseSpec, Machine, Manifest, WorkloadInfo
from dualmode.runs.settings import BenchSettings, ProfileSettings
from dualmode.runs.writing import storable_command
from dualmode.version import __version__


def new_manifest(
    command: Sequence[str],
    *,
    machine: Machine | None = None,
    workloads: Sequence[WorkloadInfo] = (),
    cases: Sequence[CaseSpec] = (),
    bench: BenchSettings | None = None,
    profile: ProfileSettings | None = None,
    ask_git: bool = True,
) -> Manifest:
    """The git commit is that of the first workload's file, or else of the current folder."""
    files = [Path(info.target.rpartition(":")[0]) for info in workloads if info.target.startswith("/")]
    return Manifest(
        dualmode_version=__version__,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        command=storable_command(command),
        git_commit=(files and _git_commit(files[0].parent)) or _git_commit(Path()) if ask_git else None,
        machine=machine,
        workloads=tuple(workloads),
        cases=tuple(cases),
        bench=bench or BenchSettings(),
        profile=profile or ProfileSettings(),
    )


def _git_commit(folder: Path) -> str | None:
    """The full hash, with "-dirty" after it if tracked files have changed."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        output = subprocess.run(command, cwd=folder, capture_output=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    lines = output.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ")
    if commit == "(initial)":
        return None
    return commit if all(line.startswith("#") for line in lines) else f"{commit}-dirty"
