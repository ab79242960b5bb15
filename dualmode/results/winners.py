"""The fastest row of each problem, and the rows that cannot be told from it."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dualmode.results.configurations import configuration_axes
from dualmode.results.groups import RowGroup, axes_words
from dualmode.results.row import Row
from dualmode.results.speedups import APART_ALLOWANCE, paired_in_rounds, timed_unlike
from dualmode.statistics import MIN_SAMPLES, Interval, bounded, unpaired_speedup, verdict
from dualmode.text.escaping import one_line

Standing = Literal["best", "tied", "slower", "unlike"]
"""An `unlike` row had another timer or cache state than the best one, which may be the whole difference."""


@dataclass(frozen=True, eq=False)
class Contest:
    """Rows that solve one problem. The fastest comes first."""

    rows: tuple[Row, ...]

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Contest":
        return cls(tuple(sorted(rows, key=lambda row: _time(row).value)))

    @property
    def best(self) -> Row:
        return self.rows[0]

    @cached_property
    def standings(self) -> Mapping[Row, Standing]:
        return {row: "best" if row is self.best else _standing(row, self.best) for row in self.rows}

    def having(self, standing: Standing) -> list[Row]:
        return [row for row, own in self.standings.items() if own == standing]

    def time_over_best(self, row: Row) -> float:
        return _time(row).value / _time(self.best).value


class Winners:
    """Every row of the group that has a time is in one of the `contests`, which may be its own.

    The variants of a case solve one problem. So do cases that differ only in the axes called `configurations`.
    """

    def __init__(self, group: RowGroup) -> None:
        self._group, self.configurations = group, group.once(configuration_axes)
        problems: dict[Hashable, list[Row]] = {}
        for row in group.rows:
            if row.time and row.time.value > 0:
                problems.setdefault((self._problem(row), row.regime), []).append(row)
        self.contests = [Contest.of(rows) for rows in problems.values()]
        self.contested = [contest for contest in self.contests if len(contest.rows) > 1]
        self._contest_of = {row: contest for contest in self.contested for row in contest.rows}

    def standing(self, row: Row) -> Standing | None:
        """None for a row without a rival."""
        return contest.standings[row] if (contest := self._contest_of.get(row)) else None

    def time_over_best(self, row: Row) -> float | None:
        return contest.time_over_best(row) if (contest := self._contest_of.get(row)) else None

    def problem_name(self, row: Row) -> str:
        """Empty where the group has only one problem."""
        axes = [axis for axis in self._group.varying if axis not in self.configurations]
        return one_line(f"{axes_words(row, axes)} {self._group.regime_of(row)}")

    def configuration_name(self, row: Row) -> str:
        return one_line(f"{axes_words(row, self.configurations)} {row.variant * self._group.has_variants}")

    def _problem(self, row: Row) -> Hashable:
        if not self.configurations:
            return row.spec.id
        return frozenset(item for item in row.spec.params.items() if item[0] not in self.configurations)


def _standing(row: Row, best: Row) -> Standing:
    first, second = best.timed, row.timed
    assert first and first.samples and second and second.samples
    if timed_unlike(first, second):
        return "unlike"
    rounds = min(len(first.samples.time_us), len(second.samples.time_us))
    if best.spec.id == row.spec.id and first.interleaved and second.interleaved and rounds >= MIN_SAMPLES:
        speedup = paired_in_rounds(first, second)
    else:
        speedup = unpaired_speedup(_time(best), _time(row), APART_ALLOWANCE)
    threshold = own.threshold if (own := row.speedup or best.speedup) else row.manifest.bench.threshold
    return "slower" if verdict(speedup, threshold) == "slower" else "tied"


def _time(row: Row) -> Interval:
    assert row.time and row.samples
    return bounded(row.time, row.samples.time_us)
