"""Reads a block of lines that holds nothing but whole rows in one call, which is most of a large trace."""

import io
from typing import Any

import numpy as np
import pandas as pd

from dualmode.exports.tables.table import Coded, Table
from dualmode.statistics import Floats

# With a decimal mark that no file has, pandas converts only whole numbers, and leaves the rest to the NumberReader.
_NO_MARK = "\x01"
_NOT_KEPT = "S1"


def add_block(table: Table, first_line: int, block: str) -> int:
    """Returns the number of rows, or 0 if any line needs a closer look. The table's last column must hold its names."""
    if not block.endswith("\n") or "\0" in block or _NO_MARK in block:
        return 0
    width = len(table.keys)
    texts = [at for at, key in enumerate(table.keys) if table.form.is_text(key)]
    kinds = {at: "category" if at in texts else _NOT_KEPT for at in range(width) if at not in table.numeric}
    empty: dict[Any, list[str]] = {at: [""] for at in table.numeric}
    try:
        rows = pd.read_csv(
            io.BytesIO(block.encode()),
            sep=table.delimiter,
            header=None,
            dtype=kinds,
            decimal=_NO_MARK,
            keep_default_na=False,
            na_values=empty,
            skipinitialspace=True,
            low_memory=False,
        )
    except (ValueError, OverflowError):
        return 0
    if rows.shape != (block.count("\n"), width):
        return 0
    key = rows[table.find(table.form.key)]
    if key.dtype.kind != "i" or key.min() < 0:
        return 0
    coded = {at: Coded(rows[at].array.codes, rows[at].array.categories.to_numpy(object)) for at in texts}
    if not all(map(is_name, coded[width - 1].cells)):
        return 0
    table.add_columns(range(first_line, first_line + len(rows)), [_numbers(rows[at]) for at in table.numeric], coded)
    return len(rows)


def is_name(cell: str) -> bool:
    return bool(cell.strip(" \t0123456789.,+-"))


def _numbers(column: pd.Series) -> Floats | Coded:
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float)
        return np.where(np.isinf(values), np.nan, values)
    codes, cells = pd.factorize(column.to_numpy(object))
    return Coded(codes, np.array([*map(str, cells), ""], object))  # an empty cell has the code -1
