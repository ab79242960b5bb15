"""A group's timed rows, in series that differ only in some axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dualmode.results.groups import RowGroup, value_text
from dualmode.results.row import Row
from dualmode.statistics import Interval


@dataclass(frozen=True)
class Point:
    """A row that has a time."""

    row: Row
    time: Interval

    def size(self, axis: str) -> int | None:
        """The axis's value, if it is a whole number above 0."""
        value = self.row.spec.params.get(axis)
        return int(value) if isinstance(value, int | float) and value > 0 and value % 1 == 0 else None


class TimedRows:
    def __init__(self, group: RowGroup) -> None:
        self.points = [Point(row, row.time) for row in group.rows if row.time and row.time.value > 0]
        self.axes = tuple(dict.fromkeys(axis for point in self.points for axis in point.row.spec.params))
        self._words = {point.row: self._describe(point.row) for point in self.points}
        self._varying = [len(set(words)) > 1 for words in zip(*self._words.values(), strict=True)]

    def series(self, moving: Sequence[str], points: Sequence[Point], least: int) -> Iterator[tuple[str, list[Point]]]:
        """Each with a title that tells it from the others, such as `gemm (dtype=bf16, k=4096)`.

        Of a case that is listed twice, the first row counts. A series of fewer than `least` points is left out.
        """
        told = [at for at, name in enumerate((None, None, *self.axes)) if self._varying[at] and name not in moving]
        found: dict[tuple[str, ...], dict[object, Point]] = {}
        for point in points:
            words, params = self._words[point.row], point.row.spec.params
            found.setdefault(tuple(words[at] for at in told), {}).setdefault(tuple(map(params.get, moving)), point)
        for words, members in found.items():
            if len(members) >= least:
                workload = points[0].row.spec.workload
                yield f"{workload} ({', '.join(words)})" if words else workload, list(members.values())

    def _describe(self, row: Row) -> tuple[str, ...]:
        axes = (f"{axis}={value_text(row.spec.params.get(axis, ''))}" for axis in self.axes)
        return row.variant, row.regime or "", *axes
