"""What changed between two rows that have no profile, from the traces of their timed blocks."""

from collections.abc import Callable, Iterator

from dualmode.comparison.model import KERNEL, LAUNCHES, Compared, Difference
from dualmode.results.breakdown import KernelShare
from dualmode.results.row import Row
from dualmode.text.kernel_names import KernelName
from dualmode.text.units import format_bytes, format_time

_MOST_KERNELS = 3
_LEAST_PART = 0.1

_FACTS: dict[str, Callable[[KernelShare], str]] = {
    LAUNCHES: lambda kernel: f"{kernel.launches:.4g}",
    "grid": lambda kernel: ", ".join(kernel.grids),
    "block": lambda kernel: ", ".join(kernel.blocks),
    "registers per thread": lambda kernel: str(kernel.registers or ""),
    "shared memory per block": lambda kernel: "" if kernel.shared_bytes is None else format_bytes(kernel.shared_bytes),
}


def traced_changes(row: Compared, base: Row, new: Row) -> tuple[Difference, ...]:
    return (*_other_names(base, new), *(_moved(row, base, new) if row.outcome != "same" else ()))


def _other_names(base: Row, new: Row) -> list[Difference]:
    """The longest come first. If as many came as went, each is taken to replace the one of its rank."""
    before, after = _times_us(base), _times_us(new)
    if not (before and after):
        return []
    gone, came = [name for name in before if name not in after], [name for name in after if name not in before]
    if len(gone) == len(came):
        return [Difference(KERNEL, old, now) for old, now in zip(gone, came, strict=True)]
    lone = sorted((*gone, *came), key=(before | after).__getitem__, reverse=True)
    return [Difference(KERNEL, name, "none") if name in before else Difference(KERNEL, "none", name) for name in lone]


def _times_us(row: Row) -> dict[KernelName, float]:
    """The longest comes first. Without a trace, all are 0."""
    traced = {kernel.name: kernel.time_us for kernel in row.breakdown}
    return {name: traced.get(name, 0) for name in sorted(row.kernel_names, key=lambda name: -traced.get(name, 0))}


def _moved(row: Compared, base: Row, new: Row) -> Iterator[Difference]:
    """The kernels that account for a part of the row's own change. A lone kernel's time is the row's."""
    if not (change_us := (row.new_us or 0) - (row.base_us or 0)):
        return
    earlier = {kernel.name: kernel for kernel in base.breakdown}
    pairs = [(earlier[kernel.name], kernel) for kernel in new.breakdown if kernel.name in earlier]
    parts = {pair: (pair[1].time_us - pair[0].time_us) / change_us for pair in pairs}
    several = max(len(base.breakdown), len(new.breakdown)) > 1
    for old, now in sorted(parts, key=parts.__getitem__, reverse=True)[:_MOST_KERNELS]:
        if parts[old, now] >= _LEAST_PART:
            found = [("traced time", format_time(old.time_us), format_time(now.time_us))] * several
            found += [(what, read(old), read(now)) for what, read in _FACTS.items()]
            yield from (Difference(what, a, b, now.name * several) for what, a, b in found if a and b and a != b)
