"""What a worker is told to do, and what it says in its journal."""

from typing import Literal

from msgspec import Struct

from dualmode.errors import DualmodeError, MachineError, UsageError
from dualmode.runs.records import CaseSpec, Machine, Note, ProfiledCase, Status, WorkloadInfo
from dualmode.runs.sanitized import SanitizedCall, SanitizerCheck
from dualmode.runs.settings import BenchSettings
from dualmode.sweep.events import Remark
from dualmode.sweep.request import Stage

Phase = Literal["starting", "waiting", "loading", "preparing", "resting", "leaving"]


class Task(Struct, frozen=True, kw_only=True):
    """One case in one stage.

    `variants`, `copies` and `evicted` come from the timed case, where there is one. `barred` has the variants that
    ended an earlier worker, each with the note for its row. `retried` says that the case has had its second chance.
    """

    spec: CaseSpec
    variants: tuple[str, ...] | None = None
    copies: int | None = None
    evicted: bool = False
    barred: dict[str, Note] = {}
    retried: bool = False


class UnderSanitizer(Struct, frozen=True):
    """The check that compute-sanitizer makes of a worker, and the file that gets its reports."""

    check: SanitizerCheck
    log: str


class Job(Struct, frozen=True, kw_only=True):
    """With no tasks, a worker only describes its GPU. It refuses a GPU that is not among `gpu_models`, if any."""

    stage: Stage
    device: int
    gpu_models: tuple[str, ...]
    workloads: tuple[WorkloadInfo, ...]
    settings: BenchSettings
    tasks: tuple[Task, ...]
    prepare: bool
    folder: str
    journal: str
    log: str
    python_path: tuple[str, ...]
    sanitizer: UnderSanitizer | None = None


class Started(Struct, frozen=True, tag=True):
    pid: int


class Opened(Struct, frozen=True, tag=True):
    machine: Machine
    device_count: int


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


JournalEntry = Started | Opened | Entered | Began | Built | Trying | Called | Faulted | Ended | Done | Refused | Remark
