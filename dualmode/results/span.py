"""A program's time on the GPU, in the parts that a comparison judges.

Some gaps come once, and their length differs many times over from one run to the next: the wait for a kernel's first
launch holds its loading or compiling. These are set apart as pauses, so that they neither fail a comparison nor hide a
cost that every iteration pays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
import pandas as pd

from dualmode.exports.model import Export
from dualmode.exports.operations import is_timed
from dualmode.results.operations import gaps_and_busy_ns, gpu_operations, span_ns

_SHORTEST_PAUSE_NS = 100_000
_MOST_STALLS = 3


@dataclass(frozen=True)
class Pauses:
    """`before` is the operation that ends the longest of them."""

    total_ns: float
    before: str


@dataclass(frozen=True)
class ProgramSpan:
    """The three parts add up. `copy_ns` is the time in which copies or memsets ran and no kernel did.

    `idle_error_ns` is the root of the summed squares of the gaps' distances from their usual lengths. `loading` are the
    pauses before an operation's first launch, and `stalls` the others.
    """

    kernel_ns: float
    copy_ns: float
    idle_ns: float
    idle_error_ns: float
    loading: Pauses
    stalls: Pauses
    kernels: int
    copies: int

    @property
    def total_ns(self) -> float:
        """Without the pauses."""
        return self.kernel_ns + self.copy_ns + self.idle_ns

    @property
    def pause_ns(self) -> float:
        return self.loading.total_ns + self.stalls.total_ns

    @property
    def elapsed_ns(self) -> float:
        return self.total_ns + self.pause_ns


def program_span(*ranges: Export) -> ProgramSpan | None:
    """Of a trace, or of the ranges of one run, without the time between them.

    None for a summary, which has no start times. Several GPUs count as one, which is idle when all of them are.
    """
    operations = _end_to_end(list(map(_recorded_operations, ranges)))
    kernels = operations[operations["is_kernel"]]
    if kernels.empty or not is_timed(operations):
        return None
    gaps, busy_ns = gaps_and_busy_ns(operations)
    kernel_ns = busy_ns if len(kernels) == len(operations) else gaps_and_busy_ns(kernels)[1]
    waits, names = gaps["duration_ns"].reindex(operations.index, fill_value=0.0), operations["name"]
    first = ~names.duplicated()
    excess = waits - _usual(waits, names, first)
    loading = excess[first & (excess > _SHORTEST_PAUSE_NS)]
    # The longest are cut however long the others are. A rule that asked whether they stand out would count all of
    # them in one trace and none in the next.
    stalls = (excess[~first].nlargest(_MOST_STALLS) - _SHORTEST_PAUSE_NS).clip(lower=0)
    pauses = pd.concat([loading, stalls])
    return ProgramSpan(
        kernel_ns=kernel_ns,
        copy_ns=max(busy_ns - kernel_ns, 0.0),
        idle_ns=float(waits.sum() - pauses.sum()),
        idle_error_ns=float(np.linalg.norm(excess.sub(pauses, fill_value=0.0).iloc[1:])),
        loading=_pauses(loading, names),
        stalls=_pauses(stalls, names),
        kernels=len(kernels),
        copies=len(operations) - len(kernels),
    )


def median_span(spans: Sequence[ProgramSpan]) -> ProgramSpan:
    """Each figure is the median of its own."""

    def middle(name: str) -> float:
        return float(median(getattr(span, name) for span in spans))

    def pauses(kind: str) -> Pauses:
        ordered: list[Pauses] = sorted((getattr(span, kind) for span in spans), key=lambda each: each.total_ns)
        return Pauses(median(each.total_ns for each in ordered), ordered[len(ordered) // 2].before)

    kernel_ns, copy_ns, idle_ns, idle_error_ns = map(middle, ("kernel_ns", "copy_ns", "idle_ns", "idle_error_ns"))
    counts = round(middle("kernels")), round(middle("copies"))
    return ProgramSpan(kernel_ns, copy_ns, idle_ns, idle_error_ns, pauses("loading"), pauses("stalls"), *counts)


def _recorded_operations(export: Export) -> pd.DataFrame:
    operations = gpu_operations(export).assign(device=None)
    # A trace of torch.profiler may begin with the end of a step that it did not record.
    if export.host is not None and (recorded := operations["launched_ns"].notna()).any():
        return operations[recorded]
    return operations


def _end_to_end(ranges: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if len(ranges) == 1:
        return ranges[0]
    starts_ns = np.cumsum([0.0, *map(span_ns, ranges)])
    moved = (
        each.assign(start_ns=each["start_ns"] - each["start_ns"].min() + start_ns)
        for each, start_ns in zip(ranges, starts_ns, strict=False)
    )
    return pd.concat(moved, ignore_index=True)


def _usual(waits: pd.Series, names: pd.Series, first: pd.Series) -> pd.Series:
    """The median wait between the same two operations, without first launches. It is 0 for a pair that is met once."""
    codes = pd.factorize(names)[0]
    pairs = pd.Series(np.roll(codes, 1) * len(codes) + codes, names.index)
    later = waits[~first].groupby(pairs[~first])
    medians = later.quantile(0.5, interpolation="lower")[later.size() > 1]
    return pairs.map(medians).fillna(0.0)


def _pauses(lengths: pd.Series, names: pd.Series) -> Pauses:
    return Pauses(
        float(lengths.sum()), str(names.loc[lengths.index].iloc[int(lengths.argmax())]) if len(lengths) else ""
    )
