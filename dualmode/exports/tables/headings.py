"""A column's heading: its name and its unit, however the tool prints them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

_MISREAD_MICRO = re.compile("Âµ|Î¼")  # UTF-8 that was taken for Windows-1252, by a spreadsheet or among stray bytes
_UNIT_IN_HEADING = re.compile(r"(.*?)\s*(?:\[([^\]]*)\](?:[\"\s]*\(.*\))?|\((%|[A-Za-zµμ/]{1,12})\))")
# ncu's GUI can put a column's total, in nanoseconds, where its unit belongs.
_TOTAL_IN_HEADING = re.compile(r'(Duration)["\s]*\((\d[\d.,e+ ]{0,30})\)', re.IGNORECASE)


@dataclass(frozen=True)
class Heading:
    printed: str
    name: str  # without the unit
    key: str  # for look-up: lower case, with single spaces
    unit: str
    total: str = ""


@lru_cache(maxsize=8192)
def heading(cell: str) -> Heading:
    """`Duration (ns)`, `Duration(nsec)` and `Duration [us]` all have the key `duration`."""
    cell = " ".join(unicodedata.normalize("NFKC", _MISREAD_MICRO.sub("µ", cell)).split())
    if match := _TOTAL_IN_HEADING.fullmatch(cell):
        return Heading(cell, match[1], match[1].lower(), "", match[2])
    match = _UNIT_IN_HEADING.fullmatch(cell) if len(cell) < 1000 else None
    name, unit = (match[1], match[2] or match[3] or "") if match else (cell, "")
    return Heading(cell, name, name.lower(), unit)


def find_column(keys: Sequence[str], column: str) -> int | None:
    return next((keys.index(key) for key in column.split("|") if key in keys), None)
