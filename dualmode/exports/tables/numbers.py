"""Numbers in any locale's spelling.

Most cells read only one way: `1.420.832`, `14,20,832`, `93,89`, `1 234.5`. Those that do not, such as `99.776`, are
read as grouped and flagged with a Doubt, to be settled once the whole file has shown its decimal mark. Cells are
classified by their shape (`9.999`), of which a file has few, and converted in bulk.
"""

import re
from dataclasses import dataclass, field
from enum import IntFlag
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualmode.exports.model import DecimalMark
from dualmode.exports.tables import units
from dualmode.statistics import Floats

Cells = NDArray[np.object_]
Doubts = NDArray[np.int8]

TOO_LARGE_A_SIZE = 2**31
"""For one dimension of a grid or a block."""


class Doubt(IntFlag):
    NONE = 0
    POINT = 1  # 99.776
    COMMA = 2  # 99,776
    WIDE_COMMA = 4  # 9,9776: a fraction, unless the file's mark is the point (Taiwan's locales group by four)
    TEXT = 8  # neither a number nor a spelling of "missing"
    OWN_UNIT = 16  # `1.5 ms`, as Nsight Systems' GUI writes it: already in base units, whatever the heading says


_MISSING = {
    "",
    "-",
    "--",
    "n/a",
    "na",
    "#n/a",
    "nan",
    "-nan",
    "nan(ind)",
    "-nan(ind)",
    "inf",
    "-inf",
    "no data",
    "none",
}
# A list of instances or their count may follow the value: `6,665 (33; 33)`, `27770 {929}`.
_INSTANCES = re.compile(r"(?<=\d) ?[({].*")
# The letters and the replacement character are what a wrong encoding leaves of a no-break space.
_SPACERS = re.compile(r"(?<=\d)(?:[ '_\u00a0\u202f\u2009\u2019\u066c\ufffd]|Â |â€¯|â)(?=\d)")
_SHAPE = re.compile(
    r"(?P<body>[-+]?(?:[\d.,_]*\d[.,]?))(?P<exponent>[eE][-+]?\d+)?\s*(?P<unit>%|[nuµμm]?s|[KkMGT]?i?B)?",
)
_GROUPED = re.compile(r"9\d{0,2}(?:[.,_]\d\d)*(?P<b>[.,_])\d{3}(?:(?P=b)\d{3})*|9\d{0,3}(?:[,_]\d{4})+")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
# Every digit is a 9 in a shape, but a leading zero: 0.123 is no group. It is marked first, by a byte that UTF-8 lacks.
_TO_SHAPE = bytes.maketrans(b"0123456789\xff", b"99999999990")
_NOT_NUMERAL = bytes(set(range(256)) - set(b"0123456789+-eE.,\n"))


@dataclass(frozen=True)
class _Spelling:
    """How to read every cell of one shape."""

    mark: DecimalMark | None = None  # the cell's own decimal mark; any other separator groups
    shows: DecimalMark | None = None  # what the cell proves about the file
    doubt: Doubt = Doubt.NONE
    factor: float | None = None  # of a unit inside the cell


@dataclass
class NumberReader:
    """Reads the cells of one file, and keeps a cell for each decimal mark and each doubt that it has met."""

    shown: dict[DecimalMark, str] = field(default_factory=dict)
    doubted: dict[Doubt, str] = field(default_factory=dict)

    def read(self, cells: Cells) -> tuple[Floats, Doubts]:
        codes, distinct = pd.factorize(cells.ravel())
        values = np.full(len(distinct), np.nan)
        doubts = np.zeros(len(distinct), np.int8)
        if not len(distinct):
            return values.reshape(cells.shape), doubts.reshape(cells.shape)
        text = _tidied(distinct)
        tidy = np.array(text.split(b"\n"), object)
        shapes = (b"\n" + text).replace(b"\n0", b"\n\xff").replace(b"\n-0", b"\n-\xff").translate(_TO_SHAPE)
        shape_codes, known_shapes = pd.factorize(np.array(shapes.split(b"\n")[1:], object))
        groups = np.split(np.argsort(shape_codes, kind="stable"), np.cumsum(np.bincount(shape_codes))[:-1])
        for shape, members in zip(known_shapes, groups, strict=True):
            reading = _reading(shape.decode())
            if reading is None:
                doubts[members] = [Doubt.NONE if is_missing(cell) else Doubt.TEXT for cell in distinct[members]]
                continue
            values[members] = _convert(tidy[members], reading)
            doubts[members] = reading.doubt | (Doubt.OWN_UNIT if reading.factor else Doubt.NONE)
            if reading.shows:
                self.shown.setdefault(reading.shows, distinct[members[0]])
            if reading.doubt:
                self.doubted.setdefault(reading.doubt, distinct[members[0]])
        return values[codes].reshape(cells.shape), doubts[codes].reshape(cells.shape)


