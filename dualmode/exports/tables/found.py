"""What has been found in a text so far: its tables, its log, and what could not be read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from dualmode.exports.tables.headings import find_column, heading
from dualmode.exports.tables.numbers import NumberReader
from dualmode.exports.tables.table import Table, TableForm
from dualmode.runs.records import Note
from dualmode.runs.settings import Tool
from dualmode.text.escaping import quoted
from dualmode.text.phrases import cut_end

_LOG_LINES, _LONGEST_LOG_LINE = 2000, 400
_PROFILERS_OWN = re.compile(r"==(?:ERROR|WARNING|\d+)==|SKIPPED: ")


@dataclass
class Found:
    """Each tool has its own `numbers`, since ncu follows the locale where nsys's CSV does not."""

    path: Path
    forms: tuple[TableForm, ...]
    tables: list[Table] = field(default_factory=list)
    numbers: defaultdict[Tool, NumberReader] = field(default_factory=lambda: defaultdict(NumberReader))
    log: list[str] = field(default_factory=list)  # its first lines, and the profiler's own after those
    broken_lines: list[int] = field(default_factory=list)  # they look like rows, but are cut short or overwritten
    left_out: dict[str, None] = field(default_factory=dict)  # a sentence for each other thing that is not read
    notes: list[Note] = field(default_factory=list)

    def form_of(self, header: Sequence[str]) -> tuple[TableForm, str] | None:
        """With the names of any columns that it needs and the header lacks."""
        return _form_of(self.forms, tuple(header))

    def open(self, form: TableForm, header: Sequence[str], delimiter: str) -> Table:
        if self.tables:
            self.tables[-1].convert()
        self.tables.append(Table(self.path, form, header, delimiter, self.numbers[form.tool]))
        return self.tables[-1]

    def lacks(self, line: int, form: TableForm, absent: str) -> None:
        problem = f"The {form.tool} table in line {line} has no {absent} column, so it cannot be read."
        self.left_out[f"{problem} Export it again, with all its columns."] = None

    def ends_in(self, line: int, cell: str) -> None:
        """The text has no last newline, so its last cell may be only the start of one."""
        evidence = f"{self.path.name} ends in {quoted(cell)} without a newline, so its last row may be cut short."
        if cell.count("(") > cell.count(")") or cell.count("[") > cell.count("]") or cell.count("<") > cell.count(">"):
            self.left_out[f"Line {line} is cut short, in the name {quoted(cell)}. Later rows may be missing."] = None
        elif not cell.endswith((")", "]", ">")):
            self.notes.append(Note("last-row-open", evidence, "If the file is complete, you can ignore this.", "info"))

    def add_to_log(self, line: str) -> None:
        if line.strip() and (len(self.log) < _LOG_LINES or _PROFILERS_OWN.search(line)):
            # A progress bar without newlines may stand in front of the profiler's message.
            start = max(line.find("==ERROR=="), 0) if len(line) > _LONGEST_LOG_LINE else 0
            self.log.append(cut_end(line[start:].rstrip("\n"), _LONGEST_LOG_LINE))


@lru_cache(maxsize=256)
def _form_of(forms: tuple[TableForm, ...], header: tuple[str, ...]) -> tuple[TableForm, str] | None:
    """Failing all others, a header in nanoseconds is of a form that lacks only one column in it."""
    headings = list(map(heading, header))
    keys, nearly = [each.key for each in headings], dict[str, TableForm]()
    for form in forms:
        absent = [column.partition("|")[0].title() for column in form.needs if find_column(keys, column) is None]
        if not absent or (form.signs and all(find_column(keys, sign) is not None for sign in form.signs)):
            return form, " and no ".join(absent)
        if len(absent) == 1 and len(form.needs) > 2 and any(each.unit == "ns" for each in headings):
            nearly[absent[0]] = form
    return (next(iter(nearly.values())), " or ".join(nearly)) if nearly else None
