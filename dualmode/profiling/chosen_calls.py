"""Profiling only some calls of a step. ncu starts before any kernel is known, so no filter of its own can choose."""

from collections.abc import Collection
from contextlib import ExitStack

from dualmode.attribution.observer import Observer
from dualmode.attribution.spots import Visit
from dualmode.gpu.protocol import Enqueue, Gpu
from dualmode.runs.steps import VisitKey

_WARMUP_CALLS = 2


def profile_calls(gpu: Gpu, step: Enqueue, chosen: Collection[VisitKey], name: str) -> None:
    """The profiler is on, in a range of that `name`, only while the step is at a chosen call."""
    for _ in range(_WARMUP_CALLS):
        step()
    with ExitStack() as profiling:

        def switch(visit: Visit | None) -> None:
            profiling.close()
            if visit and visit.key in chosen:
                profiling.enter_context(gpu.profiled(name))

        with Observer(switch).watching(operators=any(op for op, _, _ in chosen)):
            step()
    gpu.synchronize()
