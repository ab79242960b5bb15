"""The verdict on two times from different processes.

A gate must neither cry wolf nor let a regression through. So a row is slower when its measured change is above the
threshold and is also more than noise gives in any of the rows compared. The whole interval need not clear the
threshold, as it must in a live comparison: there more samples can narrow it, and here nothing can.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from dualmode.comparison.model import Compared, Outcome
from dualmode.runs.records import Note
from dualmode.statistics import MIN_SAMPLES, Interval, paired_speedup, unpaired_speedup, verdict, widening
from dualmode.text.phrases import format_count

# What equal work differs by, 95% of the time, for reasons that no run's own samples show. They add in quadrature.
PROCESS_ALLOWANCE = 0.02  # each process gets other physical pages, and finds the card at another temperature
LAUNCH_ALLOWANCE_US = 0.1  # the gap between launches moves too, which matters to a kernel of a few microseconds
CLOCK_ALLOWANCE = 0.03  # a clock that the power limit sets depends on the card's recent past
CARD_ALLOWANCE = 0.02  # two cards of one model

MEMORY_BOUND_PCT = 50
"""Above this share of the peak DRAM bandwidth, a slower SM clock is no excuse for a longer time."""

_CLOCK_JITTER = 0.01


class ComparedTime(Struct, frozen=True):
    """One side of a row. `memory_bound` work does not follow the SM clock, so its cycles say nothing.

    `runs_us` is the time in each run of a program, by the run's number.
    """

    time_us: Interval
    gpu: str | None = None
    card: str | None = None
    clock_mhz: float | None = None
    power_limited: bool = False
    memory_bound: bool = False
    runs_us: Mapping[int, float] = {}


@dataclass(frozen=True, kw_only=True)
class RegressionGate:
    """`allowance` replaces the built-in ones; a row gets one in `rows` of the false alarms.

    `in_turn` says that one command ran two programs alternately. Whatever drifts then cancels between the two runs of a
    round, and the spread of the rounds is all the noise there is. `repeated` says that a side has several runs.
    """

    threshold: float
    allowance: float | None = None
    rows: float = 1
    in_turn: bool = False
    repeated: bool = False

    def judge(self, row: Compared, base: ComparedTime, new: ComparedTime) -> Compared:
        """`row` with its times and its outcome."""
        timed = partial(
            replace,
            row,
            base_us=base.time_us.value,
            new_us=new.time_us.value,
            base_clock_mhz=base.clock_mhz,
            new_clock_mhz=new.clock_mhz,
        )
        rounds = self.rounds(base, new)
        ratio = self._ratio(base, new, rounds)
        if ratio.high is None:
            note = Note("no-time", "A side has no usable time.", "Measure it again.")
            return timed(outcome="inconclusive", notes=(*row.notes, note))
        limit = max(self.threshold, (ratio.high / ratio.value) ** widening(self.rows, len(rounds) or None) - 1)
        inside = verdict(ratio, self.threshold) == "same"
        outcome = _beyond(ratio.value, limit) or ("same" if inside else "inconclusive")
        if not (base.clock_mhz and new.clock_mhz) or (base.gpu and new.gpu and base.gpu != new.gpu):
            return timed(outcome=outcome, ratio=ratio, limit=limit)
        clocks = new.clock_mhz / base.clock_mhz
        row = timed(outcome=outcome, ratio=ratio, limit=limit, cycles_ratio=ratio.value * clocks)
        if abs(clocks - 1) <= _CLOCK_JITTER or base.memory_bound or new.memory_bound:
            return row
        return _allow_for_clock(row, ratio.value * clocks, limit)

    def unsettled(self, rows: Sequence[Compared]) -> list[Note]:
        """What would settle the inconclusive rows."""
        limits = [(row.limit, row.minor) for row in rows if row.outcome == "inconclusive" and row.limit]
        if not limits:
            return []
        evidence = f"In {format_count(len(limits), 'row')}, the 95% interval includes the threshold."
        if main := [limit for limit, minor in limits if not minor]:
            others = ", except in a kernel with under 1% of the time" * (len(main) < len(limits))
            evidence += f" A change above {max(main):.1%} would have been called slower{others}."
        else:
            evidence += " Each is a kernel with under 1% of the time."
        advice = (
            "To settle it, time the old and the new code as variants of one case, or raise --threshold. "
            "If repeated runs on this machine agree more closely, lower --allowance."
        )
        if self.in_turn:
            advice = "To settle it, raise --runs or --threshold."
        elif self.repeated:
            advice = "To settle it, run both builds in turn with `dualmode bench --baseline`, or raise --threshold."
        return [Note("inconclusive", evidence, advice, "info")]

    def rounds(self, base: ComparedTime, new: ComparedTime) -> list[int]:
        """The numbers of the runs that were made in turn, if they are enough for an interval."""
        shared = [number for number in base.runs_us if number in new.runs_us]
        return shared if self.in_turn and len(shared) >= MIN_SAMPLES else []

    def _ratio(self, base: ComparedTime, new: ComparedTime, rounds: Sequence[int]) -> Interval:
        if not rounds:
            return unpaired_speedup(new.time_us, base.time_us, self._allowance(base, new))
        ratio = paired_speedup(*([side.runs_us[number] for number in rounds] for side in (new, base)))
        return unpaired_speedup(ratio, Interval(1.0, 1.0, 1.0), self.allowance) if self.allowance else ratio

    def _allowance(self, base: ComparedTime, new: ComparedTime) -> float:
        if self.allowance is not None:
            return self.allowance
        return math.hypot(
            PROCESS_ALLOWANCE,
            LAUNCH_ALLOWANCE_US / max(base.time_us.value, new.time_us.value, LAUNCH_ALLOWANCE_US),
            CLOCK_ALLOWANCE if base.power_limited or new.power_limited else 0.0,
            0.0 if base.card == new.card else CARD_ALLOWANCE,
        )


def _beyond(ratio: float, limit: float) -> Outcome | None:
    if ratio > 1 + limit:
        return "slower"
    return "faster" if ratio < 1 / (1 + limit) else None


def _allow_for_clock(row: Compared, cycles: float, limit: float) -> Compared:
    """The code's own change lies between that of the time and that of the cycles, so both must agree to blame it."""
    in_cycles = _beyond(cycles, limit)
    evidence = (
        f"The SM clock went from {row.base_clock_mhz:,.0f} to {row.new_clock_mhz:,.0f} MHz, "
        f"and the cycles changed by {cycles - 1:+.1%}."
    )
    advice = "Run both again at one clock, or interleave them as variants of one case."
    outcome: Outcome
    if row.outcome == "slower" and in_cycles != "slower":
        outcome, note = "slower-clock", Note("slower-clock", evidence, advice)
    elif row.outcome != "slower" and in_cycles == "slower":
        outcome, note = "inconclusive", Note("faster-clock", f"{evidence} That may hide slower code.", advice)
    elif row.outcome == "faster" and in_cycles is None:
        outcome, note = "faster-clock", Note("faster-clock", evidence, advice, "info")
    else:
        return row
    return replace(row, outcome=outcome, notes=(*row.notes, note))
