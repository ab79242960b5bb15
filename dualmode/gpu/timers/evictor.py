"""Emptying the L2 cache."""

from functools import cached_property
from typing import Any

import cupy
import numpy as np

from dualmode.runs.records import Device

_L2_SIZES = 2
_THREADS = 512
_BLOCKS_PER_SM = 4


class Evictor:
    """Its buffer is made at first use, and kept for the life of the process."""

    def __init__(self, kernel: Any, device: Device) -> None:
        self._kernel, self._device = kernel, device

    def evict(self) -> None:
        arguments = (np.uint64(self._buffer.ptr), np.uint64(self._buffer.size // 16), np.uint32(0))
        self._kernel((_BLOCKS_PER_SM * self._device.sm_count,), (_THREADS,), arguments)

    @cached_property
    def _buffer(self) -> Any:
        return cupy.cuda.Memory(_L2_SIZES * self._device.l2_bytes)
