"""What a worker says in its journal."""

from typing import Literal

from msgspec import Struct

from dualmode.errors import DualmodeError, MachineError, UsageError
from dualmode.runs.records import Machine, Note, ProfiledCase, Status, WorkloadInfo
from dualmode.runs.sanitized import SanitizedCall
from dualmode.sweep.events import Remark

Phase = Literal["starting", "importing", "waiting", "loading", "preparing", "resting", "leaving"]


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
