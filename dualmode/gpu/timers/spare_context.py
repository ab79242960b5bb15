"""A second CUDA context, kept only to make the GPU switch contexts.

After some launches on the default stream, an H200 (driver 580) takes about 0.35 µs longer over every kernel of the
context, in graphs old and new: 25% of a 1.4 µs kernel. It lasts until the GPU next switches to another context, and no
other call ends it. So a time would depend on what the process had run before.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

from dualmode.gpu.driver import CudaError, call, cu

_WORDS = 1 << 18  # small fills may be left to a copy engine, which needs no switch


class SpareContext:
    def __init__(self, index: int) -> None:
        self._index = index

    def visit(self) -> None:
        """Does nothing where a process may not have two contexts, or memory is short."""
        if self._made is None:
            return
        context, buffer = self._made
        call(cu.cuCtxSynchronize)
        call(cu.cuCtxPushCurrent, context)
        try:
            call(cu.cuMemsetD32, buffer, 0, _WORDS)
            call(cu.cuCtxSynchronize)
        finally:
            cu.cuCtxPopCurrent()

    @cached_property
    def _made(self) -> tuple[Any, Any] | None:
        with suppress(CudaError):
            no_parameters = [None] if cu.CUDA_VERSION >= 13000 else []
            context = call(cu.cuCtxCreate, *no_parameters, 0, call(cu.cuDeviceGet, self._index))
            try:
                cu.cuCtxSetLimit(cu.CUlimit.CU_LIMIT_STACK_SIZE, 0)  # threads' stacks are most of a context's memory
                return context, call(cu.cuMemAlloc, 4 * _WORDS)
            finally:
                cu.cuCtxPopCurrent()
        return None
