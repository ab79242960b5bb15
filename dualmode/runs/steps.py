"""A traced step: what ran on the GPU and when, and the operator, module and line behind each piece of it.

`explain` stores one for each row. A trace of torch.profiler or nsys is read into the same form, with what it lacks left
empty. Records refer to each other by position, and times are in microseconds.
"""

import re
from typing import Literal

from msgspec import Struct

Math = Literal["fp64", "fp64-tensor", "fp32", "tf32", "fp16", "fp16-acc16", "bf16", "fp8", "int8"]
"""The arithmetic that sets a case's peak. fp64 and fp32 use the plain pipes; the others use tensor cores."""
MATH_OF_DTYPE: dict[str, Math] = {
    "fp64": "fp64",
    "fp32": "fp32",
    "fp16": "fp16",
    "bf16": "bf16",
    "fp8": "fp8",
    "int8": "int8",
}
Part = Literal["forward", "backward", "optimizer"]
Movement = Literal["copy", "cast", "layout", "transfer"]
"""What an operation does in place of computing. A transfer is between the host and the GPU."""
VisitKey = tuple[str | None, str | None, int]
"""An operator, a location and a `visit`: what finds a call again in another run of its step."""

GRAPH = "CUDA graph"
"""The operator of a kernel that a graph launched."""
LONG_GAP_US = 50.0
"""A shorter idle gap is the ordinary cost of a launch from Python, and has no other cause worth finding."""

_WAITING = re.compile(r"cu(da)?((Stream|Device|Event|Ctx|Thread)Synchronize|(Mem)?Free|Memcpy(2D|DtoH|FromSymbol)?)")


def waits_for_gpu(api_call: str) -> bool:
    return bool(_WAITING.fullmatch(api_call))


class Site(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where work comes from. A location is `file.py:line`, and `code` is the text of `location`.

    A recorded trace has no text, so its `code` is the operator that was called, if that is another than `op`.

    `location` is the innermost line outside PyTorch, and `user_location` the innermost outside all installed packages.
    `module` is the outermost module's class, and then the names that lead from it. `ranges` are NVTX ranges or
    `record_function` labels, outermost first.
    """

    op: str | None = None
    shapes: str | None = None
    module: tuple[str, ...] = ()
    location: str | None = None
    user_location: str | None = None
    forward_location: str | None = None
    code: str | None = None
    part: Part | None = None
    ranges: tuple[str, ...] = ()

    @property
    def operator(self) -> str | None:
        """`op`, unless that only says that a graph replayed the kernel."""
        return None if self.op == GRAPH else self.op


class OperatorCall(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One call of an operator, or one launch outside any, with the least work that its arguments ask for.

    `visit` counts the earlier calls with its operator, shapes and location. `sources` are the calls whose results it
    reads, and None where that is not known. `written_bytes` is the part of `bytes` that it writes.
    """

    site: int
    visit: int = 0
    flops: float | None = None
    bytes: float | None = None
    written_bytes: float | None = None
    math: Math | None = None
    movement: Movement | None = None
    sources: tuple[int, ...] | None = None


class KernelConfig(Struct, frozen=True, omit_defaults=True):
    """A kernel as it was launched. A copy or memset is `on_memory`, and has only a name."""

    name: str
    grid: tuple[int, int, int] | None = None
    block: tuple[int, int, int] | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    on_memory: bool = False


class GpuOperation(Struct, frozen=True, array_like=True, gc=False):
    """`time_us` is its duration, or the median of those in several traced steps.

    `launched_us` is when the host began to launch it. `held_by` is the site of host work that took long before that.
    """

    kernel: int
    call: int
    start_us: float
    end_us: float
    time_us: float
    launched_us: float | None = None
    stream: int = 0
    device: int = 0
    held_by: int | None = None


class HostWait(Struct, frozen=True, array_like=True, gc=False):
    """A call of CUDA's that waits for the GPU."""

    name: str
    site: int
    start_us: float
    end_us: float


class StepTrace(Struct, frozen=True, kw_only=True):
    """`operations` are in the order of their launches, or else of their starts.

    A step in a loop has `began_us`, which is when the GPU had finished the step before it.
    """

    sites: tuple[Site, ...]
    calls: tuple[OperatorCall, ...]
    kernels: tuple[KernelConfig, ...]
    operations: tuple[GpuOperation, ...]
    waits: tuple[HostWait, ...] = ()
    began_us: float | None = None

    def site_of(self, operation: GpuOperation) -> Site:
        return self.sites[self.calls[operation.call].site]

    def kernel_at(self, operation: int) -> KernelConfig:
        return self.kernels[self.operations[operation].kernel]

    def visit_key(self, operation: int) -> VisitKey:
        call = self.calls[self.operations[operation].call]
        return self.sites[call.site].operator, self.sites[call.site].location, call.visit

    @property
    def sound(self) -> bool:
        """Whether every position refers to a record."""
        sites = [call.site for call in self.calls] + [wait.site for wait in self.waits]
        sites += [each.held_by for each in self.operations if each.held_by is not None]
        calls = [each.call for each in self.operations] + [at for call in self.calls for at in call.sources or ()]
        uses = ((sites, self.sites), (calls, self.calls), ([each.kernel for each in self.operations], self.kernels))
        return all(0 <= position < len(records) for positions, records in uses for position in positions)
