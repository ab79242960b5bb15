"""An exception from the user's code, as a message that shows the user's lines."""

import sysconfig
import traceback
from pathlib import Path

from dualmode.errors import DualmodeError, Skip
from dualmode.runs.records import Note, Status

_PACKAGE = str(Path(__file__).parents[1])
_LIBRARIES = tuple({_PACKAGE + "/", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))})
_FRAMES_SHOWN = 4


def describe_failure(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return "".join(traceback.format_exception_only(error)).strip()
    cause = str(error) if isinstance(error, DualmodeError) else f"{type(error).__name__}: {error}".rstrip(": ")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_the_users(frame.filename)]
    lines = [f"  {frame.filename}:{frame.lineno}: {frame.line or frame.name}" for frame in frames[-_FRAMES_SHOWN:]]
    return "\n".join([cause.strip(), *lines])


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "out of memory" in str(error).lower()


def failure_note(error: BaseException) -> tuple[Status, Note]:
    """The status and the note of a row that `error` ended."""
    if isinstance(error, Skip):
        return "skipped", Note("skipped", str(error), level="info")
    if is_out_of_memory(error):
        advice = "A case needs room for its arrays and one copy of them. Use a smaller size, or a free GPU."
        return "failed", Note("out-of-memory", describe_failure(error), advice, "error")
    if "illegal" in str(error).lower() or "misaligned address" in str(error).lower():
        advice = "Run the kernel under compute-sanitizer to find the line."
        return "failed", Note("gpu-fault", describe_failure(error), advice, "error")
    return "failed", Note("exception", describe_failure(error), level="error")


def _is_the_users(filename: str) -> bool:
    """Compiled extensions report relative paths such as cupy/_core/core.pyx."""
    foreign = filename.startswith((*_LIBRARIES, "<frozen")) or "/site-packages/" in filename
    return not foreign and not filename.endswith((".pyx", ".pxd", ".pxi"))
