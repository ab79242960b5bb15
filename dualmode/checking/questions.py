"""The inputs that every variant of a case is checked on, and their answers."""

from collections.abc import Iterator
from functools import cached_property

from dualmode.checking.comparing import Comparer
from dualmode.checking.expected import Expected
from dualmode.checking.judge import Candidate
from dualmode.checking.reference import CaseReference
from dualmode.checking.replay import GIVEN, ReplayData
from dualmode.checking.values import same_shapes, summary
from dualmode.runs.records import Note

_TOLERANCES = 4
_MOST_INPUTS = 12


class Questions:
    """Only `changed_data` and `notes` can be asked of a case that has no `source`."""

    def __init__(self, comparer: Comparer) -> None:
        self._comparer, self._draws = comparer, comparer.arrays.draws()
        case, self._notes = comparer.case, list[Note]()
        self.source = (
            CaseReference(comparer.gpu, case, comparer.operands, comparer.replayer) if case.reference else None
        )

    @property
    def notes(self) -> list[Note]:
        return self._notes + (self.source.notes if self.source else [])

    def ask(self, data: ReplayData) -> Expected:
        assert self.source
        return Expected(self._comparer.gpu, self.source, data, self._draws)

    @cached_property
    def given(self) -> Expected:
        return self.ask(GIVEN)

    @cached_property
    def changed(self) -> Expected:
        """The first change that gives a clearly different answer, or else halving."""
        fallback = self.given
        for data in self._changes():
            if not self._alike(expected := self.ask(data)):
                return expected
            fallback = expected if data.halve else fallback
        if self._comparer.case.vary_inputs:
            cause = "the reference gave nearly the same answer on changed inputs"
            cause = (
                cause if self._comparer.operands.inputs else "no array is passed as an argument, so none was changed"
            )
            self._notes.append(Note("cache-untested", f"{cause}, and a cached answer could pass.", level="info"))
        return fallback

    @property
    def changed_data(self) -> ReplayData:
        return self.changed.data if self.source else next((data for data in self._changes() if data.halve), GIVEN)

    @cached_property
    def redundant(self) -> Note | None:
        """An input that the reference ignores follows from the others, as saved statistics do. No change keeps that."""
        arrays, operands, nearest = self._comparer.arrays, self._comparer.operands, self._comparer.judge.nearest
        given, read = (
            nearest(self.given).values,
            [i for i in operands.inputs if i not in self._comparer.replayer.overwritten],
        )
        for i in [i for i in read if operands.layouts[i].floating][:_MOST_INPUTS] if len(operands.inputs) > 1 else ():
            other = nearest(self.ask(ReplayData(reverse=i, factors=((i, 0.5),)))).values
            same = same_shapes(arrays, given, other) and all(map(arrays.same, given, other))
            if same and summary(arrays, operands.arrays[i]).scale:
                evidence = (
                    f"the reference ignores input array {operands.inputs.index(i) + 1}, which seems to follow from the "
                    "others, so the result was checked on the given inputs only."
                )
                return Note("inputs-depend", evidence, level="info")
        return None

    def _changes(self) -> Iterator[ReplayData]:
        """Halving does nothing to a normalisation or to integers; then one input is reversed instead."""
        operands = self._comparer.operands
        types = {i: operands.layouts[i].dtype for i in operands.inputs if self._comparer.case.vary_inputs}
        if any(dtype and dtype.floating for dtype in types.values()):
            yield ReplayData(halve=True, name="its inputs halved")
        # Among several inputs, wide integers are often offsets or lengths, which must keep their order.
        free = [i for i, dtype in types.items() if dtype and (dtype.floating or dtype.itemsize == 1 or len(types) == 1)]
        for index in free[:1]:
            yield ReplayData(reverse=index, name=f"input array {operands.inputs.index(index) + 1} reversed")

    def _alike(self, other: Expected) -> bool:
        judge, tolerance = self._comparer.judge, self._comparer.case.tolerance or 0
        first, second = judge.nearest(self.given), judge.nearest(other)
        if not same_shapes(self._comparer.arrays, first.values, second.values):
            return len(first.values) != len(second.values)
        pairs = enumerate(zip(first.values, second.values, strict=True))
        gaps = (judge.apart(Candidate(one, number), two, first) for number, (one, two) in pairs)
        return not any(gap and gap.worst_error > _TOLERANCES * tolerance for gap in gaps)
