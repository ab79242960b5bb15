"""The warm-up and timed loops of the two regimes."""

import math
import random
import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from dualmode.gpu.protocol import Block, Gpu, Timing
from dualmode.runs.callers import Caller
from dualmode.runs.records import Samples, Telemetry
from dualmode.runs.settings import BenchSettings
from dualmode.timing import race
from dualmode.timing.pacing import Pacer
from dualmode.timing.stopping import LONGEST_SETTLING_S, SUSTAINED_LAUNCHES, Goal, goal_for, has_settled, rounds_wanted

_WARMUP_S = 0.003
_SUSTAINED_SAMPLE_S = 0.1
_MOST_BLOCKS = 100


Reset = Callable[[], None] | None
"""Restores the inputs that the launches change, where there are any."""


@dataclass(frozen=True)
class VariantBlock:
    """One variant's block, and about how long it takes."""

    block: Block
    block_s: float


@dataclass(frozen=True)
class LoopResult:
    """`heat` is as in a Measurement. A variant that `lost` the heat has its samples from there."""

    samples: Samples
    warmup_launches: int
    telemetry: Telemetry
    goal: Goal
    block_launches: int
    settling: Samples | None = None
    settled: bool = True
    heat: Samples | None = None
    lost: bool = False


class _Rounds:
    """Runs rounds of one sample of each variant, in a new random order each round, so that drift favours none.

    A sample is `blocks` runs of the variant's block. Variants are known by their positions, and may leave.
    """

    def __init__(self, gpu: Gpu, variants: Sequence[VariantBlock], reset: Reset, seed: int, blocks: int = 1) -> None:
        self._gpu, self._variants, self._reset, self._blocks = gpu, variants, reset, blocks
        self._random = random.Random(seed)
        self._sample_s = [blocks * variant.block_s for variant in variants]
        self.restart(range(len(variants)))

    def restart(self, among: Iterable[int] = (0,)) -> None:
        self._timings: dict[int, list[Timing]] = {at: [] for at in sorted(among)}
        self.began_s = self._shared_since_s = self._gpu.now()
        self._earlier_share_s = 0.0

    def leave(self, leaving: Iterable[int]) -> None:
        self._earlier_share_s, self._shared_since_s = self.share_s, self._gpu.now()
        for at in leaving:
            del self._timings[at]

    @property
    def share_s(self) -> float:
        """The time that each variant has had since the start. Those that take part divide it equally."""
        return self._earlier_share_s + (self._gpu.now() - self._shared_since_s) / len(self._timings)

    @property
    def round_s(self) -> float:
        return max(sum(self._sample_s[at] for at in self._timings), 1e-4)

    def run(self, rounds: int) -> list[Timing]:
        among = list(self._timings)
        order = [variant for _ in range(rounds) for variant in self._random.sample(among, len(among))]
        timings = []
        for batch in [[variant] for variant in order] if self._reset else [order]:
            if self._reset:
                self._reset()
            timings += self._gpu.time([self._variants[variant].block for variant in batch for _ in range(self._blocks)])
        for position, variant in enumerate(order):
            self._timings[variant].append(_joined(timings[position * self._blocks : (position + 1) * self._blocks]))
        for at, own in self._timings.items():
            self._sample_s[at] = sum(timing.elapsed_us for timing in own[-rounds:]) / 1e6 / rounds
        return timings

    def series(self, origin_s: float | None = None) -> dict[int, Samples]:
        return {
            at: Samples(
                launches_each=(launches := self._variants[at].block.launches * self._blocks),
                time_us=tuple(float(f"{timing.elapsed_us / launches:.7g}") for timing in timings),
                at_s=tuple(round(timing.start_s - (origin_s or self.began_s), 5) for timing in timings),
                clock_mhz=tuple(timing.clock_mhz for timing in timings),
            )
            for at, timings in self._timings.items()
        }

    def rounds_within(self, goal: Goal) -> int:
        """What is wanted, but no more than fits in the time that is left."""
        wanted = rounds_wanted(goal, list(self.series().values()), self.share_s)
        fitting = (goal.limit_s - self.share_s) * len(self._timings) / self.round_s
        return wanted and max(1, math.ceil(min(wanted, max(fitting, 0))))


def _joined(timings: Sequence[Timing]) -> Timing:
    clocks = [timing.clock_mhz for timing in timings if timing.clock_mhz]
    clock_mhz = round(statistics.harmonic_mean(clocks), 1) if clocks else None
    return Timing(sum(timing.elapsed_us for timing in timings), timings[0].start_s, clock_mhz)


