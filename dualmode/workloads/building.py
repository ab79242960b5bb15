"""Building a case on a GPU, which both modes do in the same way."""

from collections.abc import Callable

from dualmode.gpu.protocol import Gpu
from dualmode.runs.settings import BenchSettings
from dualmode.workloads.buffers.operands import Operands, operands_of
from dualmode.workloads.case import Case
from dualmode.workloads.fill import Filling, filling


def build_case(gpu: Gpu, build: Callable[[], Case], settings: BenchSettings) -> tuple[Case, Operands, Filling]:
    """It waits for the GPU, so that a fault in the set-up is raised here and not blamed on a variant."""
    with gpu.activate(), filling(gpu, settings) as filled:
        case = build()
        operands = operands_of(case, gpu.arrays)
        gpu.synchronize()
    return case, operands, filled
