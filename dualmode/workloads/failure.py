"""An exception from the user's code, as a message that shows the user's lines."""

import linecache
import re
import sysconfig
import traceback
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dualmode.errors import DualmodeError, MeasurementError, Skip
from dualmode.gpu.protocol import Gpu
from dualmode.runs.records import OUT_OF_RESOURCES, Note, Status
from dualmode.text.escaping import short_lines, shortened
from dualmode.text.paths import INSTALLED

_PACKAGE = str(Path(__file__).parents[1])
_LIBRARIES = tuple({_PACKAGE + "/", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))})
_FRAMES_SHOWN = 4
_LINES_SHOWN = 4
_LINE_LENGTH = 200
_CAUSE_LENGTH = 20_000
_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)
_DUMP = re.compile(
    r'^(Fatal Python error: |(Current thread|Thread) 0x|Extension modules:|  File ".+", line \d+ in |  <)'
)
_OUT_OF_MEMORY = re.compile(r"(?i)(cuda|:) out of memory")


def describe_failure(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        lines = "".join(traceback.format_exception_only(error)).strip().split("\n")
        return "\n".join(shortened(line, _LINE_LENGTH) if line.startswith("    ") else line for line in lines)
    cause = str(error) if isinstance(error, DualmodeError) else f"{type(error).__name__}: {error}".rstrip(": ")
    cause = short_lines(shortened(_parser_complaint(error) or cause, _CAUSE_LENGTH))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    lines = [_place(frame.filename, frame.lineno, frame.line or frame.name) for frame in frames[-_FRAMES_SHOWN:]]
    # JSON cannot hold the surrogates that stand for a file name's undecodable bytes.
    return "\n".join([cause.strip(), *lines]).encode(errors="backslashreplace").decode()


def _parser_complaint(error: BaseException) -> str | None:
    """argparse prints its reason, and raises only an exit status."""
    for frame, _ in traceback.walk_tb(error.__traceback__) if isinstance(error, SystemExit) else ():
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("argparse", "error"):
            return f"argparse says: {frame.f_locals.get('message')}"
    return None


def last_words(log: str, folders: Collection[Path]) -> str:
    """Lines to follow a message about a process that died or was stopped: where it was, and what it last printed.

    The place comes from faulthandler's dump. It is the innermost in one of `folders`, in the user's code, or at all.
    """
    frames = _FRAME.findall(log.rpartition("most recent call first):")[2])  # the main thread comes last
    frames.sort(key=lambda frame: (Path(frame[0]).parent not in folders, not is_users_file(frame[0])))
    places = [_place(file, line, linecache.getline(file, int(line)).strip() or name) for file, line, name in frames[:1]]
    printed = [line for line in log.splitlines() if line.strip() and not _DUMP.match(line)][-_LINES_SHOWN:]
    output = ["Its last output:", *(f"  {shortened(line, _LINE_LENGTH)}" for line in printed)] if printed else []
    return "".join(f"\n{line}" for line in (*places, *output))


def _place(file: str, line: int | None, code: str) -> str:
    return f"  {file}:{line}: {shortened(code, _LINE_LENGTH)}"


def is_out_of_memory(error: BaseException) -> bool:
    """A failed allocation leaves no mark on the GPU, and most libraries have no type of their own for it."""
    from_library = isinstance(error, RuntimeError | MeasurementError) and _OUT_OF_MEMORY.search(str(error))
    return isinstance(error, MemoryError) or bool(from_library)


def failure_note(error: BaseException, gpu: Gpu) -> tuple[Status, Note]:
    """The status and the note of a row that `error` ended. Only the GPU knows whether a kernel faulted."""
    if fault := gpu.fault():
        advice = "Run `dualmode bench --sanitize` to find the faulting line with compute-sanitizer."
        return "failed", Note("gpu-fault", f"The GPU reports {fault}.\n{describe_failure(error)}", advice, "error")
    if isinstance(error, Skip):
        return "skipped", Note("skipped", str(error), level="info")
    if (type(error).__module__.partition(".")[0], type(error).__name__) == ("triton", "OutOfResources"):
        return "skipped", Note(OUT_OF_RESOURCES, *_lacking(error), "info")
    if is_out_of_memory(error):
        advice = (
            "A case needs memory for its arrays and for one copy of them. Use a smaller size, or a GPU with more free "
            "memory."
        )
        return "failed", Note("out-of-memory", describe_failure(error), advice, "error")
    return "failed", Note("exception", describe_failure(error), level="error")


def _lacking(error: Any) -> tuple[str, str]:
    """The evidence and the advice, for a Triton configuration that does not fit."""
    if error.name == "threads":
        return (
            f"Triton's kernel needs {error.required:,} threads per block, and {error.limit:,} fit.",
            "Lower num_warps.",
        )
    unit = "bytes of " * (error.name == "shared memory")
    evidence = f"Triton's kernel needs {error.required:,} {unit}{error.name}, and this GPU allows {error.limit:,}."
    return evidence, "Use smaller blocks, or a lower num_stages."


def is_users_file(filename: str) -> bool:
    """Compiled extensions report relative paths such as cupy/_core/core.pyx."""
    foreign = filename.startswith((*_LIBRARIES, "<frozen")) or INSTALLED.search(filename)
    return not foreign and not filename.endswith((".pyx", ".pxd", ".pxi"))


def raise_if_lasting(gpu: Gpu, error: Exception) -> None:
    """For a try that may fail: a fault or a lack of memory says nothing about what was tried."""
    if gpu.fault() or is_out_of_memory(error):
        raise error