def burst(
    gpu: Gpu, variants: Sequence[VariantBlock], settings: BenchSettings, reset: Reset, pacer: Pacer, caller: Caller
) -> list[LoopResult]:
    """Interleaves the variants, the first of which is the baseline."""
    sampled, goal = _Rounds(gpu, variants, reset, settings.seed), goal_for(settings, "burst", caller.burst_launches)
    loop = _BurstLoop(sampled, pacer, gpu.now, range(len(variants)))
    if settings.warmup is None:
        warmup_rounds = min(3, math.ceil(_WARMUP_S / max(variant.block_s for variant in variants)))
    else:
        warmup_rounds = max(math.ceil(settings.warmup / variant.block.launches) for variant in variants)
    loop.run(warmup_rounds)

    racing = race.is_a_race(goal, [variant.block_s for variant in variants])
    with gpu.monitor(energy=False) as monitor:
        heat, final = loop.race(goal) if racing else ({}, loop.sample(goal, loop.all))
    telemetry = monitor.telemetry()
    results = []
    for at in loop.all:
        lost = at not in final
        samples, earlier = (heat[at], None) if lost else (final[at], heat.get(at))
        each = samples.launches_each
        results.append(LoopResult(samples, warmup_rounds * each, telemetry, goal, each, heat=earlier, lost=lost))
    return results


@dataclass(frozen=True)
class _BurstLoop:
    """Rounds with the rests that keep the GPU below its power limit."""

    sampled: _Rounds
    pacer: Pacer
    now: Callable[[], float]
    all: range

    def run(self, rounds: int) -> None:
        while rounds:
            rounds -= self._run_some(rounds)

    def sample(self, goal: Goal, among: Iterable[int], origin_s: float | None = None) -> dict[int, Samples]:
        self.sampled.restart(among)
        return self._continue(goal, origin_s)

    def race(self, goal: Goal) -> tuple[dict[int, Samples], dict[int, Samples]]:
        """The samples of a heat for all, and of a final for those that did not lose it.

        The samples that chose a variant flatter it, so they are no part of its time. If none lost, none was chosen.
        """
        heat, lost = self._heat(goal)
        if not lost:
            return {}, self._continue(goal)
        began_s = self.sampled.began_s

        def final_of(among: Collection[int]) -> dict[int, Samples]:
            return self.sample(race.final_goal(goal, heat, among, self.now() - began_s), among, began_s)

        final = final_of(heat.keys() - lost)
        return heat, final if race.is_confirmed(goal, heat, final) else final_of(self.all)

    def _continue(self, goal: Goal, origin_s: float | None = None) -> dict[int, Samples]:
        while wanted := self.sampled.rounds_within(goal):
            self._run_some(wanted)
        return self.sampled.series(origin_s)

    def _heat(self, goal: Goal) -> tuple[dict[int, Samples], set[int]]:
        sampled, rough = self.sampled, race.heat_goal(goal)
        sampled.restart(self.all)
        heat = sampled.series()
        while wanted := sampled.rounds_within(rough):
            self._run_some(wanted)
            heat |= (series := sampled.series())
            sampled.leave(race.may_leave(goal, series))
        remaining = sampled.series()
        return heat, heat.keys() - remaining.keys() | race.losers(goal, remaining)

    def _run_some(self, wanted: int) -> int:
        rounds = self.pacer.allow(self.sampled.round_s, wanted)
        self.pacer.spent(self.sampled.run(rounds))
        return rounds


def sustained(gpu: Gpu, variant: VariantBlock, settings: BenchSettings, reset: Reset) -> LoopResult:
    """One variant at a time: under a power limit, variants would set each other's clock.

    The power controller swings the clock between steps. A sample spans several swings, since the median of short ones
    would be one of the steps rather than the throughput.
    """
    blocks = min(_MOST_BLOCKS, math.ceil(_SUSTAINED_SAMPLE_S / variant.block_s))
    sampled, goal = (
        _Rounds(gpu, [variant], reset, settings.seed, blocks),
        goal_for(settings, "sustained", SUSTAINED_LAUNCHES),
    )
    while True:
        sampled.run(1)
        so_far = sampled.series()[0]
        settled = has_settled(so_far)
        if so_far.launches >= (settings.warmup or 0) and (settled or sampled.share_s > LONGEST_SETTLING_S):
            break
    settling = sampled.series(gpu.now())[0]

    with gpu.monitor(energy=True) as monitor:
        sampled.restart()
        while sampled.rounds_within(goal):
            sampled.run(1)
    return LoopResult(
        sampled.series()[0], so_far.launches, monitor.telemetry(), goal, variant.block.launches, settling, settled
    )
