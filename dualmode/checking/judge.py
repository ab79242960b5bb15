"""One result against the right answer. Each further opinion is asked for only if those before it say no."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from dualmode.checking.expected import Expected
from dualmode.checking.jumps import unexplained
from dualmode.checking.reference import Answer
from dualmode.checking.ties import Keys, differ_only_in_ties
from dualmode.checking.values import device_values, layout_of, same_shape, type_of
from dualmode.checking.yardstick import (
    RMS_OF_ONE_ROUNDING,
    UNIT_ROUNDOFF,
    Limits,
    is_rounded_finely,
    limits_for,
    working_step,
)
from dualmode.dtypes import DType, dtype_of
from dualmode.gpu.mismatch import Mismatch
from dualmode.gpu.protocol import Array, Arrays, Observed
from dualmode.runs.records import Check
from dualmode.workloads.buffers.operands import Operands
from dualmode.workloads.case import Case

Verdict = Literal["right", "wrong", "inconclusive", "unset", "partly-unset"]

_UNMEASURED = 8
_UPDATE_ROUNDINGS = 4


@dataclass(frozen=True)
class Candidate:
    """Result `number`. `stored` is its type before a digest, and `before` the input that was changed to give it."""

    array: Array
    number: int
    stored: DType | None = None
    before: Array | None = None


@dataclass(frozen=True)
class Judgement:
    """`found` is `result` against `answer`. `yardstick` is as in `Check`."""

    verdict: Verdict
    found: Mismatch
    limits: Limits
    result: Array
    answer: Array
    step: float = 0.0
    yardstick: float | None = None

    @property
    def right(self) -> bool:
        return self.verdict == "right"

    def check(self, verdict: Literal["passed", "failed"]) -> Check:
        figures = (self.found.worst_error, self.limits.worst, self.found.rms_error)
        error, tolerance, rms = (figure if math.isfinite(figure) else None for figure in figures)
        return Check(verdict=verdict, error=error, tolerance=tolerance, rms_error=rms, yardstick=self.yardstick)


class Judge:
    def __init__(self, arrays: Arrays, case: Case, operands: Operands) -> None:
        self._arrays, self._case, self._operands = arrays, case, operands

    def nearest(self, expected: Expected) -> Answer:
        """The answer that a quick judgement asks for first."""
        return (expected.own if self._case.tolerance is None else None) or expected.best

    def judge(self, candidate: Candidate, expected: Expected, quick: bool = False, gross: bool = False) -> Judgement:
        """`quick` spares the wide reference where the result is as the reference's at the working precision.

        With `gross`, only an error that no rounding comes near is wrong. One of the answers must have its shape.
        """
        if self._case.tolerance is not None:
            return self._by_tolerance(candidate, expected, self._case.tolerance, gross)
        dtype, step = self._type(candidate), self.step(candidate, expected.own)

        def limits(own: Mismatch | None = None, jittered: Sequence[Mismatch] = ()) -> Limits:
            found = limits_for(dtype, step, own, jittered)
            return found.only_gross(own) if gross else found

        @cache
        def by_own() -> Judgement | None:
            own = self._partner(candidate, expected.own)
            return None if own is None else self._within(candidate, own, limits(), step)

        if quick and (judgement := by_own()) and judgement.right:
            return judgement
        if (answer := self._partner(candidate, expected.best)) is None:  # the shape depends on rounding
            judgement = by_own()
            assert judgement
            return judgement
        error = expected.own_error(candidate.number)
        credible = error if error and (gross or limits(error).conclusive) else None
        first = self._within(candidate, answer, limits(credible), step, credible)
        if first.right and not (self._has_jumps(first) and not gross):
            return first
        if (judgement := by_own()) and judgement.right:
            return replace(first, verdict="right") if first.right else judgement
        tied = None if dtype.floating else self._ties(candidate, expected, step)
        if tied:
            return replace(first, verdict="right")
        if tied is False and dtype.itemsize > 1:  # one byte is more often a quantised value than an index
            return self._within(candidate, answer, limits(), step)
        if not first.right:
            if candidate.number in expected.unset:
                return replace(first, verdict=_unset(expected, candidate))
            jittered = expected.sensitivity(candidate.number, step) if step else []
            first = self._within(candidate, answer, limits(credible, jittered), step, credible)
        if gross or not first.right:
            return first
        if not first.limits.conclusive and not self._has_jumps(first):
            return replace(first, verdict="inconclusive")
        return self._judge_jumps(candidate, expected, first) if self._has_jumps(first) else first

    def apart(self, first: Candidate, second: Array, observed: Answer | None = None) -> Mismatch | None:
        """How two results differ, if by more than rounding. Nothing measures their rounding, so it gets much room."""
        dtype = self._type(first)
        limits = limits_for(dtype, _UNMEASURED * self.step(first, observed))
        found = self._arrays.difference(first.array, second, limits.worst, limits.floor)
        return None if limits.admit(found) else found

    def step(self, candidate: Candidate, own: Answer | None) -> float:
        """The coarsest precision decides, since a kernel may round to it on the way.

        An input that is updated gets that error only in the amount by which it changes.
        """
        dtype, observed = self._type(candidate), own.observed if own else Observed()
        types = [dtype, candidate.stored, *(self._operands.layouts[i].dtype for i in self._operands.inputs)]
        if (partner := self._partner(candidate, own)) is not None:
            types.append(type_of(self._arrays, partner))
        step = working_step([*types, *observed.types], [self._case.math, "tf32" if observed.tf32 else None])
        if candidate.stored and candidate.stored != dtype:  # a digest of 8-bit results holds their rounding
            step = max(step, UNIT_ROUNDOFF.get(candidate.stored.short, 0.0))
        if candidate.before is None or not is_rounded_finely(dtype):
            return step
        finest = min(working_step([dtype], []), _UPDATE_ROUNDINGS * UNIT_ROUNDOFF[dtype.short])
        if finest >= step:
            return step
        updated = candidate.array if partner is None else partner
        return max(finest, step * min(1.0, self._arrays.difference(candidate.before, updated, math.inf, 0).rms_error))

    def _has_jumps(self, judgement: Judgement) -> bool:
        return judgement.found.worst_error > judgement.limits.jump

    def _judge_jumps(self, candidate: Candidate, expected: Expected, judgement: Judgement) -> Judgement:
        limits, answer = replace(judgement.limits, worst=judgement.limits.jump), judgement.answer
        far = self._arrays.wrong_elements(candidate.array, answer, limits.worst, limits.floor)
        rest = unexplained(self._arrays, candidate.array, candidate.number, far, expected, judgement.step)
        if rest is None:
            return judgement if judgement.limits.conclusive else replace(judgement, verdict="inconclusive")
        found = self._arrays.difference(rest, answer, limits.worst, limits.floor)
        return replace(judgement, verdict="wrong", found=found, limits=limits, result=rest)

    def _partner(self, candidate: Candidate, answer: Answer | None) -> Array | None:
        values = answer.values[candidate.number : candidate.number + 1] if answer else []
        return next((value for value in values if same_shape(self._arrays, candidate.array, value)), None)

    def _within(
        self, candidate: Candidate, answer: Array, limits: Limits, step: float, own: Mismatch | None = None
    ) -> Judgement:
        dtype, yardstick = self._type(candidate), None
        if dtype.floating and not is_rounded_finely(dtype) and type_of(self._arrays, answer) != dtype:
            answer = self._arrays.clone(answer, dtype)
        found = self._arrays.difference(candidate.array, answer, limits.worst, limits.floor)
        if is_rounded_finely(dtype):
            one_rounding = max(UNIT_ROUNDOFF[dtype.short], dtype.tiny / found.scale if found.scale else 0.0)
            yardstick = max(RMS_OF_ONE_ROUNDING * one_rounding, own.rms_error if own else 0.0)
        # An overflow has an infinite error, which even the widest limit does not excuse.
        admitted = limits.admit(found) and (math.isfinite(found.worst_error) or limits.worst == math.inf)
        return Judgement("right" if admitted else "wrong", found, limits, candidate.array, answer, step, yardstick)

    def _by_tolerance(self, candidate: Candidate, expected: Expected, tolerance: float, gross: bool) -> Judgement:
        dtype, answer = self._type(candidate), expected.best.values[candidate.number]
        stored = candidate.stored or dtype
        limits, step = Limits(worst=tolerance, floor=stored.tiny), self.step(candidate, None)
        if gross:
            limits = limits_for(dtype, max(step, tolerance)).only_gross(None)
        found = self._arrays.difference(candidate.array, answer, limits.worst, limits.floor)
        right = limits.admit(found)
        if not right and gross and step:
            limits = limits_for(dtype, step, None, expected.sensitivity(candidate.number, step)).only_gross(None)
            right = limits.admit(found)
        if not right and tolerance and not dtype.floating:
            right = bool(self._ties(candidate, expected, step))
        verdict: Verdict = (
            "right" if right else _unset(expected, candidate) if candidate.number in expected.unset else "wrong"
        )
        return Judgement(verdict, found, limits, candidate.array, answer, step)

    def _ties(self, candidate: Candidate, expected: Expected, step: float) -> bool | None:
        """False only where the keys are known: the reference selected from one array alone, or an input fits."""
        best, own = expected.best, expected.own
        answer = best.values[candidate.number]
        if self._type(candidate).short == "bool" or layout_of(self._arrays, answer).floating:
            return None
        if best.observed.seen:
            wide = best.observed.keys
            narrow = own.observed.keys if own and len(own.observed.keys) == len(wide) else wide
            pairs = zip(wide, narrow, strict=True)
            moved = (device_values(self._arrays, pair) for pair in pairs)
            keys = [Keys(one) if self._are_inputs(two, own or best) else Keys(one, two, step) for one, two in moved]
        else:
            inputs = (self._operands.arrays[i] for i in self._operands.inputs if self._operands.layouts[i].dtype)
            keys = [Keys(array, step=step, guessed=True) for array in inputs]
        verdicts = [differ_only_in_ties(self._arrays, candidate.array, answer, each) for each in keys]
        certain = verdicts == [False] if best.observed.seen else False in verdicts
        return True if any(verdicts) else False if certain else None

    def _are_inputs(self, keys: Array, answer: Answer) -> bool:
        """Then nothing has rounded them, and only equal ones tie."""
        return any(map(layout_of(self._arrays, keys).overlaps, answer.inputs))

    def _type(self, candidate: Candidate) -> DType:
        """For a type that dualmode cannot read, the comparison itself raises the error."""
        return type_of(self._arrays, candidate.array) or dtype_of("uint8")


def _unset(expected: Expected, candidate: Candidate) -> Verdict:
    return "unset" if expected.unset[candidate.number] else "partly-unset"
