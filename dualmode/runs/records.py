"""The measured facts of a run. Every field is stored; whatever can be computed from them is not."""

import math
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dualmode.runs.code import CompiledCode
from dualmode.runs.settings import BenchSettings, ProfileSettings, Regime, Timer, Tool
from dualmode.runs.steps import Math, StepTrace

FORMAT_VERSION = 1
OUT_OF_RESOURCES = "out-of-resources"
"""The code of the note on a row that was skipped because its kernel does not fit the GPU."""
INTERRUPTED_CODE = "interrupted"
"""Of the note on a profile that Ctrl-C ended."""
MAX_RUNS = 1000
"""Of one program. Each takes seconds, and stores a trace."""

Value = bool | int | float | str
Status = Literal["ok", "wrong", "failed", "skipped"]
CacheState = Literal["cold", "partial", "warm"]
Purpose = Literal["counters", "trace", "cache"]
"""Why a profiler ran: ncu for counters, nsys for a trace, or one pass of ncu to prove the cache state."""


class Note(Struct, frozen=True):
    """A remark with a stable code, the measured evidence and the next step. A warning puts the number in doubt."""

    code: str
    evidence: str
    advice: str = ""
    level: Literal["info", "warning", "error"] = "warning"

    def __str__(self) -> str:
        return f"{self.code}: {self.evidence} {self.advice}".rstrip()


class Device(Struct, frozen=True, kw_only=True):
    name: str
    uuid: str
    compute_capability: tuple[int, int]
    sm_count: int
    l2_bytes: int
    memory_bytes: int
    max_sm_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    memory_bus_bits: int | None = None
    power_limit_w: float | None = None
    max_threads_per_sm: int | None = None
    shared_bytes_per_sm: int | None = None
    mig: bool = False


class Machine(Struct, frozen=True, kw_only=True):
    """Where a worker ran. `versions` has driver, cuda, python, cupy, cublas and whichever of torch and triton ran."""

    host: str
    device: Device
    versions: dict[str, str] = {}


class Axis(Struct, frozen=True, kw_only=True):
    """One dimension of a workload. An axis with `sets` is shorthand: its value goes to each of those axes."""

    name: str
    kind: Literal["bool", "int", "float", "str"]
    values: tuple[Value, ...]
    choices: tuple[Value, ...] = ()
    sets: tuple[str, ...] = ()


class WorkloadInfo(Struct, frozen=True, kw_only=True):
    """A workload as plain data. `target` loads it again: a built-in name, or `/absolute/file.py:name`."""

    name: str
    target: str
    summary: str = ""
    axes: tuple[Axis, ...] = ()
    source_hash: str = ""


class CaseSpec(Struct, frozen=True, kw_only=True):
    """One point of a sweep. `id` comes from `runs.names.case_id`; `params` has no shorthand axes."""

    id: str
    workload: str
    params: dict[str, Value]
    label: str | None = None


class Work(Struct, frozen=True, kw_only=True):
    """What one launch does, as the case declares it. `input_bytes` and `output_bytes` are the sizes of its arrays."""

    flops: float | None = None
    bytes: float | None = None
    math: Math | None = None
    input_bytes: int = 0
    output_bytes: int = 0

    def completed(self, inferred: "Work | None") -> "Work":
        if inferred is None:
            return self
        known = {name: value for name in ("flops", "bytes", "math") if (value := getattr(inferred, name))}
        return replace(self, **known)


class Check(Struct, frozen=True, kw_only=True):
    """`error` is the largest |result - reference| / (|reference| + the reference's root mean square).

    `tolerance` is the most that it may be. `rms_error` is the root mean square of result - reference, over the
    reference's. `yardstick` is the reference's own `rms_error` at the working precision, or one rounding's if larger.
    """

    verdict: Literal["passed", "failed", "unchecked"]
    error: float | None = None
    tolerance: float | None = None
    rms_error: float | None = None
    yardstick: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.rms_error / self.yardstick if self.rms_error is not None and self.yardstick else None


class Telemetry(Struct, frozen=True, kw_only=True):
    """NVML's readings during the timed loop: medians, but for the highest temperature. None is "not available"."""

    sm_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    power_w: float | None = None
    temperature_c: float | None = None
    throttle_reasons: tuple[str, ...] = ()
    other_processes: int | None = None


class Samples(Struct, frozen=True, kw_only=True):
    """One entry for each timed block of `launches_each` launches, in the order they ran.

    `time_us` is the block's time over its launches, `at_s` its start since the loop began, and `clock_mhz` the SM
    clock that the device measured across it.
    """

    launches_each: int
    time_us: tuple[float, ...]
    at_s: tuple[float, ...]
    clock_mhz: tuple[float | None, ...]

    @property
    def launches(self) -> int:
        return self.launches_each * len(self.time_us)

    @property
    def clocks(self) -> list[float]:
        """Those that could be measured."""
        return list(filter(None, self.clock_mhz))


class TracedKernel(Struct, frozen=True, kw_only=True):
    """One kernel on one grid, or a copy or memset. `launches` and `time_us` are its totals in one call."""

    name: str
    launches: float
    time_us: float
    grid: tuple[int, int, int] | None = None
    block: tuple[int, int, int] | None = None
    registers: int | None = None
    shared_bytes: int | None = None

    @property
    def has_brief_warps(self) -> bool:
        """CUPTI adds instructions to a kernel that it traces. They show from a thousand warps per microsecond."""
        threads = math.prod(self.grid or (0,)) * math.prod(self.block or (0,)) * self.launches
        return threads / 32 > 1000 * self.time_us


