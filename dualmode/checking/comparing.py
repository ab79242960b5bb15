"""A variant's results, saved from one run, against an answer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from dualmode.checking import faults
from dualmode.checking.expected import Expected
from dualmode.checking.faults import WrongResultError
from dualmode.checking.judge import Candidate, Judge, Judgement
from dualmode.checking.replay import ReplayData, Replayer, TimedVariant
from dualmode.checking.values import device_values, layout_of, result_name, same_shape, same_shapes, type_of
from dualmode.checking.wrong_values import wrong_values
from dualmode.gpu.protocol import Array, Arrays, Gpu
from dualmode.workloads.buffers.operands import Operands
from dualmode.workloads.case import Case

Snapshot = list[Candidate]
"""Copies of what one launch gave. The reference runs on the same memory, so the results themselves would not last."""


@dataclass(frozen=True)
class Comparer:
    gpu: Gpu
    case: Case
    operands: Operands
    replayer: Replayer

    @property
    def arrays(self) -> Arrays:
        return self.gpu.arrays

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.arrays, self.case, self.operands)

    def snapshots(self, variant: TimedVariant, copies: Sequence[int], known: Snapshot | None = None) -> list[Snapshot]:
        """The distinct ones among the copies' results, of which `known` may be one.

        Without a reference a block may update some copies more often than others, so only one copy counts.
        """
        found: list[Snapshot] = []
        for copy in copies if self.case.reference else copies[-1:]:
            snapshot = self._snapshot(self.replayer.results(variant, copy), copy, [known, *found] if known else found)
            found += [] if any(snapshot is other for other in found) else [snapshot]
        return found

    def call_once(self, variant: TimedVariant, data: ReplayData, known: Snapshot | None = None) -> Snapshot:
        """It is `known` itself if it has the same bits."""
        return self._snapshot(self.replayer.call_once(variant, data), 0, [known] if known else [])

    def judgements(
        self, snapshot: Snapshot, expected: Expected, quick: bool = False, gross: bool = False
    ) -> list[Judgement]:
        """Raises WrongResultError if the results are not as many as the answers, or have other shapes."""
        results = [candidate.array for candidate in snapshot]
        if not (results and same_shapes(self.arrays, results, self.judge.nearest(expected).values)):
            answers = expected.best.values
            if len(results) != len(answers) or not results:
                raise faults.wrong_count(len(results), len(answers))
            for number, pair in enumerate(zip(results, answers, strict=True)):
                if not same_shape(self.arrays, *pair):
                    shapes = (layout_of(self.arrays, array).shape for array in pair)
                    raise faults.wrong_shape(result_name(number, len(results)), *shapes)
        return [self.judge.judge(candidate, expected, quick, gross) for candidate in snapshot]

    def fault(
        self, snapshot: Snapshot, judgements: Sequence[Judgement], lead: str = "", only: Collection[int] | None = None
    ) -> WrongResultError | None:
        """For the first result that is wrong, or the first of `only`."""
        for candidate, judgement in zip(snapshot, judgements, strict=True):
            if judgement.verdict == "wrong" and (only is None or candidate.number in only):
                name = lead + result_name(candidate.number, len(snapshot))
                return wrong_values(self.arrays, name, judgement)
        return None

    def _snapshot(self, raw: list[Array], copy: int, known: Sequence[Snapshot]) -> Snapshot:
        digest = self.case.digest if self.case.reference else None
        values = device_values(self.arrays, digest(*raw)) if digest else raw
        for snapshot in known:
            if self._identical([candidate.array for candidate in snapshot], values):
                return snapshot
        snapshot = []
        for number, value in enumerate(values):
            stored = type_of(self.arrays, raw[0]) if digest and raw else None
            behind = None if digest else self.replayer.input_behind(value, copy)
            before = None if behind is None else self.operands.arrays[behind]
            snapshot.append(Candidate(self.arrays.clone(value), number, stored, before))
        return snapshot

    def _identical(self, first: list[Array], second: list[Array]) -> bool:
        def form(arrays: list[Array]) -> list[object]:
            return [(layout.shape, layout.dtype) for layout in (layout_of(self.arrays, array) for array in arrays)]

        return form(first) == form(second) and all(map(self.arrays.same, first, second))
