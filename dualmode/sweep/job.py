"""What a worker is told to do, and what it says in its journal."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from dualmode.errors import DualmodeError, MachineError, UsageError
from dualmode.runs.records import Autotuned, CaseSpec, Device, Machine, Note, ProfiledCase, Status, WorkloadInfo
from dualmode.runs.sanitized import SanitizedCall, SanitizerCheck
from dualmode.runs.settings import BenchSettings
from dualmode.runs.steps import VisitKey
from dualmode.sweep.events import Remark
from dualmode.sweep.request import Stage

Phase = Literal["starting", "importing", "waiting", "loading", "preparing", "resting", "leaving"]


class Task(Struct, frozen=True, kw_only=True):
    """One case in one stage.

    `variants`, `copies`, `evicted` and `autotuned` come from the timed case, if any. `barred` has the variants that
    ended an earlier worker, each with the note for its row. `retried` says that the case has had its second chance.
    `calls` are the only ones to profile, for each variant.
    """

    spec: CaseSpec
    variants: tuple[str, ...] | None = None
    copies: int | None = None
    evicted: bool = False
    autotuned: dict[str, tuple[Autotuned, ...]] = {}
    barred: dict[str, Note] = {}
    retried: bool = False
    calls: dict[str, tuple[VisitKey, ...]] | None = None


class UnderSanitizer(Struct, frozen=True):
    """The check that compute-sanitizer makes of a worker, and the file that gets its reports."""

    check: SanitizerCheck
    log: str


class Briefing(Struct, frozen=True, kw_only=True):
    """All that a worker knows when it starts. Until an order comes, it imports what the timing workers import."""

    device: int
    orders: str
    journal: str
    log: str
    python_path: tuple[str, ...]
    watched_since: float | None = None


class Describe(Struct, frozen=True, tag=True):
    """The worker takes its GPU, imports the file, and says what workloads it has; with a `name`, that one."""

    file: str
    name: str


class Job(Struct, frozen=True, kw_only=True, tag=True):
    """A worker's last order. With no tasks, it only describes its GPU. It must be among `gpu_models`, if any."""

    stage: Stage
    gpu_models: tuple[str, ...]
    workloads: tuple[WorkloadInfo, ...]
    settings: BenchSettings
    tasks: tuple[Task, ...]
    prepare: bool
    only_case: bool
    folder: str
    sanitizer: UnderSanitizer | None = None


Order = Describe | Job


def require_model(device: Device, gpu_models: tuple[str, ...], folder: str) -> None:
    if gpu_models and device.name not in gpu_models:
        raise UsageError(
            f"Cannot resume {folder}: the GPU model changed from {', '.join(gpu_models)} to "
            f"{device.name}. Resume on the same model, or start a new run in another folder."
        )


class ForkRequest(Struct, frozen=True):
    """Asks the fork server for a worker. It ends on a byte in `pipe`, and its exit status is written to `status`."""

    briefing: str
    pipe: str
    status: str


def fork_request_file(shared: Path) -> Path:
    return shared / "fork"


class Started(Struct, frozen=True, tag=True):
    pid: int


class Opened(Struct, frozen=True, tag=True):
    machine: Machine
    device_count: int


class Described(Struct, frozen=True, tag=True):
    """`error` is why the file cannot be used, and `machine_lacks` puts that down to the machine."""

    workloads: tuple[WorkloadInfo, ...]
    error: str | None = None
    machine_lacks: bool = False


class Outdated(Struct, frozen=True, tag=True):
    """A forked worker has left before its first launch, since a new process would have imported something else."""

    reason: str


class Entered(Struct, frozen=True, tag=True):
    phase: Phase


class Began(Struct, frozen=True, tag=True):
    """The case's own output starts at `log_offset`."""

    case: str
    log_offset: int


class Built(Struct, frozen=True, tag=True):
    variants: tuple[str, ...]


class Trying(Struct, frozen=True, tag=True):
    """`variant` alone is at work, until an entry with None."""

    variant: str | None


class Called(Struct, frozen=True, tag=True):
    """Under the sanitizer, in place of Ended. What the tool says of later calls starts at `sanitizer_offset`."""

    case: str
    call: SanitizedCall
    sanitizer_offset: int


class Faulted(Struct, frozen=True, tag=True):
    """The variant being tried spoilt the context. The case has no result yet."""

    note: Note


class Ended(Struct, frozen=True, tag=True):
    """A timed case's record is in the run folder by now. A profiled case's is here, until its profiler has finished."""

    case: str
    status: Status
    profiled: ProfiledCase | None = None


class Done(Struct, frozen=True, tag=True):
    """Every task has ended, and the context is sound."""


class Refused(Struct, frozen=True, tag=True):
    """An error that ends the command, not just a case."""

    message: str
    exit_status: int

    def error(self) -> DualmodeError:
        kinds = {kind.exit_status: kind for kind in (DualmodeError, UsageError, MachineError)}
        return kinds[self.exit_status](self.message)


JournalEntry = (
    Started | Opened | Described | Outdated | Entered | Began | Built | Trying | Called | Faulted | Ended | Done
) | (Refused | Remark)
