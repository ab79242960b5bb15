"""What a worker is told to do."""

from pathlib import Path

from msgspec import Struct

from dualmode.errors import UsageError
from dualmode.runs.records import Autotuned, CaseSpec, Device, Note, WorkloadInfo
from dualmode.runs.sanitized import SanitizerCheck
from dualmode.runs.settings import BenchSettings
from dualmode.runs.steps import VisitKey
from dualmode.sweep.request import Stage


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
