"""Where one launch's time goes, from the trace of the timed block."""

from collections.abc import Sequence
from dataclasses import dataclass

from dualmode.runs.records import TracedKernel
from dualmode.text.kernel_names import KernelName, parse_name
from dualmode.text.units import format_extent


@dataclass(frozen=True)
class KernelShare:
    """All that one launch ran under one name. `grids` and `blocks` are the distinct ones, the longest-running first.

    A copy or memset has none. `registers` and `shared_bytes` are the largest.
    """

    name: KernelName
    launches: float
    time_us: float
    share_pct: float
    grids: tuple[str, ...]
    blocks: tuple[str, ...]
    registers: int | None
    shared_bytes: int | None


def breakdown(traced: Sequence[TracedKernel]) -> tuple[KernelShare, ...]:
    """The one with the most time comes first."""
    by_name: dict[str, list[TracedKernel]] = {}
    for kernel in traced:
        by_name.setdefault(kernel.name, []).append(kernel)
    total_us = sum(kernel.time_us for kernel in traced)
    shares = (kernel_share(kernels, total_us) for kernels in by_name.values())
    return tuple(sorted(shares, key=lambda share: -share.time_us))


def kernel_share(kernels: Sequence[TracedKernel], total_us: float) -> KernelShare:
    """They have one name."""
    kernels = sorted(kernels, key=lambda kernel: -kernel.time_us)
    return KernelShare(
        name=parse_name(kernels[0].name),
        launches=sum(kernel.launches for kernel in kernels),
        time_us=(time_us := round(sum(kernel.time_us for kernel in kernels), 4)),
        share_pct=100 * time_us / total_us if total_us else 0.0,
        grids=_extents([kernel.grid for kernel in kernels]),
        blocks=_extents([kernel.block for kernel in kernels]),
        registers=max((k.registers for k in kernels if k.registers is not None), default=None),
        shared_bytes=max((k.shared_bytes for k in kernels if k.shared_bytes is not None), default=None),
    )


def _extents(found: Sequence[tuple[int, int, int] | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(format_extent, found))))
