"""A gate: a kernel that holds the stream while launches queue behind it, so that none waits for Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

_OPENED, _EXPIRED = 0, 1


class Gate:
    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._memory = cupy.cuda.alloc_pinned_memory(16)
        self._flags = np.frombuffer(self._memory, np.uint64, 2)
        self._flags[:] = 0
        self._ticket = 0

    @contextmanager
    def closed(self, timeout_s: float) -> Iterator[None]:
        """Opens on leaving, and by itself after `timeout_s`: whatever waits for the GPU meanwhile cannot hang."""
        self._ticket += 1
        self._kernel((1,), (1,), (np.uint64(self._memory.ptr), np.uint64(self._ticket), np.uint64(timeout_s * 1e9)))
        try:
            yield
        finally:
            self._flags[_OPENED] = self._ticket

    @property
    def expired(self) -> bool:
        return bool(self._flags[_EXPIRED] == self._ticket)
