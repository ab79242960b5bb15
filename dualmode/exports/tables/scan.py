"""Finds the tables in a file by their headers, and tells their rows from the log around and between them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from dualmode.errors import UsageError
from dualmode.exports.tables.bulk import add_block, is_name
from dualmode.exports.tables.found import Found
from dualmode.exports.tables.headings import heading
from dualmode.exports.tables.numbers import is_missing
from dualmode.exports.tables.table import HeaderBlock, Table, TableForm
from dualmode.exports.tables.text import DELIMITERS, Lines, Splitter

_SPLITTERS = [Splitter(delimiter) for delimiter in DELIMITERS]
_NCU_HEADER = '"ID","Process ID"'
_PREAMBLE = ("file path", "file name", "function name", "kernel name")
# Every header and preamble has one of these, which spares splitting most of a log.
_HEADER_WORDS = ("name", "source", "range", "operation", "file path", "(ns)")
_PRINTED_STARTS = " [+-"


class PrintedReader(Protocol):
    """Reads what a tool prints for the eye into the tables that its CSV would give."""

    def take(self, number: int, line: str) -> bool:
        """False leaves the line to others."""

    def take_row(self, number: int, line: str) -> bool:
        """As `take`, but only for a plain row of the table that is open. Most lines are that."""

    def disowns(self, form: TableForm) -> bool:
        """Whether the title above says that the table which begins here only looks like one of `form`."""

    def close(self) -> None: ...


class _Unreadable(NamedTuple):
    """A header that lacks a column. It matters only if rows follow, since a program's output can overwrite one."""

    line: int
    form: TableForm
    absent: str
    delimiter: str
    width: int


