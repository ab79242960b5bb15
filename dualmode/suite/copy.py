"""The workload `copy`."""

from dualmode.errors import UsageError
from dualmode.gpu.compile import load_cu
from dualmode.gpu.protocol import Array
from dualmode.workloads.case import Case
from dualmode.workloads.definition import workload
from dualmode.workloads.fill import fill

_KERNELS = load_cu("copy.cu")
_THREADS = 256
_BYTES_A_THREAD = 16


@workload(nbytes=[1 << 20, 1 << 24, 1 << 28, 1 << 30])
def copy(nbytes: int) -> Case:
    """A kernel that copies nbytes: the bandwidth that a kernel can reach, counting bytes read and written."""
    if nbytes < 4 or nbytes % 4:
        raise UsageError(f"nbytes must be a positive multiple of 4, not {nbytes}.")
    count, blocks = nbytes // 4, -(-nbytes // (_THREADS * _BYTES_A_THREAD))

    def run(source: Array, target: Array) -> None:
        _KERNELS.copy(blocks, _THREADS, (source, target, count))

    return Case(run, (fill(count),), (fill(count),), reference=lambda source: source, tolerance=0, bytes=2 * nbytes)
