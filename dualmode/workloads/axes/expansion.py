"""From workloads, `-p` options and a shapes file to the cases of a sweep.

An axis takes its values from the first of these that has any: `-p`, the shapes file, `-p` or the file for a shorthand
that sets it, its own default, the shorthand's default.
"""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dualmode.errors import UsageError
from dualmode.runs.names import case_id
from dualmode.runs.records import CaseSpec, Value, WorkloadInfo
from dualmode.text.escaping import shortened
from dualmode.workloads.axes.limits import MAX_CASES
from dualmode.workloads.axes.overrides import axis_names, parse_overrides
from dualmode.workloads.axes.ranges import Series
from dualmode.workloads.axes.shape_file import GEMM_AXES, Shape, ShapeFile
from dualmode.workloads.axes.shapes import read_shapes
from dualmode.workloads.axes.values import match_name

_COLUMNS_LENGTH = 400


@dataclass(frozen=True)
class Expansion:
    cases: tuple[CaseSpec, ...]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Grid:
    """The cases of one workload and shape: every combination of `series`. `sources` names each axis's series.

    `line` is the shape's in its file.
    """

    workload: WorkloadInfo
    sources: Mapping[str, str]
    series: Mapping[str, Series]
    label: str | None = None
    line: int | None = None

    @property
    def count(self) -> int:
        return math.prod(series.count for series in self.series.values())

    def points(self) -> Iterator[dict[str, Value]]:
        for values in itertools.product(*(series.values for series in self.series.values())):
            chosen = dict(zip(self.series, values, strict=True))
            yield {axis: chosen[source] for axis, source in self.sources.items()}


def expand_cases(
    workloads: Sequence[WorkloadInfo], overrides: Sequence[str] = (), shapes: str | None = None
) -> Expansion:
    """Every case, small problems first. `overrides` are `AXIS=V1,V2` texts; `shapes` is a path or a shipped list."""
    workloads = _distinct(workloads)
    given = parse_overrides(workloads, overrides)
    file = None if shapes is None else read_shapes(shapes, workloads)
    if (count := sum(_count(workload, given[workload.name], file) for workload in workloads)) > MAX_CASES:
        size = f"{count:,}" if count < 10**18 else "over 10^18"
        raise UsageError(
            f"This sweep has {size} cases and the limit is {MAX_CASES:,}. Use larger steps, or split the sweep."
        )
    warnings = list(file.warnings) if file else []
    grids: list[_Grid] = []
    for workload in workloads:
        options = given[workload.name]
        columns = _columns(file, workload) if file else {}
        own = list(_grids(workload, options, file, columns))
        grids += own
        if file:
            warnings += [*_column_warnings(file, workload, options, columns), *_gaps(file, own, {*options, *columns})]
        warnings += (
            f"-p {name} changes nothing for {workload.name}, because every axis that it sets is given its own value."
            for name in options
            if not any(name in grid.series for grid in own)
        )
    return Expansion(tuple(sorted(_specs(grids), key=_problem_size)), tuple(dict.fromkeys(warnings)))


def _count(workload: WorkloadInfo, options: Mapping[str, Series], file: ShapeFile | None) -> int:
    """Rows that fill the same columns have as many cases, so only the first of each kind is read."""
    columns = _columns(file, workload) if file else {}
    if file is None or columns.keys() <= options.keys():
        return next(_grids(workload, options, None, {})).count
    kinds: dict[tuple[bool, ...], list[Shape]] = {}
    for shape in file.shapes:
        kinds.setdefault(tuple(column in shape.cells for column in columns.values()), []).append(shape)
    grids = _grids(workload, options, replace(file, shapes=tuple(rows[0] for rows in kinds.values())), columns)
    return sum(grid.count * len(rows) for grid, rows in zip(grids, kinds.values(), strict=True))


def _distinct(workloads: Sequence[WorkloadInfo]) -> list[WorkloadInfo]:
    by_name: dict[str, WorkloadInfo] = {}
    for workload in workloads:
        if (other := by_name.setdefault(workload.name, workload)).target != workload.target:
            raise UsageError(
                f"{other.target} and {workload.target} have the same name. Rename one, or run them separately."
            )
    return list(by_name.values())


def _columns(file: ShapeFile, workload: WorkloadInfo) -> dict[str, str]:
    """The file's column for each axis that has one."""
    return {axis: column for column in file.columns if (axis := match_name(column, axis_names(workload)))}


def _column_warnings(
    file: ShapeFile, workload: WorkloadInfo, options: Mapping[str, Series], columns: Mapping[str, str]
) -> Iterator[str]:
    if not columns:
        yield f"{file.source} names no axis of {workload.name}, so that workload ignores the file."
    elif unused := [column for column in file.columns if column not in columns.values()]:
        names = shortened(", ".join(unused), _COLUMNS_LENGTH)
        yield f"{file.source}: {workload.name} does not use these columns: {names}."
    for axis in columns:
        if axis in options:
            yield f"{file.source}: -p {axis} overrides the column {columns[axis]}."


def _gaps(file: ShapeFile, grids: Sequence[_Grid], given: Collection[str]) -> Iterator[str]:
    """One warning for the first row that leaves an axis to a shorthand's defaults, which multiply the row."""
    for grid in grids:
        for axis, source in grid.sources.items():
            if grid.line and source != axis and source not in given:
                values = shortened(", ".join(map(str, grid.series[source].values)))
                yield (
                    f"{file.source}, line {grid.line} has no {axis}, so it runs with each default value of {source}: "
                    f"{values}."
                )
                return


def _grids(
    workload: WorkloadInfo, options: Mapping[str, Series], file: ShapeFile | None, columns: Mapping[str, str]
) -> Iterator[_Grid]:
    read = {axis.name: axis for axis in workload.axes if axis.name in columns and axis.name not in options}
    defaults = {axis.name: Series(axis.values) for axis in workload.axes if axis.values}
    if file is None or not read:
        yield _grid(workload, options, defaults)
        return
    for shape in file.shapes:
        cells = {
            name: Series((file.value(shape, columns[name], axis),))
            for name, axis in read.items()
            if columns[name] in shape.cells
        }
        grid = _grid(workload, {**cells, **options}, defaults, f"{file.source}, line {shape.line}: ")
        yield replace(grid, label=shape.label, line=shape.line)


def _grid(
    workload: WorkloadInfo, given: Mapping[str, Series], defaults: Mapping[str, Series], where: str = ""
) -> _Grid:
    shorthands = [axis for axis in workload.axes if axis.sets]
    sources = {}
    for name in (axis.name for axis in workload.axes if not axis.sets):
        candidates = [name, *(shorthand.name for shorthand in shorthands if name in shorthand.sets)]
        source = next((c for values in (given, defaults) for c in candidates if c in values), None)
        if source is None:
            raise UsageError(f"{where}{workload.name} has no value for {name}. Give one with -p {name}=VALUE.")
        sources[name] = source
    series = {**defaults, **given}
    return _Grid(workload, sources, {name: series[name] for name in sources.values()})


def _specs(grids: Sequence[_Grid]) -> Iterator[CaseSpec]:
    seen: Counter[tuple[Value, ...]] = Counter()
    for grid in grids:
        name = grid.workload.name
        for params in grid.points():
            key = (name, *params.values())
            yield CaseSpec(id=case_id(name, params, seen[key]), workload=name, params=params, label=grid.label)
            seen[key] += 1


def _problem_size(spec: CaseSpec) -> int:
    """The product of the positive integers. A GEMM counts only its extents, so that its tunings stay together."""
    sizes = {name: value for name, value in spec.params.items() if type(value) is int and value > 0}
    if all(name in sizes for name in GEMM_AXES):
        return math.prod(sizes.get(name, 1) for name in (*GEMM_AXES, "batch"))
    return math.prod(sizes.values())