class _RowPattern:
    """What a row of one table looks like."""

    def __init__(self, table: Table, quoted: bool) -> None:
        self.table, self.quoted = table, quoted
        self.split = Splitter(table.delimiter)
        self.width = len(table.keys)
        self.needed = 1 + max(table.find(column) or 0 for column in table.form.needs)
        self.key = table.find(table.form.key) or 0
        self.kernel = table.find(table.form.kernel) if table.form.kernel else None
        self.ends_in_names = table.form.plain and table.find(table.form.needs[-1]) == self.width - 1
        self.code = table.find("source") if table.form.kind == "source" else None

    def resembles(self, line: str) -> bool:
        foreign = line.startswith("==") or (self.quoted and '"' not in line)
        return not foreign and line.count(self.split.delimiter) >= max(self.needed // 2, 2)

    def is_named(self, row: list[str]) -> bool:
        return self.kernel is None or is_name(row[self.kernel])


class Scanner:
    """Fills `found` from one program's output."""

    def __init__(self, found: Found, printed: Sequence[PrintedReader]) -> None:
        self._found, self._printed = found, printed
        self._lines = Lines(())
        self._shape: _RowPattern | None = None
        self._last_reader: PrintedReader | None = None  # the one that took the line before
        self._unreadable: _Unreadable | None = None
        self._source_shapes: dict[tuple[str, ...], _RowPattern] = {}
        self._preamble: dict[str, str] = {}

    def scan_blocks(self, blocks: Iterable[str], gives_up_at: Callable[[str], object] | None = None) -> bool:
        """False if it met a line outside the tables that `gives_up_at` is true of."""
        return self._scan(Lines.of_blocks(blocks, self._take_block), gives_up_at)

    def scan_lines(self, lines: Iterable[tuple[int, str]]) -> None:
        self._scan(Lines(lines), None)

    def _scan(self, lines: Lines, gives_up_at: Callable[[str], object] | None) -> bool:
        self._lines, first_table = lines, len(self._found.tables)
        for number, line in lines:
            if self._last_reader and self._last_reader.take_row(number, line):
                continue
            shape, self._last_reader = self._shape, None
            # A printed row has commas too, and could pass for one of the CSV table above it.
            may_be_printed = line[0] in _PRINTED_STARTS
            if shape and not may_be_printed and self._take_row(shape, number, line):
                continue
            if gives_up_at and gives_up_at(line):
                return False
            if self._take_printed(number, line) or (shape and may_be_printed and self._take_row(shape, number, line)):
                continue
            self._take_other(number, line)
        for reader in self._printed:
            reader.close()
        for table in self._found.tables[first_table:]:
            table.close()
        return True

    def _take_printed(self, number: int, line: str) -> bool:
        tables = len(self._found.tables)
        for reader in self._printed:
            if reader.take(number, line):
                if len(self._found.tables) > tables:
                    self._shape = self._unreadable = None
                self._last_reader = reader
                return True
        return False

    def _take_block(self, first_line: int, block: str) -> int:
        shape = self._shape
        return add_block(shape.table, first_line, block) if shape and shape.ends_in_names else 0

    def _take_row(self, shape: _RowPattern, number: int, line: str) -> bool:
        if shape.code is not None and shape.key == 0 and not line.partition(shape.split.delimiter)[0].strip('" \n'):
            return True  # an instruction under its CUDA line, which holds their sum
        if shape.code is not None and line.count('","') >= shape.width - 1:
            row = _split_source(line, shape.code, shape.width)
        elif line.count('"') % 2:
            row = shape.split(self._lines.completed(line, shape.split.delimiter, shape.needed) or "")
        else:
            row = shape.split(line)
        if len(row) < shape.needed or not shape.is_named(row):
            return False
        key = row[shape.key]
        if not key.lstrip()[:1].isdigit() and not (shape.table.form.plain and is_missing(key)):
            return False
        if len(row) > shape.width:
            if "".join(row[shape.width :]).strip():
                raise UsageError(
                    f"{self._found.path}, line {number}: {len(row)} cells under {shape.width} headings, so the values "
                    f"cannot be told apart. A cell with {shape.split.delimiter!r} in it needs quotes; "
                    "export the file again."
                )
            del row[shape.width :]
        elif len(row) < shape.width:
            if shape.quoted and '"' not in line:
                return False  # the program's own comma-separated output
            if not line.endswith(("\n", '"', shape.split.delimiter)) and shape.table.form.kind == "raw":
                return False  # the file may end in the middle of a number
            row += [""] * (shape.width - len(row))
        if line[-1] not in '\n"' and row[-1].strip():
            self._found.ends_in(number, row[-1].strip())
        shape.table.add(number, row)
        return True

    def _take_other(self, number: int, line: str) -> None:
        shape = self._shape
        if self._take_heading(number, line[max(line.find(_NCU_HEADER), 0) :]) or self._take_transposed(number, line):
            return
        if shape and shape.resembles(line):
            row = shape.split(line)
            if shape.table.form.kind == "raw" and not len(shape.table) and _is_units(row, shape.key):
                for at, unit in enumerate(row[: shape.width]):
                    shape.table.units[at] = shape.table.units[at] or unit.strip()
                return
            if any(cell.strip() for cell in row):
                self._found.broken_lines.append(number)
        elif shape and not line.endswith("\n") and line.lstrip('"')[:1].isdigit():
            self._found.broken_lines.append(number)
        elif (header := self._unreadable) and line.count(header.delimiter) >= header.width // 2:
            self._found.lacks(header.line, header.form, header.absent)
            return
        self._found.add_to_log(line)

    def _take_heading(self, number: int, line: str) -> bool:
        lowered = line.lower()
        if not any(word in lowered for word in _HEADER_WORDS):
            return False
        for split in _SPLITTERS:
            if split.delimiter not in line:
                continue
            row = split(line)
            if len(row) > 1 and heading(row[0]).key in _PREAMBLE and not "".join(row[2:]).strip():
                self._preamble[heading(row[0]).key] = row[1].strip()
                return True
            if self._open(number, row, split.delimiter, quoted=line.lstrip().startswith('"')):
                return True
        return False

    def _take_transposed(self, number: int, line: str) -> bool:
        """The GUI can write a line for each metric and a column for each launch, starting with `ID,0,1`."""
        if not line.lstrip('" ').lower().startswith("id"):
            return False
        for split in _SPLITTERS:
            name, *ids = (cell.strip() for cell in split(line.rstrip(split.delimiter + " \n")))
            if name.lower() == "id" and ids and all(cell.isdigit() for cell in ids):
                break
        else:
            return False
        rest = self._lines.take_all()
        rows = [[name, *ids], *(row for _, text in rest if not text.count('"') % 2 and len(row := split(text)) > 1)]
        if not self._open(number, [row[0] for row in rows], split.delimiter) or not self._shape:
            self._lines.put_back(rest)
            return False
        for at in range(1, len(ids) + 1):
            self._shape.table.add(number, [row[at] if at < len(row) else "" for row in rows])
        return True

    def _open(self, number: int, header: list[str], delimiter: str, quoted: bool = False) -> bool:
        """Whether it is a header, which ends the table before it."""
        shape = self._source_shapes.get(tuple(header))
        if not shape:
            if not (match := self._found.form_of(header)):
                return False
            form, absent = match
            foreign = any(reader.disowns(form) for reader in self._printed)
            if absent or foreign:
                self._shape = None
                self._unreadable = None if foreign else _Unreadable(number, form, absent, delimiter, len(header))
                return True
            shape = _RowPattern(self._found.open(form, header, delimiter), quoted)
            if form.kind == "source":
                self._source_shapes[tuple(header)] = shape
        shape.table.blocks.append(HeaderBlock(number, len(shape.table), self._preamble))
        self._shape, self._unreadable, self._preamble = shape, None, {}
        return True


def _split_source(line: str, code: int, width: int) -> list[str]:
    """ncu does not escape the quotes in source code, so the cell with the code is whatever the others leave."""
    row = line.strip()[1:-1].split('","')
    end = code + 1 + len(row) - width
    return [*row[:code], '","'.join(row[code:end]), *row[end:]]


def _is_units(row: list[str], key: int) -> bool:
    return len(row) > key and not row[key].strip() and any(cell.strip() for cell in row)
