"""Borrowing CUPTI, which serves one client at a time, for a few milliseconds."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_size_t, c_uint32, c_void_p
from functools import cache

from dualmode.gpu.protocol import Activity, TraceUnavailableError
from dualmode.gpu.tracing.records import KINDS, read_record

_BUFFER_BYTES = 2 << 20  # about 9,000 records, so that CUPTI's own thread seldom has to call into Python
_FORCED = 1
_TAKEN = 39  # CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
_TAKEN_ADVICE = "Time it outside the profiler or debugger."


class _Client:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._lent: dict[int, ctypes.Array[ctypes.c_char]] = {}
        self._spare: list[ctypes.Array[ctypes.c_char]] = []
        self._found: list[Activity] = []
        # CUPTI keeps these two addresses for the life of the process.
        self._callbacks = (
            ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))(self._lend),
            ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(self._take_back),
        )

    @contextmanager
    def recording(self) -> Iterator[list[Activity]]:
        """The callbacks are registered each time, since torch.profiler puts its own in their place."""
        self._found = []
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        with ExitStack() as stack:
            stack.callback(self._library.cuptiActivityFlushAll, _FORCED)
            for kind in KINDS:
                self._call("cuptiActivityEnable", kind)
                stack.callback(self._library.cuptiActivityDisable, kind)
            yield self._found

    def _call(self, function: str, *args: object) -> None:
        if (status := getattr(self._library, function)(*args)) == _TAKEN:
            raise TraceUnavailableError("another tool, such as nsys or ncu, is using CUPTI", _TAKEN_ADVICE)
        if status:
            name = ctypes.c_char_p()
            self._library.cuptiGetResultString(status, byref(name))
            cause = f"{function} failed with {(name.value or b'an unknown error').decode()}"
            raise TraceUnavailableError(cause, "Check that CUPTI's version supports this GPU and driver.")

    def _lend(self, address: "ctypes._Pointer[c_void_p]", size: "ctypes._Pointer[c_size_t]", most: object) -> None:
        buffer = self._spare.pop() if self._spare else ctypes.create_string_buffer(_BUFFER_BYTES)
        self._lent[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most[0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0  # type: ignore[index]

    def _take_back(self, context: int, stream: int, address: int, size: int, used: int) -> None:
        record = c_void_p()
        arguments = (c_void_p(address), c_size_t(used), byref(record))
        while not self._library.cuptiActivityGetNextRecord(*arguments):
            if activity := read_record(record.value or 0):
                self._found.append(activity)
        if address in self._lent:
            self._spare.append(self._lent.pop(address))


@cache
def _client() -> _Client | str:
    """Or why there is none. A libcupti that PyTorch has loaded is the one that is found."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    try:
        return _Client(ctypes.CDLL(load_nvidia_dynamic_lib("cupti").abs_path))
    except (RuntimeError, OSError, ValueError) as error:
        return f"libcupti cannot be loaded ({str(error).strip().partition(chr(10))[0][:120]})"


@contextmanager
def recording() -> Iterator[list[Activity]]:
    """The list is filled on leaving, with the work that had ended by then. Raises TraceUnavailableError."""
    if getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False):
        raise TraceUnavailableError("torch.profiler is using CUPTI", _TAKEN_ADVICE)
    if isinstance(client := _client(), str):
        advice = "Install nvidia-cuda-cupti (nvidia-cuda-cupti-cu12 for CUDA 12), and cuda-pathfinder 1.4.1 or newer."
        raise TraceUnavailableError(client, advice)
    with client.recording() as found:
        yield found
