"""Switch points of a size sweep: where the kernel changes, where throughput drops, and where padding pays.

Everything here is read from measured rows; nothing is interpolated.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from dualmode.studies.series import Context, TimedRows, timed_rows
from dualmode.text.phrases import format_count
from dualmode.text.units import format_number, format_percent, format_time, known

MIN_POINTS = 3
CLIFF_DROP = 0.10
# Each case has its own buffers and its own moment, which moves a time by a percent or two beyond its interval.
PADDING_GAIN = 0.03
PADDING_REACH = 1.25

Unit = Literal["TFLOP/s", "GB/s"]
_RATES: tuple[tuple[str, Unit], ...] = (("tflops", "TFLOP/s"), ("gbps", "GB/s"))


@dataclass(frozen=True)
class Point:
    """`rate` is in its sweep's unit. `kernels` is empty where the names are unknown."""

    size: int
    time_us: float
    rate: float | None
    kernels: str


@dataclass(frozen=True)
class Switch:
    """`after` is the first size that runs other kernels than `before`."""

    axis: str
    before: Point
    after: Point

    @property
    def description(self) -> str:
        return (
            f"Between {self.axis} = {self.before.size} and {self.after.size} the kernel changes "
            f"from {self.before.kernels} to {self.after.kernels}."
        )


@dataclass(frozen=True)
class Cliff:
    """From one size to the next, throughput falls by `drop_pct`, and the two intervals do not overlap."""

    axis: str
    before: Point
    after: Point
    drop_pct: float
    unit: Unit

    @property
    def description(self) -> str:
        cause = ""
        if self.before.kernels and self.after.kernels:
            cause = ", with the same kernel" if self.before.kernels == self.after.kernels else ", as the kernel changes"
        return (
            f"From {self.axis} = {self.before.size} to {self.after.size} throughput falls by "
            f"{format_percent(self.drop_pct)}, from {format_number(self.before.rate)} to "
            f"{format_number(self.after.rate)} {self.unit}{cause}."
        )


@dataclass(frozen=True)
class Sweep:
    """Sizes in rising order along `axes`, which all have the same value. `unit` is None where no work is declared."""

    context: Context
    axes: tuple[str, ...]
    unit: Unit | None
    points: tuple[Point, ...]
    switches: tuple[Switch, ...]
    cliffs: tuple[Cliff, ...]

    @property
    def description(self) -> str:
        changes = format_count(len(self.switches), "kernel change")
        if not any(point.kernels for point in self.points):
            changes = "no kernel names to compare"
        return (
            f"{self.context.title}, {' = '.join(self.axes)} from {self.points[0].size} to {self.points[-1].size} in "
            f"{len(self.points)} sizes: {changes}, {format_count(len(self.cliffs), 'cliff')}."
        )


@dataclass(frozen=True)
class Padding:
    """A slightly larger shape that took less time. The shapes have one entry for each of `axes`."""

    context: Context
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    padded: tuple[int, ...]
    time_us: float
    padded_time_us: float

    @property
    def saving_pct(self) -> float:
        return 100 * (1 - self.padded_time_us / self.time_us)

    @property
    def description(self) -> str:
        shape, padded = ("×".join(map(str, sizes)) for sizes in (self.shape, self.padded))
        return (
            f"{self.context.title}: pad {'×'.join(self.axes)} from {shape} to {padded}, which measured "
            f"{format_percent(self.saving_pct)} less time ({format_time(self.padded_time_us)} against "
            f"{format_time(self.time_us)})."
        )


@dataclass(frozen=True)
class SwitchPoints:
    """The longest sweep and the largest saving come first. A padding needs no sweep: two shapes of a list will do."""

    sweeps: tuple[Sweep, ...] = ()
    paddings: tuple[Padding, ...] = ()


