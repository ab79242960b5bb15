"""An export's bytes as lines, and its lines as cells, whatever saved it."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from dualmode.errors import UsageError
from dualmode.text.decoding import decoded_lines

MAX_BYTES = 1_000_000_000
DELIMITERS = ",;\t|"

_SMALLER = "Export fewer launches (ncu: --launch-count; nsys stats: --filter-time), or a summary."
_NOT_TEXT = {
    (b"\x1f\x8b", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd"): "is compressed. Unpack it first.",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or an archive. Save the table as CSV.",
    (b"NVR\x00", b"NVIDIA Tegra Profiler Report"): "is a profiler's report, not CSV. Name it *.ncu-rep or *.nsys-rep.",
    (b"SQLite format 3",): "is a database. Pass the .nsys-rep, or the output of `nsys stats --format csv`.",
}
_MAX_LINES_IN_A_ROW = 50


def read_lines(path: Path) -> Iterator[str]:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise UsageError(f"{path} has {size / 1e9:.1f} GB; the limit is {MAX_BYTES / 1e9:g} GB. {_SMALLER}")
        with path.open("rb") as binary:
            start = binary.peek(4096)[:4096]
            for magic, problem in _NOT_TEXT.items():
                if start.startswith(magic):
                    raise UsageError(f"{path} {problem}")
            yield from decoded_lines(binary)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error


class Splitter:
    """Splits one line at a time, so that a stray quote in a program's output cannot swallow the rows after it."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self._dialect = csv.reader((), delimiter=delimiter, skipinitialspace=True).dialect

    def __call__(self, line: str) -> list[str]:
        if '"' not in line:
            return line.rstrip("\n").split(self.delimiter)
        if len(line) > csv.field_size_limit():  # a list of instances can pass the module's default of 128 KB
            csv.field_size_limit(len(line))
        try:
            return next(csv.reader((line,), self._dialect))
        except csv.Error:
            return [line]


class Lines:
    """Numbered lines, of which several can be joined into a row that has a line break inside quotes."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._rest = enumerate(lines, 1)
        self._returned: deque[tuple[int, str]] = deque()

    def __iter__(self) -> Iterator[tuple[int, str]]:
        for item in self._rest:
            yield item
            while self._returned:
                yield self._returned.popleft()

    def completed(self, line: str, delimiter: str, cells: int) -> str | None:
        """`line`, which leaves a quote open, with the lines that close it; None if a row of `cells` comes first."""
        taken: list[tuple[int, str]] = []
        while len(taken) < _MAX_LINES_IN_A_ROW and (item := self._next()):
            taken.append(item)
            if item[1].count('"') % 2:
                joined = line + "".join(text for _, text in taken)
                if _is_one_row(joined, delimiter, cells):
                    return joined
                break
            if item[1].count(delimiter) >= cells - 1:
                break
        self.put_back(taken)
        return None

    def take_all(self) -> list[tuple[int, str]]:
        return list(iter(self._next, None))

    def put_back(self, taken: list[tuple[int, str]]) -> None:
        self._returned.extendleft(reversed(taken))

    def _next(self) -> tuple[int, str] | None:
        return self._returned.popleft() if self._returned else next(self._rest, None)


def _is_one_row(text: str, delimiter: str, cells: int) -> bool:
    try:
        return len(next(csv.reader((text,), delimiter=delimiter, strict=True))) >= cells
    except csv.Error:
        return False
