"""Replaying a timed block under CUPTI: what it ran, and whether it is slower after the cache has been emptied."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from dualmode.gpu.protocol import Block, Enqueue, Gpu
from dualmode.timing.launches import TracedBlock
from dualmode.timing.loop import Reset

_TRIES = 3
_COLD_WITHIN = 0.05
_NOISE_US = 0.1
_FIRST_LAUNCH_US = 0.6  # for each distinct kernel and once more: emptying the cache also removes their code
_OVERLAP_SHARE, _OVERLAP_US = 0.03, 0.2  # any two kernels of a graph overlap by up to 0.1 µs


@dataclass(frozen=True)
class ColdProof:
    """The kernels' time in the rotation and after eviction. `allowed_us` is the most that leaves the rotation cold."""

    rotating_us: float
    evicted_us: float
    allowed_us: float

    @property
    def excess_us(self) -> float:
        return self.evicted_us - self.allowed_us

    @property
    def holds(self) -> bool:
        return self.excess_us <= 0


@dataclass(frozen=True)
class Replay:
    """`timed` is the block as it was timed, and `earlier` the run of it before that.

    Where its launches overlap each other, `apart` has them one at a time.
    """

    timed: TracedBlock
    earlier: TracedBlock
    clock_mhz: float | None
    proof: ColdProof | None = None
    apart: TracedBlock | None = None


@dataclass(frozen=True)
class Tracer:
    """`reset` comes before every timed block. `refresh` undoes all that launches have written, outputs included.

    `rest` waits until the GPU may take that many seconds of load.
    """

    gpu: Gpu
    copies: int
    reset: Reset
    refresh: Callable[[], None]
    rest: Callable[[float], None]

    def replay(self, block: Block, block_s: float, prove: bool, another_call: Callable[[], Enqueue]) -> Replay:
        """Raises TraceUnavailableError. A proof that fails is tried again, since one launch is a noisy sample."""
        replays = []
        for _ in range(_TRIES):
            self.rest(2 * block_s)
            replays.append(found := self._twice(block, prove))
            if found.proof is None or found.proof.holds:
                break
        best = min(replays, key=lambda replay: replay.proof.excess_us if replay.proof else 0)
        if best.timed.shared_us <= _OVERLAP_US + _OVERLAP_SHARE * best.timed.running_us:
            return best
        self.rest(2 * block_s)
        return Replay(best.timed, best.earlier, best.clock_mhz, best.proof, self._apart(block, another_call()))

    def _twice(self, block: Block, prove: bool) -> Replay:
        """Tracing lengthens the gaps between kernels, which is why the events time other runs than these."""
        first = self.gpu.evicting(block) if prove else block
        self.refresh()
        if self.reset:
            runs = self.gpu.trace([first])
            self.reset()
            runs += self.gpu.trace([block])
        else:
            runs = self.gpu.trace([first, block])
        earlier, timed = (TracedBlock(run.activities, block.launches) for run in runs)
        slower_clock = max(1.0, (runs[1].clock_mhz or 0) / (runs[0].clock_mhz or float("inf")))
        return Replay(timed, earlier, runs[1].clock_mhz, self._proof(earlier, timed, slower_clock) if prove else None)

    def _proof(self, evicted: TracedBlock, timed: TracedBlock, slower_clock: float) -> ColdProof | None:
        """Only the first launch after eviction finds the arrays cold that do not rotate. The next ones, each on a copy
        of its own, show more finely whether the copies were enough.
        """
        if not (evicted.sums_us and timed.sums_us):
            return None
        steady = timed.kernel_us
        allowed = steady * (1 + _COLD_WITHIN) * slower_clock + _NOISE_US
        first, others = evicted.sums_us[0], evicted.sums_us[1 : self.copies]
        proofs = [ColdProof(steady, first, allowed + _FIRST_LAUNCH_US * (1 + len(timed.kernel_counts())))]
        proofs += [ColdProof(steady, median(others), allowed)] if others else []
        return max(proofs, key=lambda proof: proof.excess_us)

    def _apart(self, block: Block, call: Enqueue) -> TracedBlock:
        def then_empty_kernel() -> None:
            call()
            self.gpu.launch_empty()  # an ordinary kernel starts only when the one before it has ended

        self.gpu.launch_empty()
        with self.gpu.record(then_empty_kernel, block.launches, block.timer) as apart:
            return self._twice(self.gpu.evicting(apart) if block.evicts else apart, prove=False).timed
