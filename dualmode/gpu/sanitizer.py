"""What a process under compute-sanitizer needs of CUDA. The tests replace this module, as they do `opening`."""

from dualmode.gpu.compile import load_cu
from dualmode.gpu.protocol import Enqueue
from dualmode.runs.sanitized import SanitizerCheck

_KERNELS: dict[SanitizerCheck, tuple[str, int]] = {
    "memcheck": ("dualmode_deliberate_overrun", 1),
    "racecheck": ("dualmode_deliberate_race", 64),
}


def stop_pooling() -> None:
    """From now on each CuPy array is an allocation of its own, of its exact size."""
    import cupy

    cupy.cuda.set_allocator(None)


def deliberate_error(check: SanitizerCheck) -> Enqueue:
    """A launch that the check reports once. memcheck does so only after `stop_pooling`."""
    import cupy

    name, threads = _KERNELS[check]
    kernel, element = load_cu("sanitizer.cu")[name], cupy.empty(1, "float32")
    return lambda: kernel((1,), (threads,), (element,))
