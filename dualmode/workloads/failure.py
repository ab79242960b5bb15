"""An exception from the user's code, as a message that shows the user's lines."""

import re
import sysconfig
import traceback
from pathlib import Path

from dualmode.errors import DualmodeError, MeasurementError, Skip
from dualmode.gpu.protocol import Gpu
from dualmode.runs.records import Note, Status

_PACKAGE = str(Path(__file__).parents[1])
_LIBRARIES = tuple({_PACKAGE + "/", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))})
_FRAMES_SHOWN = 4
_OUT_OF_MEMORY = re.compile(r"(?i)(cuda|:) out of memory")


def describe_failure(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return "".join(traceback.format_exception_only(error)).strip()
    cause = str(error) if isinstance(error, DualmodeError) else f"{type(error).__name__}: {error}".rstrip(": ")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    lines = [f"  {frame.filename}:{frame.lineno}: {frame.line or frame.name}" for frame in frames[-_FRAMES_SHOWN:]]
    return "\n".join([cause.strip(), *lines])


def is_out_of_memory(error: BaseException) -> bool:
    """A failed allocation leaves no mark on the GPU, and most libraries have no type of their own for it."""
    from_library = isinstance(error, RuntimeError | MeasurementError) and _OUT_OF_MEMORY.search(str(error))
    return isinstance(error, MemoryError) or bool(from_library)


def failure_note(error: BaseException, gpu: Gpu) -> tuple[Status, Note]:
    """The status and the note of a row that `error` ended. Only the GPU knows whether a kernel faulted."""
    if fault := gpu.fault():
        advice = "`dualmode bench --sanitize` runs it under compute-sanitizer, which names the line."
        return "failed", Note("gpu-fault", f"The GPU reports {fault}.\n{describe_failure(error)}", advice, "error")
    if isinstance(error, Skip):
        return "skipped", Note("skipped", str(error), level="info")
    if is_out_of_memory(error):
        advice = "A case needs room for its arrays and one copy of them. Use a smaller size, or a free GPU."
        return "failed", Note("out-of-memory", describe_failure(error), advice, "error")
    return "failed", Note("exception", describe_failure(error), level="error")


def is_users_file(filename: str) -> bool:
    """Compiled extensions report relative paths such as cupy/_core/core.pyx."""
    foreign = filename.startswith((*_LIBRARIES, "<frozen")) or re.search("/(site|dist)-packages/", filename)
    return not foreign and not filename.endswith((".pyx", ".pxd", ".pxi"))


def raise_if_lasting(gpu: Gpu, error: Exception) -> None:
    """For a try that may fail: a fault or a lack of memory says nothing about what was tried."""
    if gpu.fault() or is_out_of_memory(error):
        raise error
