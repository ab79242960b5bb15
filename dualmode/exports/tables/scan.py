"""Finds the tables in a file by their headers, and tells their rows from the log around and between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dualmode.errors import UsageError
from dualmode.exports.tables.numbers import NumberReader, is_missing
from dualmode.exports.tables.table import HeaderBlock, Table, TableForm, find_column, heading
from dualmode.exports.tables.text import DELIMITERS, Lines, Splitter

_SPLITTERS = [Splitter(delimiter) for delimiter in DELIMITERS]
_NCU_HEADER = '"ID","Process ID"'
_PREAMBLE = ("file path", "file name", "function name", "kernel name")
# Every header and preamble has one of these, which spares splitting most of a log.
_HEADER_WORDS = ("name", "source", "range", "operation", "file path")
_LOG_LINES = 2000


@dataclass
class Scan:
    tables: list[Table] = field(default_factory=list)
    numbers: NumberReader = field(default_factory=NumberReader)
    log: list[str] = field(default_factory=list)  # its first lines, and the profiler's own after those
    broken_lines: list[int] = field(default_factory=list)  # they look like rows, but are cut short or overwritten


def scan(path: Path, text: Iterable[str], forms: Sequence[TableForm]) -> Scan:
    return _Scanner(path, Lines(text), forms).run()


class _RowPattern:
    """What a row of one table looks like."""

    def __init__(self, table: Table, quoted: bool) -> None:
        self.table, self.quoted = table, quoted
        self.split = Splitter(table.delimiter)
        self.width = len(table.keys)
        self.needed = 1 + max(table.find(column) or 0 for column in table.form.needs)
        self.key = table.find(table.form.key) or 0
        self.kernel = table.find(table.form.kernel) if table.form.kernel else None
        self.code = table.find("source") if table.form.kind == "source" else None

    def resembles(self, line: str) -> bool:
        foreign = line.startswith("==") or (self.quoted and '"' not in line)
        return not foreign and line.count(self.split.delimiter) >= max(self.needed // 2, 2)

    def is_named(self, row: list[str]) -> bool:
        return self.kernel is None or bool(row[self.kernel].strip(" \t0123456789.,+-"))


class _Scanner:
    def __init__(self, path: Path, lines: Lines, forms: Sequence[TableForm]) -> None:
        self._path, self._lines, self._forms = path, lines, forms
        self._found = Scan()
        self._shape: _RowPattern | None = None
        self._source_shapes: dict[tuple[str, ...], _RowPattern] = {}
        self._preamble: dict[str, str] = {}

    def run(self) -> Scan:
        for number, line in self._lines:
            shape = self._shape
            if not (shape and self._take_row(shape, number, line)):
                self._take_other(number, line)
        for table in self._found.tables:
            table.close()
        return self._found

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
                    f"{self._path}, line {number}: {len(row)} cells under {shape.width} headings, so the values cannot "
                    f"be told apart. A cell with {shape.split.delimiter!r} in it needs quotes; export the file again."
                )
            del row[shape.width :]
        elif len(row) < shape.width:
            if shape.quoted and '"' not in line:
                return False  # the program's own comma-separated output
            if not line.endswith(("\n", '"', shape.split.delimiter)) and shape.table.form.kind == "raw":
                return False  # the file may end in the middle of a number
            row += [""] * (shape.width - len(row))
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
        if line.strip() and (len(self._found.log) < _LOG_LINES or "==ERROR==" in line or "==WARNING==" in line):
            self._found.log.append(line[:2000].rstrip("\n"))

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
            if self._open(number, row, split.delimiter, quoted=line.startswith('"')):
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
        if not self._open(number, [row[0] for row in rows], split.delimiter):
            self._lines.put_back(rest)
            return False
        for at in range(1, len(ids) + 1):
            self._found.tables[-1].add(number, [row[at] if at < len(row) else "" for row in rows])
        return True

    def _open(self, number: int, header: list[str], delimiter: str, quoted: bool = False) -> bool:
        shape = self._source_shapes.get(tuple(header)) or self._new_shape(header, delimiter, quoted)
        if shape:
            shape.table.blocks.append(HeaderBlock(number, len(shape.table), self._preamble))
            self._shape, self._preamble = shape, {}
        return shape is not None

    def _new_shape(self, header: list[str], delimiter: str, quoted: bool) -> _RowPattern | None:
        keys = [heading(cell).key for cell in header]
        for form in self._forms:
            if all(find_column(keys, column) is not None for column in form.needs):
                shape = _RowPattern(Table(self._path, form, header, delimiter, self._found.numbers), quoted)
                if self._shape:
                    self._shape.table.convert()
                self._found.tables.append(shape.table)
                if form.kind == "source":
                    self._source_shapes[tuple(header)] = shape
                return shape
        return None


def _split_source(line: str, code: int, width: int) -> list[str]:
    """ncu does not escape the quotes in source code, so the cell with the code is whatever the others leave."""
    row = line.strip()[1:-1].split('","')
    end = code + 1 + len(row) - width
    return [*row[:code], '","'.join(row[code:end]), *row[end:]]


def _is_units(row: list[str], key: int) -> bool:
    return len(row) > key and not row[key].strip() and any(cell.strip() for cell in row)
