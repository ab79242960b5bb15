"""One table of all the benchmarks of a pytest session."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace
from rich.console import Group, RenderableType

from dualmode.comparison.model import Compared, Comparison
from dualmode.report.tables.cases import after_time
from dualmode.report.tables.columns import Column, filled, numbers, texts
from dualmode.report.terminal.blocks import heading
from dualmode.report.terminal.report import case_table, flagged_columns, note_lines
from dualmode.results.groups import RowGroup
from dualmode.results.model import RunSet
from dualmode.results.note_groups import group_notes
from dualmode.results.row import Row
from dualmode.runs.names import pytest_id
from dualmode.text.units import format_time


def session_table(results: RunSet, comparisons: Mapping[str, Comparison] | None) -> RenderableType:
    """`comparisons` are by case id, if there is a saved run. pytest itself shows the errors."""
    group = RowGroup(
        ", ".join(dict.fromkeys(row.gpu for row in results.rows if row.gpu)), tuple(_by_test(results.rows))
    )
    label, *others = flagged_columns(group)
    columns = [replace(label, header="test", spare=0), *others]
    if comparisons is not None:
        at = after_time(columns)
        columns[at:at] = filled(_against_saved([_compared(row, comparisons) for row in group.rows]))
    warnings = (notes for notes in group_notes((), [group]) if notes.level == "warning")
    lines = (line for notes in warnings for line in note_lines(notes))
    return Group(heading(group.title, group.fixed_conditions), case_table(group, columns), *lines)


def _by_test(rows: Sequence[Row]) -> Iterator[Row]:
    """A test's id says its parameters. Its file is left out where the rest tells the tests apart."""
    ids = {pytest_id(row.spec) for row in rows}
    short = {name: name.partition("::")[2] for name in ids}
    apart = len(set(short.values())) == len(ids)
    for row in rows:
        label = short[pytest_id(row.spec)] if apart else pytest_id(row.spec)
        yield dataclasses.replace(row, spec=replace(row.spec, params={}, label=label))


def _compared(row: Row, comparisons: Mapping[str, Comparison]) -> Compared | None:
    rows = comparison.rows if (comparison := comparisons.get(row.spec.id)) else ()
    return next((each for each in rows if (each.variant, each.regime) == (row.variant, row.regime)), None)


def _against_saved(rows: Sequence[Compared | None]) -> Iterator[Column]:
    yield numbers("saved", (row and row.base_us for row in rows), format_time)
    yield numbers("change", (row and row.ratio and row.ratio.value - 1 for row in rows), "{:+.1%}".format)
    yield texts("since saved", (row.outcome if row else "added" for row in rows), kind="verdict")