def settle(values: Floats, doubts: Doubts, mark: DecimalMark) -> None:
    """Turn the doubted cells whose separator is the file's decimal mark into fractions, in place."""
    divisors = {Doubt.POINT: 1e3} if mark == "point" else {Doubt.COMMA: 1e3, Doubt.WIDE_COMMA: 1e4}
    for doubt, divisor in divisors.items():
        np.divide(values, divisor, out=values, where=flagged(doubts, doubt))


def flagged(doubts: Doubts, doubt: Doubt) -> NDArray[np.bool_]:
    return (doubts & np.int8(doubt)).astype(bool)


def is_missing(cell: str) -> bool:
    """A metric that has instances but no total is a bare list, `(0; 0.01)`."""
    cell = cell.strip().lower().removeprefix("(!)").strip(" <>")
    return cell in _MISSING or (cell.startswith("(") and ";" in cell)


def small_number(cell: str) -> float:
    """A value below 1,000, where either mark is the decimal one: ncu prints speedups without the locale."""
    try:
        return float(cell.replace(",", ".").rstrip("% "))
    except ValueError:
        return float("nan")


def dimensions(cell: str) -> tuple[int, ...] | None:
    """`(256, 1, 1)`, `16384,    2,    1` or `256    1    1`. A launch that failed has zeros, which are no size.

    They are floats first, since Python refuses to make an int of thousands of digits.
    """
    parts = re.split(r"[,;]? +", cell.strip("() "))
    if len(parts) != 3:
        parts = re.split(r"[,;] *", cell.strip("() "))
    digits = [re.sub(r"[.,'\s]", "", part) for part in parts]
    if len(digits) != 3 or not all(part.isdecimal() and float(part) for part in digits):
        return None
    return tuple(int(min(float(part), TOO_LARGE_A_SIZE)) for part in digits)


def _tidied(cells: Cells) -> bytes:
    """The cells, a line each, without padding and instance lists, and with `_` for every kind of spacer."""
    text = "\n".join(map(str.strip, cells))
    if text.count("\n") >= len(cells):
        text = "\n".join(cell.strip().replace("\n", " ") for cell in cells)
    if "(" in text or "{" in text:
        text = _INSTANCES.sub("", text)
    if not text.isascii():
        text = text.replace("\u202f", " ").replace("\u00a0", " ").replace("\u066b", ",").replace("\u2212", "-")
        text = text if text.isascii() else _SPACERS.sub(" ", text).translate(_FULL_WIDTH)
    return text.replace("'", " ").encode(errors="replace")


@lru_cache(maxsize=4096)
def _reading(shape: str) -> _Spelling | None:
    match = _SHAPE.fullmatch(_SPACERS.sub("_", shape))
    if not match or not shape.replace("µ", "u").replace("μ", "u").isascii():
        return None
    body, factor = match["body"].lstrip("+-"), units.factor(match["unit"]) if match["unit"] else None
    if body.isdigit():
        return _Spelling(factor=factor)
    if not match["exponent"] and _is_grouped(body):
        if body.count(".") + body.count(",") > 1:
            return _Spelling(shows="comma" if "." in body else "point", factor=factor)
        wide = Doubt.WIDE_COMMA if body[-4].isdigit() else Doubt.COMMA
        return _Spelling(doubt=Doubt.POINT if "." in body else wide if "," in body else Doubt.NONE, factor=factor)
    parts = re.fullmatch(r"(.*)([.,])(\d*)", body)
    if not parts or parts[2] in parts[1] or not (re.fullmatch(r"\d*", parts[1]) or _is_grouped(parts[1])):
        return None
    mark: DecimalMark = "point" if parts[2] == "." else "comma"
    # The raw page prints scaled values with printf's %f, so with a point and six decimals in every locale.
    printf = re.fullmatch(r"\d+\.\d{6}", body)
    return _Spelling(mark, None if printf else mark, factor=factor)


def _is_grouped(digits: str) -> bool:
    return bool(_GROUPED.fullmatch(digits)) and len(set(digits) - set("09")) == 1


def _convert(cells: Cells, reading: _Spelling) -> Floats:
    groupers = {"point": b",", "comma": b".", None: b".,"}[reading.mark]
    text = b"\n".join(cells).translate(None, _NOT_NUMERAL + groupers).replace(b",", b".")
    values = np.fromiter(map(float, text.split(b"\n")), np.float64, len(cells))
    values[np.isinf(values)] = np.nan
    return units.scaled(values, reading.factor) if reading.factor else values
