"""Running a timed block once more, or a variant once, on chosen data, and finding what it wrote."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

from dualmode.checking import faults
from dualmode.checking.values import device_values
from dualmode.gpu.protocol import Array, Block, Gpu
from dualmode.runs.methods import TIMERS
from dualmode.workloads.buffers.rotating_call import RotatingCall, Rotation
from dualmode.workloads.case import Case

NAN_BYTE = 0xFF  # NaN in every floating type
LARGE_BYTE = 0x7B  # a large finite number in every one


@dataclass(frozen=True)
class TimedVariant:
    """`changed` are the inputs that a call changes; `fresh` says of each array that it returns whether it made it.

    A `stateful` one has state that cannot be put back between two runs of its block. One that `grows` holds more
    with each call. `time_us` is one timed launch's, and `kernel_us` what the trace gave for its `kernels`.
    """

    block: Block
    call: RotatingCall
    changed: tuple[int, ...]
    fresh: tuple[bool, ...]
    stateful: bool = False
    grows: bool = False
    time_us: float = 0.0
    kernel_us: float | None = None
    kernels: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReplayData:
    """Halving keeps most structure: signs, zeros, symmetry, and an array's likeness to a packed copy.

    `factors` pairs inputs with a factor for each. With `least`, it applies to that plus the values' sizes.
    `shrink` is one more factor for all floating inputs.
    """

    halve: bool = False
    reverse: int | None = None
    factors: tuple[tuple[int, float], ...] = ()
    least: float | None = None
    shrink: float = 1.0
    name: str = "the given inputs"

    def __str__(self) -> str:
        return self.name


GIVEN = ReplayData()


class Replayer:
    """`reset` restores the state that launches change. `overwritten` are the inputs that turned out to be outputs."""

    def __init__(
        self, gpu: Gpu, case: Case, rotation: Rotation, variants: Collection[TimedVariant], reset: Callable[[], None]
    ) -> None:
        operands, sets = rotation.operands, rotation.sets
        self._gpu, self._arrays, self._case, self._operands, self._sets = gpu, gpu.arrays, case, operands, sets
        self.rotation, self._variants, self._reset = rotation, variants, reset
        self._scattered = False
        self.overwritten = {
            i
            for variant in variants
            for i in operands.inputs
            if i in variant.changed or any(self._shares(r, [sets[0][i]]) for r in variant.call.returned[0])
        }

    def load(self, data: ReplayData, copy: int) -> Sequence[Array]:
        """An argument that turned out to be an output may hold the answer already, so it is scaled differently."""
        factors = dict(data.factors)
        for i in sorted(self._operands.inputs, key=lambda i: i == data.reverse or i in factors):
            halved = data.halve and self._operands.layouts[i].floating
            scale = (0.25 if i in self.overwritten else 0.5) if halved else factors.get(i, 1.0)
            scale *= data.shrink if self._operands.layouts[i].floating else 1
            least = data.least if i in factors else None
            self._arrays.assign(self._sets[copy][i], self._operands.arrays[i], scale, i == data.reverse, least)
        return self._sets[copy]

    @contextmanager
    def loaded(self, data: ReplayData) -> Iterator[Sequence[Array]]:
        """The first copy, also in the place of the held arrays, since the reference may use those too."""
        self._reset()
        with ExitStack() as stack:
            arrays = self.load(data, 0)
            for variant in self._variants:
                stack.enter_context(variant.call.binding.to(0))
            yield arrays

    def run(
        self,
        variant: TimedVariant,
        data: ReplayData,
        poison: int | None,
        run: Callable[[Block], object] | None = None,
        also: Sequence[int] = (),
    ) -> list[int]:
        """Gives the copies to look at, with the last launch's: a callable's own buffer keeps only that result.

        The copies in `also` get the data and the poison too.
        """
        launches, count = variant.block.launches, len(self._sets)
        if not TIMERS[variant.block.timer].replays:
            variant.call.cursor.position = 0
        copies = sorted({0, min(count, launches) - 1, (launches - 1) % count})
        if self.rotation.windowed:
            copies = [copy for copy in copies if copy in (0, count - 1)]
        if self._scattered:
            self.rotation.restore(self._operands.inputs)
        self._scattered = bool(set(also) - set(copies))
        self._reset()
        for copy in {*copies, *also}:
            self._poison(self.poisonable(variant, copy), poison)
            self.load(data, copy)  # afterwards, since an output may be a view of an input
        if run:
            run(variant.block)
        else:
            self._gpu.time([variant.block])
        most = max(self._count_returned(variant, copy) for copy in copies)
        return [copy for copy in copies if self._count_returned(variant, copy) == most]

    def require_intact_inputs(self, copies: Sequence[int]) -> None:
        """After a run on the given data."""
        for i in self._operands.read_only if self._case.updates != "any" else ():
            if not all(self._arrays.same(self._sets[copy][i], self._operands.arrays[i]) for copy in copies):
                raise faults.input_overwritten(self._operands.name_of(i))

    def call_once(
        self,
        variant: TimedVariant,
        data: ReplayData,
        copy: int = 0,
        around: Callable[[Sequence[Array]], AbstractContextManager[object]] = lambda arrays: nullcontext(),
    ) -> list[Array]:
        """The results of one plain call. They last until the next run."""
        self._reset()
        self._poison([self._sets[copy][i] for i in self._operands.outputs] + self._own(variant, copy), NAN_BYTE)
        with around(self.load(data, copy)):
            returned = variant.call.once(copy)
        return self._results(variant, copy, returned)

    def poisonable(self, variant: TimedVariant, copy: int) -> list[Array]:
        """Of the arrays that a call makes, only a graph's are the same memory at the next run."""
        if self._operands.results:
            return [self._sets[copy][i] for i in self._operands.outputs]
        made = self._returned(variant, copy, fresh=True) if TIMERS[variant.block.timer].replays else []
        return made + self._own(variant, copy)

    def results(self, variant: TimedVariant, copy: int) -> list[Array]:
        return self._results(variant, copy, variant.call.returned[copy])

    def input_behind(self, result: Array, copy: int) -> int | None:
        """The input that was changed in place to give it."""
        place = self._arrays.layout(result)
        return next((i for i in self._operands.inputs if self._arrays.layout(self._sets[copy][i]) == place), None)

    def _results(self, variant: TimedVariant, copy: int, returned: Sequence[object]) -> list[Array]:
        """Without a reference, nothing says that the rest of what a callable returns is a result."""
        if self._operands.results:
            found = [self._sets[copy][i] for i in self._operands.results]
        elif variant.changed and not any(map(self._arrays.layout, returned)):
            found = [self._sets[copy][i] for i in variant.changed]
        else:
            found = list(returned)
        if self._case.reference:
            return device_values(self._arrays, found)
        return [array for array in found if (layout := self._arrays.layout(array)) and layout.dtype]

    def _poison(self, arrays: Sequence[Array], byte: int | None) -> None:
        for array in arrays if byte else ():
            self._arrays.poison(array, byte or 0)

    @contextmanager
    def keeping_own_buffers(self, variant: TimedVariant) -> Iterator[None]:
        """They may be the caller's, who must not find poison in them."""
        saved = [(array, self._arrays.clone(array)) for array in self._own(variant, 0)]
        try:
            yield
        finally:
            for array, values in saved:
                self._arrays.assign(array, values)

    def _own(self, variant: TimedVariant, copy: int) -> list[Array]:
        """Buffers that the callable keeps and returns. Without a reference they may be state that it reads."""
        if self._case.reference is None or self._operands.results:
            return []
        return [a for a in self._returned(variant, copy, fresh=False) if not self._shares(a, self._sets[copy])]

    def _returned(self, variant: TimedVariant, copy: int, fresh: bool) -> list[Array]:
        arrays = [leaf for leaf in variant.call.returned[copy] if self._arrays.layout(leaf)]
        return [array for array, is_fresh in zip(arrays, variant.fresh, strict=False) if is_fresh == fresh]

    def _count_returned(self, variant: TimedVariant, copy: int) -> int:
        """A callable with a CUDA graph of its own may have taken back all but its last result."""
        return sum(self._arrays.layout(leaf) is not None for leaf in variant.call.returned[copy])

    def _shares(self, value: object, others: Sequence[Array]) -> bool:
        layout = self._arrays.layout(value)
        return layout is not None and any(layout.overlaps(o) for o in map(self._arrays.layout, others) if o)
