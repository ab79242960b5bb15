"""A program's times over its runs, in the terminal."""

from collections.abc import Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.text import Text

from dualmode.report.tables.program import CONDITIONS, operation_columns, program_facts, span_columns
from dualmode.report.terminal.blocks import NAME_WIDTH, heading, more
from dualmode.report.terminal.fitting import FittedTable
from dualmode.results.repeats.times import ProgramTimes
from dualmode.text.units import format_time

_MOST_OPERATIONS, _MOST_SHAPES = 12, 8


def times_blocks(title: str, times: ProgramTimes) -> Iterator[RenderableType]:
    yield Stack(heading(title, program_facts(times)), Text(CONDITIONS, "dim"))
    yield FittedTable(span_columns(times))
    shown, rest = times.operations[:_MOST_OPERATIONS], times.operations[_MOST_OPERATIONS:]
    where = f"with {format_time(times.total_us(rest))} per run, in program.csv"
    yield Stack(FittedTable(operation_columns(shown, NAME_WIDTH + 8), folds_to=NAME_WIDTH - 6), *more(len(rest), where))
    if shapes := times.shapes:
        table = FittedTable(operation_columns(shapes[:_MOST_SHAPES], NAME_WIDTH - 10))
        left_out = max(len(shapes) - _MOST_SHAPES, 0)
        yield Stack(heading("by grid and block"), table, *more(left_out, "in program.csv"))
