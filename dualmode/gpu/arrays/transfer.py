"""CuPy's objects between processes.

CuPy's own pickling makes an array contiguous, which changes what a kernel does with it, and sends an elementwise
kernel with handles to its loaded code, which crash another process.
"""

import sys
from typing import Any

import numpy as np

from dualmode.gpu.protocol import ALIGNMENT, Array


def reduce_cupy(value: Any) -> tuple[Any, ...] | None:
    """For a pickler's `reducer_override`; None where the usual way is right."""
    cupy = sys.modules.get("cupy")
    if cupy is None:
        return None
    handles = (cupy.cuda.Function, cupy.cuda.Module, cupy.cuda.Stream, cupy.cuda.Event)
    if isinstance(value, handles):
        raise TypeError(f"a cupy.cuda.{type(value).__name__} belongs to this process")
    if isinstance(value, cupy.ufunc | cupy.ElementwiseKernel):
        make, arguments, state = value.__reduce__()
        loaded = getattr(value, "_kernel_memo" if isinstance(value, cupy.ufunc) else "_elementwise_kernel_memo")
        return make, arguments, tuple({} if part is loaded else part for part in state)
    return _reduce_array(cupy, value) if isinstance(value, cupy.ndarray) and value.size else None


def _reduce_array(cupy: Any, value: Array) -> tuple[Any, ...]:
    from dualmode.gpu.arrays.libraries import LIBRARIES

    start, end = LIBRARIES["cupy"].layout(value).span
    host = np.empty(end - start, np.uint8)
    with value.device:
        cupy.cuda.runtime.deviceSynchronize()
        cupy.cuda.runtime.memcpy(host.ctypes.data, start, host.size, cupy.cuda.runtime.memcpyDefault)
    return _upload, (host, start % ALIGNMENT, value.data.ptr - start, value.shape, value.dtype, value.strides)


def _upload(host: Any, skew: int, offset: int, shape: tuple[int, ...], dtype: Any, strides: tuple[int, ...]) -> Array:
    import cupy

    memory = cupy.empty(skew + host.size, np.uint8)
    memory[skew:].set(host)
    return cupy.ndarray(shape, dtype, memory.data + skew + offset, strides)
