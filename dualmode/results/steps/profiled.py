"""Which row each of ncu's launches belongs to. ncu simplifies a kernel's name, so the names are only alike."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from dualmode.results.steps.ranking import RankedKernel
from dualmode.runs.steps import StepTrace
from dualmode.text.kernel_names import words_of

if TYPE_CHECKING:
    from dualmode.results.launches import Kernel, Launches


def profiled_rows(step: StepTrace, rows: Sequence[RankedKernel], counted: Launches) -> dict[RankedKernel, Kernel]:
    """A launch goes to the first row of the most alike kernel that ran on its grid. A row takes its longest."""
    found: dict[object, Kernel] = {}
    for kernel in sorted(counted.split("kernel", "grid", "block").values(), key=lambda kernel: -kernel.mean_ns):
        named = (row for row in rows if row.share.name.base == kernel.name.base)
        if fitting := [row for row in named if (kernel.grid, kernel.block) in _launched(step, row)]:
            words = words_of(kernel.name)
            likeness = [SequenceMatcher(None, words, words_of(row.share.name), False).ratio() for row in fitting]
            found.setdefault(_kind(fitting[likeness.index(max(likeness))]), kernel)
    return {row: found[_kind(row)] for row in rows if _kind(row) in found}


def _launched(step: StepTrace, row: RankedKernel) -> set[tuple[object, object]]:
    return {(kernel.grid, kernel.block) for kernel in map(step.kernel_at, row.operations)}


def _kind(row: RankedKernel) -> object:
    """Without shapes, nothing says that another row does the same work."""
    return (row.share.name, row.site.op, row.site.shapes, row.share.grids, row.movement) if row.site.shapes else row
