"""The work of a whole step, as the sum of its operators'."""

from collections import Counter

from dualmode.runs.records import Work
from dualmode.runs.steps import Math, StepTrace

_UNKNOWN_SHARE = 0.05
_MATH_SHARE = 0.01
_FASTEST_FIRST: tuple[Math, ...] = ("int8", "fp8", "bf16", "fp16", "tf32", "fp64-tensor", "fp32", "fp64")


def step_work(step: StepTrace) -> Work | None:
    """None if over a twentieth of the time is in kernels whose work is unknown, since the rates would be too low.

    Of several kinds of arithmetic the fastest counts, so that the share of the peak is never too high.
    """
    unknown_us = sum(each.time_us for each in step.operations if not step.calls[each.call].bytes)
    if not unknown_us < _UNKNOWN_SHARE * sum(each.time_us for each in step.operations):
        return None
    flops: Counter[Math | None] = Counter()
    for call in (call for call in step.calls if call.bytes):
        flops[call.math] += round(call.flops or 0)
    return Work(
        flops=float(flops.total()) or None,
        bytes=sum(call.bytes or 0 for call in step.calls),
        math=next((math for math in _FASTEST_FIRST if flops[math] > _MATH_SHARE * flops.total()), None),
    )
