"""One table of an export, held by column, and the description of a form that such a table can have."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualmode.errors import UsageError
from dualmode.exports.model import Export
from dualmode.exports.tables import units
from dualmode.exports.tables.headings import find_column, heading
from dualmode.exports.tables.numbers import TOO_LARGE_A_SIZE, Cells, Doubt, Doubts, NumberReader, dimensions, flagged
from dualmode.runs.settings import Tool
from dualmode.statistics import Floats
from dualmode.text.phrases import cut_end

_CHUNK_CELLS = 200_000
_LONGEST_HEADING = 80


@dataclass(frozen=True, eq=False)
class TableForm:
    """Columns are named by key; `a|b` is whichever of the two the table has."""

    tool: Tool
    kind: str
    build: Callable[[Sequence["Table"]], Export]  # of one table, or of all those of a source page
    needs: tuple[str, ...]  # the columns that identify it; a row that ends before one of them is cut short
    key: str  # starts with a digit in every row of data, unlike a line of the log
    kernel: str | None  # holds a name in every row of data
    is_text: Callable[[str], bool]
    is_number: Callable[[str], bool]  # asked of the columns that are not text; the rest are not kept
    plain: bool = False  # its tool ignores the locale, and may leave the key of a row out
    signs: tuple[str, ...] = ()  # columns that betray it even without some of `needs`, when it would pass for another


@dataclass(frozen=True)
class HeaderBlock:
    """The rows under one printing of a header. A source page has thousands, which share a table for each header."""

    line: int
    first_row: int
    preamble: Mapping[str, str]  # the `name,value` lines just above the header


class Coded(NamedTuple):
    """A column as its distinct cells, and each row's place among them."""

    codes: NDArray[np.integer[Any]]
    cells: Cells

    def at(self, rows: NDArray[np.intp]) -> Cells:
        return self.cells.take(self.codes[rows])

    def each(self) -> NDArray[Any]:
        return self.cells.take(self.codes)


class _TextColumn:
    def __init__(self) -> None:
        self.codes: defaultdict[str, int] = defaultdict(count().__next__)
        self.chunks: list[NDArray[np.int32]] = []

    def coded(self, cells: Cells) -> NDArray[np.int32]:
        return np.fromiter(map(self.codes.__getitem__, cells.tolist()), np.int32, len(cells))


