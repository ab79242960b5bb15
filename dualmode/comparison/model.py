"""What a comparison of two runs, or of two profiles, comes to."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from msgspec import Struct

from dualmode.runs.methods import Profiler
from dualmode.runs.records import Note, Value
from dualmode.runs.settings import Tool
from dualmode.statistics import Interval

Outcome = Literal[
    "new-failure",
    "not-run",
    "slower",
    "slower-clock",
    "inconclusive",
    "faster",
    "faster-clock",
    "fixed",
    "still-failing",
    "skipped",
    "added",
    "removed",
    "same",
]
"""In the order in which a reader needs them."""
Times = Literal["benchmark"] | Tool
"""Whose times a run can have."""

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
FAILING: tuple[Outcome, ...] = ("new-failure", "not-run", "slower")
KERNEL = "kernel"
"""The `what` of a difference whose two values are kernel names."""
UNPAIRED, MORE_TIME = "kernels-unpaired", "more-kernel-time"
"""The codes of notes about kernel time that no row judged."""
LAUNCHES = "launches"
"""The `what` of a difference in how often a kernel was launched."""


class Difference(Struct, frozen=True):
    """Something that was not the same on both sides, with its two values as text.

    `kernel` says whose counter it is, in a case of several kernels.
    """

    what: str
    base: str
    new: str
    kernel: str = ""

    def __str__(self) -> str:
        return f"{self.what} {self.base} → {self.new}"


class Compared(Struct, frozen=True, kw_only=True):
    """A case's variant in one regime or, between profiles, a kernel, whose `shape` is its grid and block.

    `ratio` is the new time over the base's, so above 1 is slower. `limit` is the relative change beyond which this row
    is called slower: the threshold, or its noise where that is more. `changes` has what moved most first.
    `op` and `location` are those that launched most of a kernel's time, and `other_sites` counts the rest.

    A row about a whole program has its name in `kernel`, and says which tool it is `traced_by`. For a part of the span,
    such as the idle time, `ratio` is its effect on the span. A `minor` kernel has under 1% of a timed program's time in
    kernels on both sides.
    """

    outcome: Outcome
    workload: str = ""
    params: Mapping[str, Value] = {}
    label: str | None = None
    variant: str = ""
    regime: str = ""
    kernel: str = ""
    shape: str = ""
    op: str | None = None
    location: str | None = None
    other_sites: int = 0
    traced_by: Profiler | None = None
    part_of_span: bool = False
    minor: bool = False
    base_us: float | None = None
    new_us: float | None = None
    ratio: Interval | None = None
    limit: float | None = None
    base_clock_mhz: float | None = None
    new_clock_mhz: float | None = None
    cycles_ratio: float | None = None
    cause: str | None = None
    changes: tuple[Difference, ...] = ()
    notes: tuple[Note, ...] = ()

    @property
    def failing(self) -> bool:
        return self.outcome in FAILING


@dataclass(frozen=True, kw_only=True, eq=False)
class Comparison:
    """`base` and `new` name the two sides. `times` says where every time in the rows comes from.

    It `is_gate` if a failing row fails the command that shows it.
    """

    base: str
    new: str
    times: Times | Profiler
    threshold: float
    rows: tuple[Compared, ...]
    differences: tuple[Difference, ...] = ()
    notes: tuple[Note, ...] = ()
    is_gate: bool = True

    @property
    def failed(self) -> bool:
        return any(row.failing for row in self.rows)

    @property
    def counts(self) -> dict[Outcome, int]:
        found = Counter(row.outcome for row in self.rows)
        return {outcome: found[outcome] for outcome in OUTCOMES if found[outcome]}
