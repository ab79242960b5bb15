"""A record that contradicts itself. This is judged outside the worker, where the user's code has never run."""

from collections.abc import Iterator

from dualmode.runs.records import Measurement, Note
from dualmode.text.units import format_time

_SLOWER, _SLOWER_US = 1.5, 1.0  # the trace is of another run, perhaps at a lower clock


def contradictions(time_us: float, measurement: Measurement) -> Iterator[Note]:
    """Kernels may run side by side, but a call cannot end before its longest one, unless calls overlap too."""
    longest_us = max((kernel.time_us / max(1.0, kernel.launches) for kernel in measurement.traced), default=0.0)
    if measurement.alone_time_us is None and longest_us > _SLOWER * time_us + _SLOWER_US:
        evidence = f"the events give {format_time(time_us)}, but one kernel alone ran for {format_time(longest_us)}."
        yield Note("timer-mismatch", evidence, "Look for code that alters CUDA events or dualmode.")
