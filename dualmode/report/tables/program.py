"""A program's times over its runs: the span with its parts, and its kernels, copies and memsets."""

from collections.abc import Sequence

from dualmode.report.tables.columns import Column, filled, numbers, texts
from dualmode.results.launches import shape_text
from dualmode.results.repeats.times import OperationTime, ProgramTimes
from dualmode.statistics import Interval
from dualmode.text.escaping import one_line
from dualmode.text.kernel_names import short_names
from dualmode.text.phrases import format_count
from dualmode.text.units import format_margin, format_percent, format_time

CONDITIONS = (
    "Tracing lengthens the gaps between kernels, and very short kernels. The cache is as the program leaves it. "
    "These times cannot be compared with a workload's time_us."
)


def program_facts(times: ProgramTimes) -> str:
    runs = len(times.runs)
    how = f"{'median of ' * (runs > 1)}{format_count(runs, 'run')} traced under nsys"
    return " · ".join([how, *times.gpus])


def span_columns(times: ProgramTimes) -> Sequence[Column]:
    """Without the parts and pauses that the program does not have."""
    parts, pauses = ([each for each in lines if each.time_us.value] for lines in (times.parts, times.pauses))
    lines = [times.span, *parts, *(pauses if len(pauses) > 1 else ())]
    names = (("of which " if line in parts else "") + line.name for line in lines)
    return filled(
        (
            texts("on the GPU", names, kind="name"),
            *_time_columns("traced time", [line.time_us for line in lines]),
            numbers("of the span", (line.share_pct for line in lines), format_percent, kind="share"),
        )
    )


def operation_columns(operations: Sequence[OperationTime], name_limit: int) -> Sequence[Column]:
    full = [one_line(each.key.name) for each in operations]
    short = dict(zip(distinct := list(dict.fromkeys(full)), short_names(distinct, name_limit), strict=True))
    header = "kernel" if all(each.key.is_kernel for each in operations) else "kernel or copy"
    return filled(
        (
            Column(header, tuple(map(short.__getitem__, full)), full=tuple(full), kind="name"),
            texts("shape", (each.key.shape and shape_text(*each.key.shape) for each in operations)),
            numbers("launches", (each.launches for each in operations), "{:,.10g}".format, spare=2),
            *_time_columns("one launch", [each.time_us for each in operations]),
            numbers("per run", (each.total_us for each in operations), format_time, spare=1),
            numbers("of the span", (each.share_pct for each in operations), format_percent, spare=3, kind="share"),
        )
    )


def _time_columns(header: str, times: Sequence[Interval]) -> tuple[Column, Column]:
    cells, margins = (tuple(show(*time_us) for time_us in times) for show in (format_time, format_margin))
    widths = tuple(100 * time_us.half_width if margin else None for time_us, margin in zip(times, margins, strict=True))
    return (
        Column(header, cells, tuple(time_us.value for time_us in times), kind="time"),
        Column("95% CI", margins, widths, kind="margin"),
    )