class Autotuned(Struct, frozen=True):
    """A configuration that `triton.autotune` launched a kernel with, such as `BLOCK=64 num_warps=4 num_stages=3`.

    `key` has the values and types of the arguments that it was chosen for.
    """

    kernel: str
    config: str
    key: str = ""


class Measurement(Struct, frozen=True, kw_only=True):
    """One variant in one regime: one row of report.csv. Only a row whose status is `ok` has samples.

    Among the `interleaved` measurements of a case and regime, sample i of each comes from the same round. Many
    variants first run a heat. Those that lose it keep its samples. The others have them in `heat`, and are timed again.
    `settling` is a sustained test's warm-up, with `at_s` below zero. `kernels` and `operations` say what one
    launch puts on the GPU, where a graph or the trace could tell. `traced` is from a replay of the timed block.
    `alone_time_us` is set only where launches overlap each other. With `evicted`, the L2 was emptied before each
    block. `inferred` is the work of its PyTorch operators, and `step` is what `explain` traced. `info` is the case's
    own extra columns. `code` is of the kernels that take most of the time, where it could be read.
    """

    variant: str
    regime: Regime
    status: Status
    timer: Timer | None = None
    cache: CacheState | None = None
    copies: int | None = None
    evicted: bool = False
    samples: Samples | None = None
    settling: Samples | None = None
    heat: Samples | None = None
    interleaved: bool = False
    warmup_launches: int | None = None
    host_launch_us: float | None = None
    eager_time_us: float | None = None
    alone_time_us: float | None = None
    traced: tuple[TracedKernel, ...] = ()
    code: tuple[CompiledCode, ...] = ()
    operations: int | None = None
    kernels: tuple[str, ...] = ()
    check: Check | None = None
    telemetry: Telemetry | None = None
    joules_per_launch: float | None = None
    inferred: Work | None = None
    step: StepTrace | None = None
    autotuned: tuple[Autotuned, ...] = ()
    info: dict[str, Value] = {}
    notes: tuple[Note, ...] = ()

    def samples_beside(self, other: "Measurement") -> Samples | None:
        """Those from the rounds in which both took part."""
        return self.heat if self.heat and not other.heat else self.samples


class CaseRecord(Struct, frozen=True, kw_only=True):
    """Benchmark mode's result for one case.

    A case that ended before its variants were known has one measurement, with the variant "" and the cause in a note.
    One that `dm.bench` timed has the `settings` of that call, which take the place of the run's.
    """

    spec: CaseSpec
    machine: Machine | None
    work: Work = Work()
    measurements: tuple[Measurement, ...]
    wall_s: float | None = None
    settings: BenchSettings | None = None

    @property
    def status(self) -> Status:
        """The worst of its rows'."""
        worst_first = ("failed", "wrong", "ok", "skipped")
        return min((row.status for row in self.measurements), key=worst_first.index, default="skipped")

    def rows_to_profile(self, purpose: Purpose) -> list[Measurement]:
        """Only what was timed, and was right, is profiled. The cache check is there to prove cold rows."""
        return [row for row in self.measurements if row.status == "ok" and (purpose != "cache" or row.cache == "cold")]


class ProfiledCase(Struct, frozen=True, kw_only=True):
    """A case under a profiler. `ranges` maps each variant that ran to the name of its NVTX range."""

    spec: CaseSpec
    status: Status
    work: Work = Work()
    cache: CacheState | None = None
    ranges: dict[str, str] = {}
    notes: tuple[Note, ...] = ()


class ProfileRecord(Struct, frozen=True, kw_only=True):
    """One profiler process. File names are relative to its folder; `cases` is empty for a user's own program."""

    tool: Tool
    purpose: Purpose
    status: Literal["ok", "failed", "unavailable"]
    tool_version: str | None = None
    command: tuple[str, ...] = ()
    settings: ProfileSettings = ProfileSettings()
    machine: Machine | None = None
    report: str | None = None
    exports: tuple[str, ...] = ()
    cases: tuple[ProfiledCase, ...] = ()
    notes: tuple[Note, ...] = ()
    wall_s: float | None = None

    @property
    def empty(self) -> bool:
        """A try that failed before it had any result."""
        return self.status != "ok" and not self.cases and not self.exports


class RepeatedProgram(Struct, frozen=True, kw_only=True):
    """A program that was to be traced `runs` times, with one profile for each run.

    Two folders have the same `pair` if one command ran their programs in turn. Their runs then match by number.
    """

    program: tuple[str, ...]
    runs: int
    pair: str | None = None


class Manifest(Struct, frozen=True, kw_only=True):
    """run.json. `machine` is the first worker's, and None where the command ran away from the GPUs."""

    format_version: int = FORMAT_VERSION
    dualmode_version: str
    created: str
    command: tuple[str, ...]
    git_commit: str | None = None
    machine: Machine | None = None
    workloads: tuple[WorkloadInfo, ...] = ()
    cases: tuple[CaseSpec, ...] = ()
    bench: BenchSettings = BenchSettings()
    profile: ProfileSettings = ProfileSettings()
    repeats: RepeatedProgram | None = None

    @property
    def program(self) -> tuple[str, ...]:
        """The words after `--` in its command, or those of the baseline that it stands for."""
        if self.repeats:
            return self.repeats.program
        return self.command[self.command.index("--") + 1 :] if "--" in self.command else ()