class Table:
    """Takes rows, and converts them a chunk at a time so that memory holds numbers and shared strings, not cells."""

    def __init__(
        self, path: Path, form: TableForm, header: Sequence[str], delimiter: str, reader: NumberReader
    ) -> None:
        self.path, self.form, self.delimiter = path, form, delimiter
        self.headings = [heading(cell) for cell in header]
        self.keys = [column.key for column in self.headings]
        self.units = [column.unit for column in self.headings]
        self.blocks: list[HeaderBlock] = []
        self._texts = {at: _TextColumn() for at, key in enumerate(self.keys) if form.is_text(key)}
        self.numeric = [at for at, key in enumerate(self.keys) if at not in self._texts and form.is_number(key)]
        self.values: Floats = np.empty((0, len(self.numeric)))  # a column for each of `numeric`, as printed
        self.doubts: Doubts = np.empty((0, len(self.numeric)), np.int8)
        self._reader = reader
        self._cells: list[str] = []  # flat, since a list for each row would keep the garbage collector busy
        self._row_lines = array("q")
        self._chunks: list[tuple[Floats, Doubts]] = []

    def __len__(self) -> int:
        return len(self._row_lines)

    def add(self, line: int, row: list[str]) -> None:
        """`row` has a cell for each heading."""
        self._cells += row
        self._row_lines.append(line)
        if len(self._cells) >= _CHUNK_CELLS:
            self.convert()

    def add_columns(self, lines: range, numbers: Sequence[Floats | Coded], texts: Mapping[int, Coded]) -> None:
        """`numbers` has a column for each of `numeric`: numbers already, or cells."""
        self.convert()
        shape = (len(lines), len(self.numeric))
        values, doubts = np.empty(shape, order="F"), np.zeros(shape, np.int8, order="F")
        for at, column in enumerate(numbers):
            if isinstance(column, Coded):
                values[:, at], doubts[:, at] = (part[column.codes] for part in self._reader.read(column.cells))
            else:
                values[:, at] = column
        self._chunks.append((values, doubts))
        for at, kept in self._texts.items():
            kept.chunks.append(kept.coded(texts[at].cells)[texts[at].codes])
        self._row_lines.frombytes(np.arange(lines.start, lines.stop, dtype=np.int64).tobytes())

    def close(self) -> None:
        self.convert()
        shape = (len(self), len(self.numeric))
        self.values, self.doubts = np.empty(shape, order="F"), np.empty(shape, np.int8, order="F")
        end = len(self)
        while self._chunks:  # freed one by one, so that the table is never in memory twice
            values, doubts = self._chunks.pop()
            self.values[end - len(values) : end], self.doubts[end - len(values) : end] = values, doubts
            end -= len(values)

    def find(self, column: str) -> int | None:
        return find_column(self.keys, column)

    def unit(self, column: str) -> str:
        at = self.find(column)
        return "" if at is None else self.units[at]

    def text(self, column: str, convert: Callable[[str], Any] = str) -> Cells:
        """`convert` of each stripped cell, called once for each distinct one. An absent column has empty cells."""
        codes, cells = self.coded(column)
        return np.fromiter(map(convert, cells), object, len(cells)).take(codes)

    def coded(self, column: str) -> Coded:
        """As `text`, without an object for each row."""
        at = self.find(column)
        if at is None or not len(self):
            return Coded(np.zeros(len(self), np.int32), np.array([""], object))
        kept = self._texts[at]
        return Coded(np.concatenate(kept.chunks), np.array([cell.strip() for cell in kept.codes], object))

    def sizes(self, column: str) -> Coded:
        """Of grids or blocks: a triple, or None."""
        codes, cells = self.coded(column)
        sizes = np.fromiter(map(dimensions, cells), object, len(cells))
        self.refuse_sizes(np.array([TOO_LARGE_A_SIZE in (size or ()) for size in sizes])[codes])
        return Coded(codes, sizes)

    def refuse_sizes(self, rows: NDArray[np.bool_]) -> None:
        self.refuse(rows, "no GPU can launch a grid or a block of this size")

    def number(self, column: str, strict: bool = False, factors: Floats | None = None) -> Floats:
        """In base units, by the heading's unit or by each row's factor; NaN for an absent column.

        `strict` refuses text, which otherwise counts as missing.
        """
        at = self.find(column)
        if at is None:
            return np.full(len(self), np.nan)
        if strict:
            self.refuse(self.holds_text(column), f"{cut_end(self.headings[at].name, _LONGEST_HEADING)} is not a number")
        return self.scaled(self.numeric.index(at), units.factor(self.units[at]) if factors is None else factors)

    def counts(self, column: str) -> Floats:
        """How many launches or calls each row stands for: one, in a table without the column."""
        if self.find(column) is None:
            return np.ones(len(self))
        counts = self.number(column)
        self.refuse(~((counts % 1 == 0) & (counts >= 0) & (counts < 2**53)), "the count is not a whole number")
        return counts

    def scaled(self, column: int, factors: Floats | float) -> Floats:
        if isinstance(factors, float) and factors == 1:
            return self.values[:, column].copy()
        own_unit = flagged(self.doubts[:, column], Doubt.OWN_UNIT)
        return units.scaled(self.values[:, column], np.where(own_unit, 1.0, factors))

    def holds_text(self, column: str) -> NDArray[np.bool_]:
        return np.asarray(self.doubts[:, self.numeric.index(self.find(column) or 0)] == Doubt.TEXT)

    def refuse(self, rows: NDArray[np.bool_], problem: str) -> None:
        if rows.any():
            line = self._row_lines[int(rows.argmax())]
            raise UsageError(f"{self.path}, line {line}: {problem}. Export the file again from the report.")

    def doubts_in_counts(self) -> set[Doubt]:
        """The doubts of the cells whose unit is never printed with three decimals."""
        if self.find("metric unit") is None:
            doubts = self.doubts[
                :, [units.is_counted(self.units[at]) or _is_count(self.keys[at]) for at in self.numeric]
            ]
        else:
            doubts = self.doubts[self.text("metric unit", units.is_counted).astype(bool)]
        return {Doubt(int(doubt)) for doubt in np.unique(doubts)}

    def settle_converted_columns(self) -> None:
        """In its CSV, nsys follows the locale only where it converts a unit: `96.0,"536,871"` has two fractions."""
        if not (self.form.plain and self.delimiter == ","):
            return
        for column, at in enumerate(self.numeric):
            if units.factor(self.units[at]) != 1:
                commas = self.doubts[:, column] == Doubt.COMMA
                self.values[commas, column] /= 1e3
                self.doubts[commas, column] = Doubt.NONE

    def convert(self) -> None:
        """Convert the rows that are waiting."""
        if not self._cells:
            return
        cells = np.array(self._cells, object).reshape(-1, len(self.keys))
        self._cells = []
        self._chunks.append(self._reader.read(cells[:, self.numeric]))
        for at, kept in self._texts.items():
            kept.chunks.append(kept.coded(cells[:, at]))


def _is_count(key: str) -> bool:
    return key in {
        "id",
        "process id",
        "pid",
        "corrid",
        "instances",
        "invocations",
        "num calls",
        "count",
        "operations",
        "# samples",
    }
