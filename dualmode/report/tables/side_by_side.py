"""Different workloads on the same problems, such as cuBLAS, CUTLASS and WMMA on one list of shapes."""

from collections.abc import Sequence
from dataclasses import replace

from dualmode.report.tables.columns import Column, numbers, texts
from dualmode.results.groups import RowGroup, value_text
from dualmode.results.join import Row
from dualmode.text.escaping import one_line
from dualmode.text.units import format_number

CAPTION = "TFLOP/s on the same problem: each workload's fastest row"


def side_by_side(groups: Sequence[RowGroup]) -> Sequence[Column]:
    """A line for each problem that several workloads timed, and a column for each workload and variant.

    Rows have one problem if they agree in every axis that all the workloads have, in their flops, and in how they were
    timed. Empty for several runs or GPU models, whose times do not compare so simply.
    """
    if len(groups) < 2 or len({(id(group.rows[0].run), group.rows[0].gpu) for group in groups}) > 1:
        return ()
    shared = [axis for axis in groups[0].rows[0].spec.params if all(axis in g.rows[0].spec.params for g in groups)]
    problems: dict[object, dict[str, tuple[RowGroup, Row]]] = {}
    for group in groups:
        for row in group.rows:
            if row.tflops and row.measurement:
                values = tuple(row.spec.params.get(axis) for axis in shared)
                method = row.measurement.regime, row.measurement.timer, row.cache
                best = problems.setdefault((values, row.work.flops, method), {})
                name = f"{row.spec.workload} {row.variant}" if group.has_variants else row.spec.workload
                if name not in best or row.tflops > (best[name][1].tflops or 0):
                    best[name] = group, row
    lines = [best for best in problems.values() if len({group for group, _ in best.values()}) > 1]
    if not shared or not lines:
        return ()
    firsts = [next(iter(best.values())) for best in lines]
    columns = [texts("problem", (_problem(group, row, shared, firsts) for group, row in firsts), kind="key")]
    for name in dict.fromkeys(name for best in lines for name in best):
        found = [best.get(name) for best in lines]
        rates = numbers(one_line(name), (pair and pair[1].tflops for pair in found), format_number)
        columns.append(replace(rates, full=tuple(pair[0].name(pair[1]) if pair else "" for pair in found)))
    return columns


def _problem(group: RowGroup, row: Row, shared: Sequence[str], firsts: Sequence[tuple[RowGroup, Row]]) -> str:
    """By the axes that differ between the lines; a lone line by its size."""
    axes = [axis for axis in group.axes if set(row.shorthands.get(axis, [axis])) <= set(shared)]
    differing = [axis for axis in axes if len({other.axes.get(axis) for _, other in firsts}) > 1]
    words = [f"{axis}={value_text(row.axes[axis])}" for axis in differing or axes[:3]]
    regime = row.measurement.regime if row.measurement and "regime" in group.varying_conditions else ""
    return " ".join(filter(None, (*words, regime)))
