"""Running a timed block once more, on chosen data and poisoned outputs, and finding what it wrote."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from dualmode.checking import faults
from dualmode.checking.reference import device_values
from dualmode.gpu.protocol import Array, Block, Gpu
from dualmode.runs.methods import TIMERS
from dualmode.workloads.buffers.rotating_call import RotatingCall, Rotation
from dualmode.workloads.case import Case

NAN_BYTE = 0xFF  # NaN in every floating type
LARGE_BYTE = 0x7B  # a large finite number in every one


@dataclass(frozen=True)
class TimedVariant:
    """`changed` are the inputs that a call changes; `fresh` says of each array that it returns whether it made it."""

    block: Block
    call: RotatingCall
    changed: tuple[int, ...]
    fresh: tuple[bool, ...]


@dataclass(frozen=True)
class ReplayData:
    """Halving keeps most structure: signs, zeros, symmetry, and an array's likeness to a packed copy."""

    poison: int
    halve: bool = False
    reverse: int | None = None


class Replayer:
    def __init__(self, gpu: Gpu, case: Case, rotation: Rotation, variants: Collection[TimedVariant]) -> None:
        operands, sets = rotation.operands, rotation.sets
        self._gpu, self._arrays, self._case, self._operands, self._sets = gpu, gpu.arrays, case, operands, sets
        self._windowed, self._variants = rotation.windowed, variants
        self._overwritten = {
            i
            for variant in variants
            for i in operands.inputs
            if i in variant.changed or any(self._shares(r, [sets[0][i]]) for r in variant.call.returned[0])
        }

    def load(self, data: ReplayData, copy: int) -> Sequence[Array]:
        """An argument that turned out to be an output may hold the answer already, so it is scaled differently."""
        for i in sorted(self._operands.inputs, key=lambda i: i == data.reverse):
            halved = data.halve and self._operands.layouts[i].floating
            scale = (0.25 if i in self._overwritten else 0.5) if halved else 1.0
            self._arrays.assign(self._sets[copy][i], self._operands.arrays[i], scale, i == data.reverse)
        return self._sets[copy]

    @contextmanager
    def loaded(self, data: ReplayData) -> Iterator[Sequence[Array]]:
        """The first copy, also in the place of the held arrays, since the reference may use those too."""
        with ExitStack() as stack:
            arrays = self.load(data, 0)
            for variant in self._variants:
                stack.enter_context(variant.call.binding.to(0))
            yield arrays

    def run(self, variant: TimedVariant, data: ReplayData) -> list[int]:
        """Gives the copies to look at, with the last launch's: a callable's own buffer keeps only that result."""
        launches, count = variant.block.launches, len(self._sets)
        if not TIMERS[variant.block.timer].replays:
            variant.call.cursor.position = 0
        copies = sorted({0, min(count, launches) - 1, (launches - 1) % count})
        if self._windowed:
            copies = [copy for copy in copies if copy in (0, count - 1)]
        for copy in copies:
            for array in self.poisonable(variant, copy):
                self._arrays.poison(array, data.poison)
            self.load(data, copy)  # afterwards, since an output may be a view of an input
        self._gpu.time([variant.block])
        most = max(self._count_returned(variant, copy) for copy in copies)
        copies = [copy for copy in copies if self._count_returned(variant, copy) == most]
        if not data.halve and data.reverse is None and self._case.updates != "any":
            for i in self._operands.read_only:
                if not all(self._arrays.same(self._sets[copy][i], self._operands.arrays[i]) for copy in copies):
                    raise faults.input_overwritten(self._operands.inputs.index(i))
        return copies

    def poisonable(self, variant: TimedVariant, copy: int) -> list[Array]:
        """Of the arrays that a call makes, only a graph's are the same memory at the next run."""
        if self._operands.results:
            return [self._sets[copy][i] for i in self._operands.outputs]
        made = self._returned(variant, copy, fresh=True) if TIMERS[variant.block.timer].replays else []
        return made + self._own(variant, copy)

    def results(self, variant: TimedVariant, copy: int) -> list[Array]:
        if self._operands.results:
            return [self._sets[copy][i] for i in self._operands.results]
        returned = variant.call.returned[copy]
        if variant.changed and not any(map(self._arrays.layout, returned)):
            return [self._sets[copy][i] for i in variant.changed]
        return device_values(self._arrays, returned)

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
