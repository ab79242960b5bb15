"""Different workloads on the same problems, such as cuBLAS, CUTLASS and WMMA on one list of shapes."""

from collections.abc import Sequence
from dataclasses import dataclass

from dualmode.results.groups import RowGroup, value_text
from dualmode.results.model import RunSet
from dualmode.results.row import Row


@dataclass(frozen=True)
class SharedProblem:
    """`fastest` has the best row of each workload and variant."""

    name: str
    fastest: dict[str, tuple[RowGroup, Row]]


def shared_problems(results: RunSet) -> list[SharedProblem]:
    """Those that several workloads timed. None for several runs or GPU models, whose times do not compare so simply.

    Rows have one problem if they agree in every axis that all the workloads have, in their flops, and in how they were
    timed.
    """
    groups = results.groups
    if len(groups) < 2 or len(results.runs) > 1 or len({group.rows[0].gpu for group in groups}) > 1:
        return []
    shared = [axis for axis in groups[0].rows[0].spec.params if all(axis in g.rows[0].spec.params for g in groups)]
    problems: dict[object, dict[str, tuple[RowGroup, Row]]] = {}
    for group in groups if shared else ():
        for row in group.rows:
            if row.tflops:
                values = tuple(row.spec.params.get(axis) for axis in shared)
                best = problems.setdefault((values, row.work.flops, row.regime, row.timer, row.cache), {})
                name = f"{row.spec.workload} {row.variant}" if group.has_variants else row.spec.workload
                if name not in best or row.tflops > (best[name][1].tflops or 0):
                    best[name] = group, row
    lines = [best for best in problems.values() if len({group for group, _ in best.values()}) > 1]
    firsts = [next(iter(best.values())) for best in lines]
    names = {axis for group in groups for axis in group.axes}
    differing = {axis for axis in names if len({row.axes.get(axis) for _, row in firsts}) > 1}
    return [SharedProblem(_name(*first, shared, differing), best) for first, best in zip(firsts, lines, strict=True)]


def _name(group: RowGroup, row: Row, shared: Sequence[str], differing: set[str]) -> str:
    """By the axes that differ between the problems; a lone one by its size."""
    axes = [axis for axis in group.axes if set(row.shorthands.get(axis, [axis])) <= set(shared)]
    words = [f"{axis}={value_text(row.axes[axis])}" for axis in [a for a in axes if a in differing] or axes[:3]]
    return " ".join(filter(None, (*words, group.regime_of(row))))
