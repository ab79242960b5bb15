"""Rows of report.csv that differ only in some axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dualmode.dtypes import python_scalar
from dualmode.runs.records import Value

_CONDITIONS = ("workload", "variant", "regime", "gpu")


@dataclass(frozen=True)
class Context:
    """What the rows of a series share. `fixed` has the other axes; `distinct` names those that differ elsewhere."""

    workload: str
    variant: str
    regime: str
    gpu: str
    fixed: tuple[tuple[str, Value], ...]
    distinct: tuple[str, ...]

    @property
    def title(self) -> str:
        """Enough to tell this series from the workload's others: `gemm (dtype=bf16, k=4096)`."""
        conditions = [getattr(self, name) for name in _CONDITIONS[1:] if name in self.distinct]
        details = [*conditions, *(f"{name}={value}" for name, value in self.fixed if name in self.distinct)]
        return f"{self.workload} ({', '.join(details)})" if details else self.workload


@dataclass(frozen=True, eq=False)
class TimedRows:
    """One workload's rows that have a time, and the axes that it has."""

    rows: pd.DataFrame
    axes: tuple[str, ...]

    def numbers(self, column: str) -> "pd.Series[float]":
        """NaN where the value or the whole column is missing."""
        if column not in self.rows:
            return pd.Series(float("nan"), index=self.rows.index)
        return pd.to_numeric(self.rows[column], errors="coerce").astype(float)

    def texts(self, column: str) -> "pd.Series[str]":
        if column not in self.rows:
            return pd.Series("", index=self.rows.index)
        return self.rows[column].astype(object).map(lambda value: "" if pd.isna(value) else str(value))

    def series(self, moving: Sequence[str], values: pd.DataFrame, least: int) -> Iterator[tuple[Context, pd.DataFrame]]:
        """`values`, indexed like `rows`, in groups of `least` or more rows that differ only in the `moving` axes."""
        fixed = [axis for axis in self.axes if axis not in moving]
        keys = pd.DataFrame({name: self.texts(name) for name in (*_CONDITIONS, *fixed)})
        distinct = tuple(name for name in keys.columns if keys[name].nunique() > 1)
        numbers = keys.loc[values.index].groupby(list(keys.columns), sort=False).ngroup()
        kept = numbers.map(numbers.value_counts()) >= least
        for _, group in values[kept].groupby(numbers[kept], sort=False):
            first = group.index[0]
            workload, variant, regime, gpu = (str(keys.at[first, name]) for name in _CONDITIONS)
            others = tuple((axis, _plain(self.rows.at[first, axis])) for axis in fixed)
            yield Context(workload, variant, regime, gpu, others, distinct), group


def timed_rows(frame: pd.DataFrame, axes: Sequence[str] | None = None) -> Iterator[TimedRows]:
    """By default the axes are the columns between `variant` and `status`, but for the shorthand `size`."""
    columns = list(frame.columns)
    if not {"workload", "variant", "status", "time_us"} <= set(columns):
        return
    if axes is None:
        between = columns[columns.index("variant") + 1 : columns.index("status")]
        axes = [name for name in between if not (name == "size" and _repeats_axes(frame, name, between))]
    timed = frame[frame["status"].eq("ok") & pd.to_numeric(frame["time_us"], errors="coerce").gt(0)]
    for _, rows in timed.reset_index(drop=True).groupby("workload", sort=False):
        yield TimedRows(rows, tuple(axis for axis in axes if axis in rows and rows[axis].notna().any()))


def _repeats_axes(frame: pd.DataFrame, column: str, axes: Sequence[str]) -> bool:
    given = frame[frame[column].notna()]
    return any(given[axis].eq(given[column]).fillna(False).all() for axis in axes if axis != column)


def _plain(value: Any) -> Value:
    """An integer axis turns float in a frame where another workload lacks it."""
    value = python_scalar(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, Value) else str(value)
