"""Which kernel of one profile is which kernel of another."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from dualmode.exports import Export

T = TypeVar("T")
K = TypeVar("K")
Triple = tuple[int, int, int] | None

_COLUMNS = ("kernel", "grid", "block", "launches", "duration_ns")


@dataclass(frozen=True)
class Launch:
    """A row of `export.launches`: one launch or, in a summary, `count` of them."""

    export: Export
    position: int
    name: str
    grid: Triple
    block: Triple
    count: int
    total_us: float


@dataclass(frozen=True)
class Kernel:
    """The launches of one kernel."""

    launches: tuple[Launch, ...]

    @property
    def count(self) -> int:
        return sum(launch.count for launch in self.launches)

    @cached_property
    def time_us(self) -> float:
        """The mean of a launch, which is all that a summary can give; NaN where none has a duration."""
        count = sum(launch.count for launch in self._timed)
        return sum(launch.total_us for launch in self._timed) / count if count else math.nan

    @cached_property
    def typical(self) -> Launch:
        """The launch of median duration, whose counters stand for all."""
        ordered = sorted(self._timed, key=lambda launch: launch.total_us / launch.count) or self.launches
        return ordered[len(ordered) // 2]

    @property
    def _timed(self) -> list[Launch]:
        return [launch for launch in self.launches if launch.total_us > 0]


KernelPair = tuple[Kernel | None, Kernel | None]


def launches_of(export: Export, positions: Sequence[int] | None = None) -> list[Launch]:
    positions = range(len(export.launches)) if positions is None else positions
    columns = (export.launches[name].to_numpy()[list(positions)] for name in _COLUMNS)
    return [
        Launch(export, position, name, grid, block, int(count), float(duration_ns) / 1e3)
        for position, name, grid, block, count, duration_ns in zip(positions, *columns, strict=True)
    ]


def pair_kernels(base: Sequence[Launch], new: Sequence[Launch]) -> list[KernelPair]:
    """By name; then by function, whatever its template arguments; then a last one on each side is taken as renamed.

    A kernel that both sides launch in the same several shapes gives a pair for each, since their times are unrelated.
    """
    first, second = _grouped(base, lambda launch: launch.name), _grouped(new, lambda launch: launch.name)
    partners = {name: name for name in second if name in first}
    for key in (_function, lambda name: ""):
        taken = set(partners.values())
        candidates = _grouped((name for name in first if name not in taken), key)
        for shared, names in _grouped((name for name in second if name not in partners), key).items():
            if len(names) == 1 and len(candidates.get(shared, ())) == 1:
                partners[names[0]] = candidates[shared][0]
    pairs: list[KernelPair] = []
    for name, launches in second.items():
        pairs += _by_shape(first.pop(partners[name]), launches) if name in partners else [(None, Kernel(launches))]
    return [*pairs, *((Kernel(launches), None) for launches in first.values())]


def _by_shape(base: tuple[Launch, ...], new: tuple[Launch, ...]) -> list[KernelPair]:
    first, second = (_grouped(side, lambda launch: (launch.grid, launch.block)) for side in (base, new))
    if first.keys() != second.keys():
        return [(Kernel(base), Kernel(new))]
    return [(Kernel(first[shape]), Kernel(launches)) for shape, launches in second.items()]


def _function(name: str) -> str:
    return re.split(r"[<(]", re.sub(r"^void |\(anonymous namespace\)|<unnamed>", "", name))[0]


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, tuple[T, ...]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return {shared: tuple(group) for shared, group in groups.items()}
