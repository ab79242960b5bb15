"""The warm-up and timed loops of the two regimes."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dualmode.gpu.protocol import Block, Gpu, Timing
from dualmode.runs.callers import Caller
from dualmode.runs.records import Samples, Telemetry
from dualmode.runs.settings import BenchSettings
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
    samples: Samples
    warmup_launches: int
    telemetry: Telemetry
    goal: Goal
    block_launches: int
    settling: Samples | None = None
    settled: bool = True


class _Rounds:
    """Runs rounds of one sample of each variant, in a new random order each round, so that drift favours none.

    A sample is `blocks` runs of the variant's block.
    """

    def __init__(self, gpu: Gpu, variants: Sequence[VariantBlock], reset: Reset, seed: int, blocks: int = 1) -> None:
        self._gpu, self._variants, self._reset, self._blocks = gpu, variants, reset, blocks
        self._random = random.Random(seed)
        self.round_s = blocks * sum(variant.block_s for variant in variants)
        self.restart()

    def restart(self) -> None:
        self.began_s = self._gpu.now()
        self._timings: list[list[Timing]] = [[] for _ in self._variants]

    @property
    def elapsed_s(self) -> float:
        return self._gpu.now() - self.began_s

    def run(self, rounds: int) -> list[Timing]:
        count = len(self._variants)
        order = [variant for _ in range(rounds) for variant in self._random.sample(range(count), count)]
        timings = []
        for batch in [[variant] for variant in order] if self._reset else [order]:
            if self._reset:
                self._reset()
            timings += self._gpu.time([self._variants[variant].block for variant in batch for _ in range(self._blocks)])
        for position, variant in enumerate(order):
            self._timings[variant].append(_joined(timings[position * self._blocks : (position + 1) * self._blocks]))
        self.round_s = max(sum(timing.elapsed_us for timing in timings) / 1e6 / rounds, 1e-4)
        return timings

    def series(self, origin_s: float | None = None) -> list[Samples]:
        return [
            Samples(
                launches_each=(launches := variant.block.launches * self._blocks),
                time_us=tuple(float(f"{timing.elapsed_us / launches:.7g}") for timing in timings),
                at_s=tuple(round(timing.start_s - (origin_s or self.began_s), 5) for timing in timings),
                clock_mhz=tuple(timing.clock_mhz for timing in timings),
            )
            for variant, timings in zip(self._variants, self._timings, strict=True)
        ]

    def rounds_within(self, goal: Goal) -> int:
        """What is wanted, but no more than fits in the time that is left."""
        wanted = rounds_wanted(goal, self.series(), self.elapsed_s)
        fitting = (goal.limit_s * len(self._variants) - self.elapsed_s) / self.round_s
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

    def run_paced(wanted: int) -> int:
        rounds = pacer.allow(sampled.round_s, wanted)
        pacer.spent(sampled.run(rounds))
        return rounds

    if settings.warmup is None:
        warmup_rounds = min(3, math.ceil(_WARMUP_S / max(variant.block_s for variant in variants)))
    else:
        warmup_rounds = max(math.ceil(settings.warmup / variant.block.launches) for variant in variants)
    left = warmup_rounds
    while left:
        left -= run_paced(left)

    with gpu.monitor(energy=False) as monitor:
        sampled.restart()
        while wanted := sampled.rounds_within(goal):
            run_paced(wanted)
    telemetry = monitor.telemetry()
    return [LoopResult(s, warmup_rounds * s.launches_each, telemetry, goal, s.launches_each) for s in sampled.series()]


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
        (so_far,) = sampled.series()
        settled = has_settled(so_far)
        if so_far.launches >= (settings.warmup or 0) and (settled or sampled.elapsed_s > LONGEST_SETTLING_S):
            break
    (settling,) = sampled.series(gpu.now())

    with gpu.monitor(energy=True) as monitor:
        sampled.restart()
        while sampled.rounds_within(goal):
            sampled.run(1)
    return LoopResult(
        sampled.series()[0], so_far.launches, monitor.telemetry(), goal, variant.block.launches, settling, settled
    )
