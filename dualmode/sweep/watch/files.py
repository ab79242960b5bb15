"""The files that a watch follows, and whether they still hold what the current run began with."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import watchfiles

from dualmode.sweep.uses import FileUsed, digest_of
from dualmode.workloads.loading.source_hash import sources

_HEADERS = (".cuh", ".h", ".hpp")
_CUDA_SUFFIXES = (".cu", ".cpp", *_HEADERS)
_CUPY_SOURCE = re.compile(rb"\bRaw(?:Kernel|Module)\b")
_SOURCE_NAME = re.compile(rb"""["'/]([\w-]+\.(?:py|cu|cuh|cpp|h|hpp))["']""")
_DEEPEST = 2
_SETTLE_MS = 50
_LOOK_MS = 500
"""A network file system sends no events, so the files are also looked at this often."""
_MOST_SPOILT_RUNS = 2
"""A file that stops so many runs in a row, and was never saved between two, may be one that the workload writes."""

Stamp = tuple[int, int, int]


@dataclass(frozen=True)
class _Seen:
    stamp: Stamp | None
    digest: str | None


class WatchedFiles:
    """The `targets`, what they name, the CUDA files beside them, `others`, and whatever a worker says it has used.

    A file that is missing does not count as changed: an editor may be replacing it, or the workload cleaning up.
    """

    def __init__(self, targets: Sequence[Path], others: Sequence[Path] = ()) -> None:
        self._targets, self._others = targets, others
        self._seen: dict[Path, _Seen] = {}
        self._saved_between_runs = set(targets)
        self._changed_in_run: set[Path] = set()
        self._spoilt_runs: Counter[Path] = Counter()
        self._being_timed: dict[Path, str | None] | None = None

    def __len__(self) -> int:
        return sum(seen.stamp is not None for seen in self._seen.values())

    def remember(self) -> None:
        """Call it as a run begins."""
        self._seen = {path: self._look(path) for path in (*self._seen, *self._found())}
        self._changed_in_run.clear()
        self._being_timed = {}

    @property
    def modules(self) -> list[Path]:
        return [path for path in self._seen if path.suffix == ".py"]

    def add(self, used: Iterable[FileUsed]) -> list[Path]:
        """Gives the new ones. The digest is the worker's, so that an edit between its reading and now is noticed."""
        known = len(self._seen)
        for file in used:
            path = Path(os.path.abspath(file.path))  # noqa: PTH100 (a link may be pointed elsewhere)
            self._seen.setdefault(path, _Seen(None, file.digest))
            if file.importing and self._being_timed is not None:
                self._being_timed[path] = file.digest
        return list(self._seen)[known:]

    def edited(self) -> list[Path]:
        """Those with other contents than when they were remembered, but for those that the workload writes."""
        return [path for path in self._changed() if not self._generated(path)]

    def accept_generated(self) -> list[Path]:
        """Call it as a run ends. Gives the files that changed during the run, and were put down to the workload."""
        generated = list(filter(self._generated, self._changed()))
        self._seen |= {path: self._look(path) for path in generated}
        self._spoilt_runs.update(self._changed_in_run)
        return generated

    def note_timed(self) -> None:
        """Call it when every case has been timed: all of the workload's code has run, and written what it writes."""
        self._spoilt_runs = Counter({path: self._spoilt_runs[path] for path in self._changed_in_run})
        self._being_timed = None

    def wait_for_save(self, on_waiting: Callable[[], None], on_look: Callable[[], None]) -> list[Path]:
        """A save counts even if it changes nothing, which is the way to ask for another run.

        `on_look` is called before each look at the files, and may raise to end the wait.
        """
        on_look()
        if edited := self.edited():
            return edited
        on_waiting()
        folders = {path.parent for path in self._seen if path.parent.is_dir()}
        listed = None
        for _ in watchfiles.watch(
            *folders, watch_filter=None, step=_SETTLE_MS, rust_timeout=_LOOK_MS, yield_on_timeout=True, recursive=False
        ):
            on_look()
            before, listed = listed, list(map(_stamp, folders))
            new = [path for path in self._found() if path not in self._seen] if listed != before else []
            if saved := new + [path for path, seen in self._seen.items() if _stamp(path) not in (seen.stamp, None)]:
                break
        self._saved_between_runs.update(saved)
        return saved

    def has_headers_for_cupy(self) -> bool:
        """CuPy's cache of compiled kernels does not look into the headers that a source includes."""
        present = [path for path in self._seen if path.is_file()]
        modules = (path.read_bytes() for path in present if path.suffix == ".py")
        return any(path.suffix in _HEADERS for path in present) and any(map(_CUPY_SOURCE.search, modules))

    def _changed(self) -> list[Path]:
        changed = []
        for path, seen in self._seen.items():
            now = self._look(path)
            if now.digest == seen.digest:
                self._seen[path] = now
            elif now.digest:
                changed.append(path)
        self._changed_in_run.update(changed)
        return changed

    def _generated(self, path: Path) -> bool:
        """A workload writes a module before it imports it, so a later change is the user's."""
        if path in self._saved_between_runs or self._spoilt_runs[path] < _MOST_SPOILT_RUNS:
            return False
        return not self._being_timed or self._being_timed.get(path) in (None, digest_of(path))

    def _found(self) -> Iterator[Path]:
        yield from (*self._targets, *self._others)
        for target in self._targets:
            with suppress(OSError):
                with warnings.catch_warnings(action="ignore"):  # importing it will give them
                    named = sources(target)
                yield from named
                yield from _named_in_parts(named)
                yield from (path.resolve() for path in target.parent.iterdir() if path.suffix in _CUDA_SUFFIXES)

    def _look(self, path: Path) -> _Seen:
        stamp, seen = _stamp(path), self._seen.get(path)
        return seen if seen and stamp and seen.stamp == stamp else _Seen(stamp, digest_of(path))


def _named_in_parts(contents: Mapping[Path, bytes]) -> Iterator[Path]:
    """Source files whose path a module puts together, as in `here / "csrc" / "scan.cu"`."""
    for module, content in contents.items():
        for name in map(os.fsdecode, set(_SOURCE_NAME.findall(content)) if module.suffix == ".py" else ()):
            for depth in range(_DEEPEST + 1):
                if found := list(module.parent.glob("*/" * depth + name)):
                    yield from (path.resolve() for path in found)
                    break


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino
