"""Rows that belong in one table: those of one workload, on one GPU model, from one run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dualmode.results.derived import Derives
from dualmode.results.row import RateUnit, Row
from dualmode.runs.records import Value
from dualmode.text.escaping import one_line

# No GPU's ridge point is below this many FLOP per byte in single precision.
_SURELY_MEMORY_BOUND = 4

CONDITIONS: Mapping[str, tuple[Callable[[Row], str | None], str]] = {
    "regime": (lambda row: row.regime, "{}"),
    "timer": (lambda row: row.timer, "{} timer"),
    "cache": (lambda row: row.cache, "{} cache"),
    "check": (lambda row: row.check.verdict if row.check else None, "check {}"),
}


@dataclass(frozen=True, eq=False)
class RowGroup(Derives):
    title: str
    rows: tuple[Row, ...]

    @property
    def timed(self) -> bool:
        return any(row.measurement for row in self.rows)

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """With a shorthand such as `size` in place of the axes that it sets, if it describes every row."""
        shorthands = {n: s for n, s in self.rows[0].shorthands.items() if all(n in row.axes for row in self.rows)}
        covered = {axis for sets in shorthands.values() for axis in sets}
        params = dict.fromkeys(axis for row in self.rows for axis in row.spec.params)
        return (*shorthands, *(axis for axis in params if axis not in covered))

    @cached_property
    def varying(self) -> tuple[str, ...]:
        return tuple(axis for axis in self.axes if _varies(repr(row.axes.get(axis)) for row in self.rows))

    @cached_property
    def has_variants(self) -> bool:
        return _varies(row.variant for row in self.rows if row.variant)

    @cached_property
    def varying_conditions(self) -> tuple[str, ...]:
        return tuple(name for name in CONDITIONS if len(self._condition(name)) > 1)

    @cached_property
    def fixed_axes(self) -> str:
        first = self.rows[0].axes
        return " ".join(f"{axis}={value_text(first[axis])}" for axis in self.axes if axis not in self.varying)

    @cached_property
    def fixed_conditions(self) -> str:
        found = {name: self._condition(name) for name in CONDITIONS}
        if any(row.status == "wrong" for row in self.rows):
            del found["check"]
        text = ", ".join(CONDITIONS[name][1].format(*values) for name, values in found.items() if len(values) == 1)
        variants = {row.variant for row in self.rows} - {"", "default", self.rows[0].spec.workload}
        lone = [f"variant {one_line(name)}" for name in variants if not self.has_variants]
        inferred = "FLOPs and bytes inferred" * any(row.work_source == "inferred" for row in self.rows)
        return ", ".join(filter(None, [*lone, text.replace("check unchecked", "unchecked"), inferred]))

    @cached_property
    def memory_bound(self) -> bool:
        """Whether GB/s is the rate that matters."""
        if bounds := {row.roofline.bound for row in self.rows if row.roofline}:
            return bounds == {"memory"}
        works = [row.work for row in self.rows if row.time]
        return all(work.bytes and (work.flops or 0) < _SURELY_MEMORY_BOUND * work.bytes for work in works)

    @cached_property
    def rate_unit(self) -> RateUnit | None:
        """The rate that matters, of those that a row has."""
        units: tuple[RateUnit, ...] = ("GB/s", "TFLOP/s") if self.memory_bound else ("TFLOP/s", "GB/s")
        return next((unit for unit in units if any(row.rate(unit) for row in self.rows)), None)

    def name(self, row: Row, without: str | None = None) -> str:
        """Enough to tell `row` from the group's others; `without` leaves out an axis, and the label with it."""
        return self._names[row] if without is None else self._name(row, without)

    @cached_property
    def _names(self) -> dict[Row, str]:
        return {row: self._name(row, None) for row in self.rows}

    def _name(self, row: Row, without: str | None) -> str:
        return one_line(" ".join([*self._case_words(row, without), self.regime_of(row)])) or one_line(row.spec.workload)

    def regime_of(self, row: Row) -> str:
        """Empty where all the rows have the same."""
        return (row.regime or "") * ("regime" in self.varying_conditions)

    def case_name(self, row: Row) -> str:
        """Without the regime, for a profile, which both regimes share."""
        return one_line(" ".join(filter(None, self._case_words(row, None))) or row.spec.workload)

    def _case_words(self, row: Row, without: str | None) -> list[str]:
        words = axes_words(row, (axis for axis in self.varying if axis != without))
        label = [row.spec.label] if row.spec.label and without is None else []
        return [*label, words] + ([row.variant] if self.has_variants else [])

    def _condition(self, name: str) -> set[str]:
        return {value for row in self.rows if row.status == "ok" and (value := CONDITIONS[name][0](row))}


def group_rows(rows: Sequence[Row], place: str = "") -> list[RowGroup]:
    """Of one run. `place` tells it from others."""
    members: dict[tuple[str, str | None], list[Row]] = {}
    for row in rows:
        members.setdefault((row.spec.workload, row.gpu), []).append(row)
    return [
        RowGroup(one_line(workload + f" on {gpu}" * bool(gpu) + f" ({place})" * bool(place)), tuple(found))
        for (workload, gpu), found in members.items()
    ]


def full_name(groups: list[RowGroup], group: RowGroup, row: Row) -> str:
    """Enough to tell `row` from every other in the report."""
    name, workload = group.name(row), one_line(row.spec.workload)
    if len(groups) == 1:
        return name
    prefix = group.title if sum(other.rows[0].spec.workload == row.spec.workload for other in groups) > 1 else workload
    return prefix if name == workload else f"{prefix} {name}"


def axes_words(row: Row, axes: Iterable[str]) -> str:
    return " ".join(f"{axis}={value_text(row.axes[axis])}" for axis in axes if axis in row.axes)


def value_text(value: Value) -> str:
    return f"{value:.12g}" if isinstance(value, float) else one_line(value) if isinstance(value, str) else str(value)


def _varies(values: Iterable[object]) -> bool:
    return len(set(values)) > 1
