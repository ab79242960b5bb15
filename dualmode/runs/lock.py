"""Taking a run folder for writing, so that no run is overwritten and no two commands write one folder."""

import errno
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from dualmode.errors import UsageError
from dualmode.runs.folder import PROGRAM_FILE, REPORT_FILES, RunFolder
from dualmode.runs.names import slug
from dualmode.runs.writing import cannot_write, first_free

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre without -o flock, NFS without lockd


@contextmanager
def locked_run_folder(path: Path | None, name: str, resume: bool = False, option: str = "-o") -> Iterator[RunFolder]:
    """The folder `path`, or a new reports/<time>-<name>. Without `resume`, it must not hold a run.

    The folders made here are removed again if nothing was written into them. `option` is how the user names the folder.
    """
    another = f"Name another folder with {option}" if option else "Name another folder"
    made: list[Path] = []
    try:
        try:
            folder = RunFolder(_make(path, made) if path else _make_default(name, made))
        except (FileExistsError, NotADirectoryError) as error:
            raise UsageError(f"{error.filename} is not a folder. {another}.") from error
        except OSError as error:
            raise cannot_write(Path(error.filename), error) from error
        with _lock(folder.path / ".lock"):
            folder.check_parts("logs")
            resumable = option == "-o" and folder.manifest_path.exists()
            if folder.holds_results() and not (resume and folder.manifest_path.exists()):
                raise UsageError(
                    f"{folder.path} already holds a run, and a run is never overwritten. {another}"
                    + (", or add --resume to finish that run (for workloads only)." if resumable else ".")
                )
            derived = [file for file in (*REPORT_FILES, PROGRAM_FILE) if (folder.path / file).exists()]
            if derived and not folder.manifest_path.exists():
                raise UsageError(f"A run in {folder.path} would overwrite its {derived[0]}. {another}.")
            yield folder
    finally:
        for directory in reversed(made):
            with suppress(OSError):
                directory.rmdir()


def _make(path: Path, made: list[Path]) -> Path:
    made.extend(folder for folder in [*reversed(path.parents), path] if not folder.exists())
    path.mkdir(parents=True, exist_ok=True)
    return path


def _make_default(name: str, made: list[Path]) -> Path:
    first = _make(Path("reports"), made) / f"{datetime.now():%Y%m%d-%H%M%S}-{slug(name) or 'run'}"
    made.append(first_free((first.with_name(first.name + f"-{n}" * (n > 1)) for n in itertools.count(1)), folder=True))
    return made[-1]


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    """FileLock passes over a file that its holder removed as it left."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(path, blocking=False, fallback_to_soft=False))
        except Timeout:
            raise UsageError(
                f"Another dualmode process is writing to {path.parent}. Wait for it, or name another folder with -o."
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise cannot_write(path.parent, error) from error
        held.callback(path.unlink, missing_ok=True)
        yield
