"""Checks what the timed block itself writes.

The block runs twice more: on the inputs it was timed with, and on changed ones, which exposes a cached answer. Before
each run the outputs are poisoned, with a different byte each time, so that no right value can hide an unwritten one.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from dualmode.checking import faults
from dualmode.checking.faults import WrongResultError
from dualmode.checking.reference import Expected, default_tolerance, device_values, expected_results
from dualmode.checking.replay import LARGE_BYTE, NAN_BYTE, ReplayData, Replayer, TimedVariant
from dualmode.gpu.layout import Layout
from dualmode.gpu.protocol import Array, Arrays
from dualmode.runs.records import Check, Note
from dualmode.workloads.buffers.operands import Operands
from dualmode.workloads.case import Case
from dualmode.workloads.failure import is_out_of_memory

_GIVEN = ReplayData(NAN_BYTE)
_GIVEN_AGAIN = ReplayData(LARGE_BYTE)


@dataclass
class CheckResult:
    check: Check = field(default_factory=lambda: Check(verdict="unchecked"))
    notes: list[Note] = field(default_factory=list)


class Checker:
    def __init__(self, arrays: Arrays, case: Case, operands: Operands, replayer: Replayer) -> None:
        self._arrays, self._case, self._operands, self._replayer = arrays, case, operands, replayer

    def check(self, variants: Mapping[str, TimedVariant]) -> dict[str, CheckResult]:
        outcomes = {name: CheckResult() for name in variants}

        def for_each(step: Callable[[TimedVariant, CheckResult], None]) -> None:
            for name, outcome in outcomes.items():
                try:
                    if outcome.check.verdict != "failed":
                        with self._replayer.keeping_own_buffers(variants[name]):
                            step(variants[name], outcome)
                except WrongResultError as wrong:
                    error = wrong.error if wrong.error is not None and math.isfinite(wrong.error) else None
                    outcomes[name] = CheckResult(Check(verdict="failed", error=error), [wrong.note])

        notes: list[Note] = []
        try:
            if self._case.reference is None:
                for_each(self._check_written)
            else:
                first = self._expect(_GIVEN)
                for_each(lambda variant, outcome: self._compare(variant, outcome, _GIVEN, first, None))
                changed, second = self._other_data(first, notes)
                for_each(lambda variant, outcome: self._compare(variant, outcome, changed, second, first))
                notes += first.notes
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            advice = "A digest= checks a large result in little memory."
            notes.append(Note("check-cut-short", "there was no memory to finish the check.", advice))
        for outcome in outcomes.values():
            outcome.notes += notes if outcome.check.verdict != "failed" else []
        return outcomes

    def _other_data(self, first: Expected, notes: list[Note]) -> tuple[ReplayData, Expected]:
        """Halving does nothing to a normalisation or to integers; then one input is reversed instead."""
        if not self._case.vary_inputs or not self._operands.inputs:
            return _GIVEN_AGAIN, first
        # Among several inputs, wide integers are often offsets or lengths, which must keep their order.
        types = {i: self._operands.layouts[i].dtype for i in self._operands.inputs}
        free = [i for i, dtype in types.items() if dtype and (dtype.floating or dtype.itemsize == 1 or len(types) == 1)]
        for data in (
            ReplayData(LARGE_BYTE, halve=True),
            *(ReplayData(LARGE_BYTE, reverse=index) for index in free[:1]),
        ):
            second = self._expect(data)
            if len(second.values) == len(first.values) and not all(map(self._alike, first.values, second.values)):
                return data, second
        evidence = "the reference gave the same answer on changed inputs, so a cached answer would pass."
        notes.append(Note("cache-untested", evidence, level="info"))
        return _GIVEN_AGAIN, first

    def _alike(self, first: Array, second: Array, tolerance: float = 0.1, floor: float = 0) -> bool:
        same_shape = self._shape(first) == self._shape(second)
        return same_shape and not self._arrays.difference(first, second, tolerance, floor).wrong

    def _expect(self, data: ReplayData) -> Expected:
        with self._replayer.loaded(data) as arrays:
            return expected_results(self._arrays, self._case, self._operands, arrays)

    def _check_written(self, variant: TimedVariant, outcome: CheckResult) -> None:
        """With no reference: an element is unwritten if it holds each poison in turn."""
        copy = self._replayer.run(variant, _GIVEN)[-1]
        outputs = self._replayer.poisonable(variant, copy)

        def poison_counts() -> list[list[int]]:
            return [[self._arrays.count_poison(a, byte) for byte in (NAN_BYTE, LARGE_BYTE)] for a in outputs]

        before = poison_counts()
        if any(nan for nan, _ in before):
            self._replayer.run(variant, _GIVEN_AGAIN)
            for number, (first, second) in enumerate(zip(before, poison_counts(), strict=True)):
                if first[0] - second[0] == second[1] - first[1] > 0:
                    name = _name(number, len(outputs))
                    raise faults.unwritten(name, first[0] - second[0], self._layout(outputs[number]).size)
        known = [array for array in outputs if self._layout(array).dtype]
        if nans := sum(self._arrays.difference(array, array, 0, 0).nans for array in known):
            advice = "Outputs start as NaN: an array that the kernel reads belongs in inputs= and updates=."
            outcome.notes.append(Note("nan", f"{nans:,} elements of the result are NaN.", advice))

    def _compare(
        self, variant: TimedVariant, outcome: CheckResult, data: ReplayData, now: Expected, earlier: Expected | None
    ) -> None:
        for copy in self._replayer.run(variant, data):
            raw = self._replayer.results(variant, copy)
            results = device_values(self._arrays, self._case.digest(*raw)) if self._case.digest else raw
            if len(results) != len(now.values) or not results:
                raise faults.wrong_count(len(results), len(now.values))
            for number, (result, expected) in enumerate(zip(results, now.values, strict=True)):
                name = _name(number, len(results))
                if self._shape(result) != self._shape(expected):
                    raise faults.wrong_shape(name, self._layout(result).shape, self._layout(expected).shape)
                stored = raw[0 if self._case.digest else number]
                tolerance, floor = self._tolerance(stored)
                found = self._arrays.difference(result, expected, tolerance, floor)
                if not found.wrong:
                    if found.worst_error >= (outcome.check.error or 0):
                        outcome.check = Check(verdict="passed", error=found.worst_error, tolerance=tolerance)
                    continue
                if poisoned := self._arrays.count_poison(stored, data.poison):
                    raise faults.unwritten(_name(number, len(raw)), poisoned, self._layout(stored).size)
                if earlier and self._alike(result, earlier.values[number], tolerance, floor):
                    raise faults.cached_answer(name)
                if data.reverse is None:  # reversing breaks structure, such as a triangle, that a kernel may rely on
                    raise faults.wrong_values(name, found, tolerance, " once its inputs are halved" * data.halve)

    def _tolerance(self, result: Array) -> tuple[float, float]:
        """And the absolute error that underflow alone makes."""
        dtype = self._layout(result).dtype
        inputs = [self._operands.layouts[i].dtype for i in self._operands.inputs]
        given = self._case.tolerance
        tolerance = default_tolerance(dtype, inputs, self._case.math) if given is None else given
        return tolerance, dtype.tiny if dtype else 0

    def _layout(self, array: Array) -> Layout:
        layout = self._arrays.layout(array)
        assert layout
        return layout

    def _shape(self, array: Array) -> list[int]:
        return [length for length in self._layout(array).shape if length != 1]


def _name(number: int, count: int) -> str:
    return "the result" if count == 1 else f"result {number + 1}"
