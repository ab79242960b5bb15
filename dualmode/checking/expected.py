"""The answers for one set of inputs, each worked out when first asked for."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from dualmode.checking.reference import Answer, Jitter, Source
from dualmode.checking.replay import ReplayData
from dualmode.checking.values import layout_of, same_shapes, summary, type_of
from dualmode.gpu.mismatch import Mismatch
from dualmode.gpu.protocol import Array, Draws, Gpu
from dualmode.workloads.failure import raise_if_lasting

_FEW_ELEMENTS = 4096
_JITTERED_RUNS, _JITTERED_RUNS_FOR_FEW = 2, 8


class Expected:
    """Every run starts from the same `draws`. With `narrow`, none is widened: other types draw other numbers.

    `first` is the same source on the given inputs.
    """

    def __init__(
        self,
        gpu: Gpu,
        source: Source,
        data: ReplayData,
        draws: Draws,
        narrow: bool = False,
        first: "Expected | None" = None,
    ) -> None:
        self._gpu, self._arrays, self._source, self._draws, self._narrow = gpu, gpu.arrays, source, draws, narrow
        self._first = first
        self.data = data
        self._jittered: dict[float, list[list[Mismatch]]] = {}
        self._own_errors: dict[int, Mismatch] = {}

    @cached_property
    def own(self) -> Answer | None:
        """At the working precision. None if the reference takes only wider types."""
        self._draws.rewind()
        try:
            return self._source.own(self.data)
        except Exception as error:
            raise_if_lasting(self._gpu, error)
            return None

    @cached_property
    def wide(self) -> Answer | None:
        self._draws.rewind()
        return None if self._narrow else self._source.wide(self.data)

    @cached_property
    def best(self) -> Answer:
        """Where both fail, this raises the reference's own error."""
        return self.wide or self.own or self._source.own(self.data)

    def own_error(self, number: int) -> Mismatch | None:
        """The reference's own, where it ran in both precisions."""
        if not (self.own and self.wide and same_shapes(self._arrays, self.own.values, self.wide.values)):
            return None
        if number not in self._own_errors:
            self._own_errors[number] = self._against_best(self.own.values[number], number)
        return self._own_errors[number]

    def sensitivity(self, number: int, share: float) -> list[Mismatch]:
        """How far the answer moves when the inputs and weights move by up to `share`, in a few runs."""
        if share not in self._jittered:
            few = min(layout_of(self._arrays, value).size for value in self.best.values) < _FEW_ELEMENTS
            runs = self._jittered[share] = []
            for seed in range(_JITTERED_RUNS_FOR_FEW if few else _JITTERED_RUNS):
                values = self._run_jittered(Jitter(share, seed))
                if values and same_shapes(self._arrays, values, self.best.values):
                    runs.append([self._against_best(value, index) for index, value in enumerate(values)])
        return [run[number] for run in self._jittered[share]]

    def other_answers(self, jitters: Iterable[Jitter]) -> Iterator[list[Array]]:
        """The one at the working precision, and then one for each jitter. None is kept."""
        for values in chain([self.own.values if self.own else None], map(self._run_jittered, jitters)):
            if values and same_shapes(self._arrays, values, self.best.values):
                yield values

    @property
    def was_jittered(self) -> bool:
        return bool(self._jittered)

    @cached_property
    def repeated(self) -> Answer | None:
        """As `own`, once more."""
        if not self.own:
            return None
        self._draws.rewind()
        return self._source.own(self.data)

    @cached_property
    def redrawn(self) -> Answer | None:
        """As `own`, with other random numbers."""
        if not self.own:
            return None
        self._draws.rewind()
        self._source.own(self.data)
        return self._source.own(self.data)

    @cached_property
    def unset(self) -> dict[int, bool]:
        """The results that the reference allocates and leaves unwritten, and for each whether it does so wholly."""
        if self._first:  # by now, the allocator may hand out memory that still has the marks
            return self._first.unset
        if not (self.own and self.own.observed.seen):
            return {}
        self._draws.rewind()
        pairs = zip(self._source.own(self.data, unset_marked=True).values, self.own.values, strict=False)
        return {number: share == 1 for number, pair in enumerate(pairs) if (share := self._marked_share(*pair))}

    def _marked_share(self, marked: Array, plain: Array) -> float:
        layout, found = layout_of(self._arrays, marked), summary(self._arrays, marked)
        if layout.floating:
            return found.nans / found.elements if found.nans > summary(self._arrays, plain).nans else 0
        largest = [float(2**bits - 1) for bits in (8 * layout.itemsize - 1, 8 * layout.itemsize)]
        return found.largest in largest and found.scale > 0.999 * found.largest and not self._arrays.same(marked, plain)

    def _run_jittered(self, jitter: Jitter) -> list[Array] | None:
        """Inputs that must be exact, such as a symmetric matrix, may be refused."""
        self._draws.rewind()
        try:
            answer = self._source.wide(self.data, jitter) if self.wide else self._source.own(self.data, jitter)
        except Exception as error:
            raise_if_lasting(self._gpu, error)
            return None
        return answer.values if answer else None

    def _against_best(self, value: Array, number: int) -> Mismatch:
        dtype = type_of(self._arrays, value)
        return self._arrays.difference(value, self.best.values[number], float("inf"), dtype.tiny if dtype else 0)