def switch_points(frame: pd.DataFrame, axes: Sequence[str] | None = None) -> SwitchPoints:
    """`frame` has report.csv's columns. Of a shape that is listed twice, the first row counts."""
    sweeps: list[Sweep] = []
    paddings: list[Padding] = []
    for timed in timed_rows(frame, axes):
        rates = _RATES[::-1] if set(timed.texts("bound")) - {""} == {"memory"} else _RATES
        rate, unit = next(((timed.numbers(c), u) for c, u in rates if timed.numbers(c).gt(0).any()), (None, None))
        values = pd.DataFrame(
            {
                "time": timed.numbers("time_us"),
                "low": timed.numbers("time_ci_low_us"),
                "high": timed.numbers("time_ci_high_us"),
                "rate": np.nan if rate is None else rate,
                "kernels": timed.texts("kernels"),
                "timer": timed.texts("timer"),
                "cache": timed.texts("cache"),
            }
        )
        sizes = _size_axes(timed, values)
        sweeps += _sweeps(timed, sizes, values, unit)
        paddings += _paddings(timed, sizes, values) if unit and sizes else ()
    sweeps.sort(key=lambda sweep: -len(sweep.points))
    paddings.sort(key=lambda padding: -padding.saving_pct)
    return SwitchPoints(tuple(sweeps), tuple(paddings))


def _size_axes(timed: TimedRows, values: pd.DataFrame) -> list[str]:
    """Axes of positive integers that vary, but for those seen to leave the work alone, such as a pipeline's depth."""
    work = (values["rate"] * values["time"]).rename("work")
    sizes = []
    for axis in timed.axes:
        numbers = timed.numbers(axis)
        if numbers.nunique() < 2 or not (numbers.gt(0) & (numbers % 1).eq(0)).all():
            continue
        groups = (group for _, group in timed.series([axis], pd.concat([numbers.rename("size"), work], axis=1), 2))
        varied = next((group["work"] for group in groups if group["size"].nunique() > 1), None)
        if varied is None or not varied.max() <= varied.min() * (1 + 1e-5):
            sizes.append(axis)
    return sizes


def _sweeps(timed: TimedRows, sizes: Sequence[str], values: pd.DataFrame, unit: Unit | None) -> Iterator[Sweep]:
    """Along each size, any two or three that are equal, and all of them."""
    for count in sorted({1, 2, 3, len(sizes)} - {0}, reverse=True):
        for moving in itertools.combinations(sizes, count):
            size = timed.numbers(moving[0])
            together = np.logical_and.reduce([timed.numbers(axis).eq(size).to_numpy() for axis in moving])
            for context, group in timed.series(moving, values.assign(size=size)[together], MIN_POINTS):
                line = group.drop_duplicates("size").sort_values("size")
                if len(line) >= MIN_POINTS:
                    yield _sweep(context, moving, line, unit)


def _sweep(context: Context, moving: tuple[str, ...], line: pd.DataFrame, unit: Unit | None) -> Sweep:
    axis = " = ".join(moving)
    points = tuple(
        Point(int(size), time, rate if known(rate) else None, kernels)
        for size, time, rate, kernels in line[["size", "time", "rate", "kernels"]].itertuples(index=False)
    )
    named = itertools.pairwise(point for point in points if point.kernels)
    switches = tuple(Switch(axis, before, after) for before, after in named if before.kernels != after.kernels)
    work = line["rate"] * line["time"]
    drop = 1 - line["rate"] / line["rate"].shift()
    certain = (work / line["low"] < (work / line["high"]).shift()) & line["timer"].eq(line["timer"].shift())
    cliffs = tuple(
        Cliff(axis, points[i - 1], points[i], 100 * float(drop.iloc[i]), unit)
        for i in np.flatnonzero(certain & (drop >= CLIFF_DROP))
        if unit
    )
    return Sweep(context, moving, unit, points, switches, cliffs)


def _paddings(timed: TimedRows, sizes: Sequence[str], values: pd.DataFrame) -> Iterator[Padding]:
    extents = pd.DataFrame({axis: timed.numbers(axis) for axis in sizes})
    for context, group in timed.series(sizes, values, 2):
        group = group[~extents.loc[group.index].duplicated()]
        shapes = extents.loc[group.index].to_numpy(dtype=np.int64)
        time, low, high = (group[column].to_numpy() for column in ("time", "low", "high"))
        method = group.groupby(["timer", "cache"]).ngroup().to_numpy()
        for i, shape in enumerate(shapes):
            faster = np.flatnonzero((high < low[i]) & (time <= time[i] * (1 - PADDING_GAIN)) & (method == method[i]))
            near = faster[((shapes[faster] >= shape) & (shapes[faster] <= shape * PADDING_REACH)).all(axis=1)]
            if near.size:
                best = near[time[near].argmin()]
                pair = tuple(shape.tolist()), tuple(shapes[best].tolist())
                yield Padding(context, tuple(sizes), *pair, float(time[i]), float(time[best]))
