"""ncu's source page: a table for each launch and source file, with a row for each CUDA line or SASS instruction."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from dualmode.errors import UsageError
from dualmode.exports.listing import Listing
from dualmode.exports.model import LAUNCHES, SOURCE, Export, frame
from dualmode.exports.ncu.instructions import read_listings
from dualmode.exports.tables.table import HeaderBlock, Table, TableForm
from dualmode.statistics import Floats

_TEXT = ("Address Space", "Access Operation", "Access Size")
_TEXT_KEYS = {"source", *map(str.lower, _TEXT)}
_NOT_COUNTERS = {"", "#", "address", "l2 explicit evict policies"}


@dataclass(frozen=True)
class _FunctionRows:
    """One function's rows from one file, for one launch."""

    block: HeaderBlock
    table: Table
    end_row: int
    offset: int  # the rows of the tables before its own

    @property
    def values(self) -> Floats:
        return self.table.values[self.block.first_row : self.end_row]

    def repeats(self, before: "_FunctionRows") -> bool:
        """ncu can print a launch's SASS twice in a row. Two launches would differ in their samples."""
        if self.table is not before.table or self.block.preamble != before.block.preamble:
            return False
        sampled = any("sampl" in key for key in self.table.keys)
        return sampled and np.array_equal(self.values, before.values, equal_nan=True)


def read_source(tables: Sequence[Table]) -> Export:
    """The page does not number its launches: a function that comes again with the same file is its next launch."""
    path = tables[0].path
    parts = [_columns(table) for table in tables]
    names = dict.fromkeys(name for part in parts for name in part)
    if names.keys() <= SOURCE.keys():
        raise UsageError(f"{path} has source text but no counters. Export it with `--print-source cuda,sass`.")
    seen: Counter[tuple[str, str | None]] = Counter()
    launches: dict[tuple[str, int], int] = {}
    places, spans, kernel = [], [], ""
    for function in _functions(tables):
        preamble = function.block.preamble
        kernel = preamble.get("function name") or preamble.get("kernel name") or kernel
        file = preamble.get("file path") or preamble.get("file name")
        places.append((kernel, launches.setdefault((kernel, seen[kernel, file]), len(launches)), file))
        seen[kernel, file] += 1
        spans.append(function.offset + np.arange(function.block.first_row, function.end_row))
    rows = np.concatenate(spans)
    place = np.repeat(np.array(places, object), [len(span) for span in spans], axis=0)
    columns = {"kernel": place[:, 0], "launch": place[:, 1], "file": place[:, 2]} | {
        name: np.concatenate([part.get(name, np.full(len(part["text"]), np.nan)) for part in parts])[rows]
        for name in names
    }
    kernels = frame(LAUNCHES, {"kernel": [kernel for kernel, _ in launches]})
    return Export(path, "ncu", "source", launches=kernels, source=frame(SOURCE, columns))


def _functions(tables: Sequence[Table]) -> list[_FunctionRows]:
    """In the order of the page."""
    found, offset = [], 0
    for table in tables:
        ends = [*(block.first_row for block in table.blocks[1:]), len(table)]
        found += [_FunctionRows(block, table, end, offset) for block, end in zip(table.blocks, ends, strict=True)]
        offset += len(table)
    found = sorted((function for function in found if len(function.values)), key=lambda function: function.block.line)
    return [found[0], *(function for before, function in pairwise(found) if not function.repeats(before))]


def _columns(table: Table) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {"line": table.number("line no"), "text": table.text("source")}
    for column, at in enumerate(table.numeric):
        if table.keys[at] != "line no":
            columns.setdefault(table.headings[at].printed, table.values[:, column])
    for name in _TEXT:
        if table.find(name.lower()) is not None:
            columns[name] = table.text(name.lower(), lambda cell: None if cell in ("", "-") else cell)
    return columns


def with_listings(source: Export, page: Iterable[str]) -> Export:
    """`source` was read from `page`. If a spreadsheet or a filter has been over its instructions, the lines must do."""
    try:
        found = list(read_listings(page))
    except ValueError:
        return source
    found = [*found[:1], *(each for before, each in pairwise(found) if not _repeats(each[1], before[1]))]
    targets = launch_targets(source.launches, [kernel for kernel, _ in found])
    placed = {int(at): listing for at, (_, listing) in zip(targets, found, strict=True) if not np.isnan(at)}
    return replace(source, listings={at: partial(placed.__getitem__, at) for at in placed})


def _repeats(listing: Listing, before: Listing) -> bool:
    """As `_FunctionRows.repeats`."""
    if listing.code is not before.code or any(listing.code.chains) or not any("ampl" in n for n in listing.counters):
        return False
    return all(np.array_equal(counts, before.counters.get(label, ())) for label, counts in listing.counters.items())


def launch_targets(launches: pd.DataFrame, names: Sequence[str]) -> Floats:
    """The row in `launches` of each of a page's own launches, whose kernels are `names`.

    Where the page has another number of launches of a kernel, it is not known which they are.
    """
    theirs = launches.groupby("kernel", sort=False).indices
    ours = pd.Series(names, dtype=object).groupby(np.array(names, object), sort=False).indices
    targets = np.full(len(names), np.nan)
    for name, members in ours.items():
        if len(theirs.get(name, ())) == len(members):
            targets[members] = theirs[name]
    return targets


def relaunched(source: Export, targets: Floats, names: Sequence[str]) -> pd.DataFrame:
    """The source rows, pointing into another table of launches."""
    own = source.source["launch"].to_numpy(int)
    return source.source.assign(launch=targets[own], kernel=np.array(names, object)[own])


def _form(key: str) -> TableForm:
    return TableForm(
        "ncu",
        "source",
        read_source,
        (key, "source"),
        key,
        None,
        _TEXT_KEYS.__contains__,
        lambda k: k not in _NOT_COUNTERS,
    )


FORMS = (_form("line no"), _form("address"))
