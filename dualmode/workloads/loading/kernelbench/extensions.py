"""The surroundings in which a file compiles its C++ and CUDA with `load_inline`."""

import fcntl
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch

from dualmode.errors import UsageError
from dualmode.workloads.failure import describe_failure

_FOLDER_VARIABLE = "TORCH_EXTENSIONS_DIR"
_BUILD_FAILED = "Error building extension"
_COMPILER_ERROR = re.compile(r"^.*(?:\berror ?:|\bfatal +:|undefined reference|ld: cannot|not found$).*", re.MULTILINE)
_ERRORS_SHOWN = 5


@contextmanager
def compiling(file: Path) -> Iterator[None]:
    """A failed build raises a UsageError with the compiler's errors, which `verbose=True` would only print."""
    if not shutil.which("ninja"):  # pip puts it beside Python, in an environment that may not be activated
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    with _own_build_folder(file), _copy_of_stdout() as printed:
        try:
            yield
        except RuntimeError as error:
            if not str(error).startswith(_BUILD_FAILED):
                raise
            output = f"{printed.read_text(errors='replace')}\n{error}"
            if not (errors := list(dict.fromkeys(_COMPILER_ERROR.findall(output)))[:_ERRORS_SHOWN]):
                raise
            lines = [str(error).partition(":")[0], *(line.strip()[:400] for line in errors)]
            short = UsageError("\n  ".join(lines)).with_traceback(error.__traceback__)
            raise UsageError(describe_failure(short)) from None


@contextmanager
def _own_build_folder(file: Path) -> Iterator[None]:
    """PyTorch builds in a folder with the extension's name, and generated solutions often choose the same name.

    A build that was killed leaves a lock file, for which PyTorch would wait for ever. While this process holds the
    folder's own lock, which ends with its process, any such file is stale.
    """
    key = hashlib.sha256(os.fsencode(f"{file} {torch.__version__} {sys.version}")).hexdigest()[:16]
    with ExitStack() as stack:
        with suppress(OSError, RuntimeError):  # with no cache folder, PyTorch chooses
            if _FOLDER_VARIABLE not in os.environ and b"cpp_extension" in file.read_bytes():
                folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dualmode/extensions", key)
                folder.mkdir(parents=True, exist_ok=True)
                fcntl.flock(stack.enter_context((folder / "dualmode.lock").open("w")), fcntl.LOCK_EX)
                for stale in folder.glob("*/lock"):
                    stale.unlink()
                os.environ[_FOLDER_VARIABLE] = str(folder)
                stack.callback(os.environ.pop, _FOLDER_VARIABLE, None)
        yield


@contextmanager
def _copy_of_stdout() -> Iterator[Path]:
    """What this process and its children print goes to the file, and afterwards to where it belongs."""
    with tempfile.NamedTemporaryFile() as copy, os.fdopen(os.dup(1), "wb") as original:
        sys.stdout.flush()
        os.dup2(copy.fileno(), 1)
        try:
            yield Path(copy.name)
        finally:
            sys.stdout.flush()
            os.dup2(original.fileno(), 1)
            original.write(Path(copy.name).read_bytes())
