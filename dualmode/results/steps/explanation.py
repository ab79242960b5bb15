"""All that one traced step shows, each part worked out when it is first asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dualmode.hardware.peaks import roofline
from dualmode.results.clocks import median_clock_mhz
from dualmode.results.leading_findings import Lead, UncountedDiagnosis
from dualmode.results.peak_shares import TimedWork, share_remarks
from dualmode.results.steps.idling import Idling
from dualmode.results.steps.moving import fusion_waste, movement_waste
from dualmode.results.steps.profiled import profiled_rows
from dualmode.results.steps.ranking import (
    ClockedDevice,
    RankedKernel,
    movements_of,
    ranked_kernels,
    traced_kernel,
    work_of,
)
from dualmode.results.steps.rollups import Branch, Subtotal, rollups, tree
from dualmode.results.steps.waste import Waste, places_of
from dualmode.results.uncounted import NEARLY_ALL, diagnose_kernel
from dualmode.runs.code import CompiledCode
from dualmode.runs.records import Device, Measurement, Note
from dualmode.runs.steps import GpuOperation, Movement, Site, StepTrace
from dualmode.statistics import Floats
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_first

if TYPE_CHECKING:  # it loads pandas
    from dualmode.results.launches import Kernel, Launches

_NAMES_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Explanation:
    """Without a `device` there are no roofs. `counted` are the launches that ncu profiled.

    `without_loading` is for a timed program, whose pauses before first launches are shown apart from its idle time.
    """

    step: StepTrace
    device: Device | None = None
    clock_mhz: float | None = None
    eager_us: float | None = None
    counted: Launches | None = None
    code: Sequence[CompiledCode] = ()
    without_loading: bool = False
    _uncounted: dict[RankedKernel, UncountedDiagnosis | None] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, row: Measurement, device: Device | None, counted: Launches | None = None) -> Explanation | None:
        if not (row.step and row.step.operations and row.samples):
            return None
        return cls(row.step, device, median_clock_mhz(row.samples), row.eager_time_us, counted, row.code)

    @cached_property
    def rows(self) -> list[RankedKernel]:
        """A step's operators find some of their data in the L2, so DRAM's roof is the strictest that can be known."""
        card = ClockedDevice(self.device, self.clock_mhz) if self.device else None
        return ranked_kernels(self.step, self._movements, self.total_us, card)

    @cached_property
    def total_us(self) -> float:
        return float(sum(self._times_us.tolist()))

    @cached_property
    def has_roofs(self) -> bool:
        return any(row.saving_us is not None and not row.movement for row in self.rows)

    @property
    def has_sites(self) -> bool:
        """Whether it knows the operator or the line of any kernel."""
        return any(row.site.op or row.site.location for row in self.rows)

    @property
    def unplaced_us(self) -> float:
        """The time of the kernels that have no line, operator or module."""
        return sum(r.share.time_us for r in self.rows if not (r.site.location or r.site.op or r.site.module))

    @cached_property
    def rollups(self) -> dict[str, list[Subtotal]]:
        return rollups(self.rows)

    @cached_property
    def tree(self) -> tuple[Branch, ...]:
        return tree(self.rows)

    @cached_property
    def wastes(self) -> list[Waste]:
        """The largest first."""
        step, places = self.step, places_of(self.step.sites)
        on_gpu = (find(step, places, self._movements, self.total_us) for find in (movement_waste, fusion_waste))
        idling = Idling(step, places, self.eager_us, self.without_loading)
        found = [*(waste for each in on_gpu for waste in each), *idling.wastes()]
        return sorted(found, key=lambda waste: -waste.time_us)

    @cached_property
    def profiled(self) -> dict[RankedKernel, Kernel]:
        """In the order of the rows. Rows with the same kernel, operator and shapes share one."""
        return profiled_rows(self.step, self.rows, self.counted) if self.counted else {}

    def without_counters(self, row: RankedKernel) -> UncountedDiagnosis | None:
        """Of the row's typical launch, with its operator's work. None where ncu profiled the step."""
        if self.counted or not self.device:
            return None
        if row not in self._uncounted:
            self._uncounted[row] = self._diagnosed(self.step.operations[self.typical(row)], self.device)
        return self._uncounted[row]

    def _diagnosed(self, operation: GpuOperation, device: Device) -> UncountedDiagnosis | None:
        call, kernel = self.step.calls[operation.call], traced_kernel(self.step, operation.kernel, [operation.time_us])
        call_us = self._calls_us[operation.call]
        return diagnose_kernel([kernel], device, self.clock_mhz, self.code, work_of(call), call_us, "cold")

    def lead(self, row: RankedKernel) -> Lead | None:
        return Lead.of(self.profiled.get(row), self.without_counters(row))

    def share_remarks(self, row: RankedKernel, brief: bool = False) -> tuple[str, ...]:
        """Why the row's share of the peak differs from the figures in its first finding. A copy's row shows none."""
        lead = self.lead(row)
        if not (lead and lead.counted and self.device and row.peak_pct) or row.movement:
            return ()
        operation = self.step.operations[self.typical(row)]
        work = work_of(self.step.calls[operation.call])
        if not (in_1_us := roofline(self.device, work, 1.0, self.clock_mhz, "cold")):
            return ()
        time_us = in_1_us.peak_pct / row.peak_pct  # the mean of the row's operators, as its share is
        roof = roofline(self.device, work, time_us, self.clock_mhz, "cold")
        alone = operation.time_us >= NEARLY_ALL * self._calls_us[operation.call]
        timed = roof and TimedWork(self.device, work, time_us, self.clock_mhz, roof, declared=False, alone=alone)
        return share_remarks(timed, lead.counted, lead.finding, brief) if timed else ()

    def counted_among(self, count: int) -> list[int]:
        """The positions of ncu's launches of the `top` kernels. It also profiles what else their operators launch."""
        names = {row.share.name for row in self.top(count)}
        return sorted(
            {at for row, kernel in self.profiled.items() if row.share.name in names for at in kernel.positions}
        )

    def missed(self, count: int) -> str:
        """The names of those of the `top` kernels that ncu did not profile."""
        names = (short_name(row.share.name) for row in self.top(count) if row not in self.profiled)
        return format_first(names, _NAMES_SHOWN)

    def missed_notes(self, count: int, cause: str = "") -> tuple[Note, ...]:
        """Of two library kernels with one grid in a crowded call, ncu's filter can let only the first through."""
        if not (names := self.missed(count)):
            return ()
        evidence = f"ncu did not profile {names}, although it is in the trace. {cause}".rstrip()
        return (Note("not-profiled", evidence, "To profile it, run `dualmode profile -k NAME`.", "info"),)

    @property
    def counted_sites(self) -> dict[int, Site]:
        """By the positions of ncu's launches in their recording."""
        return {at: row.site for row, kernel in reversed(self.profiled.items()) for at in kernel.positions}

    def top(self, count: int) -> Sequence[RankedKernel]:
        """The first row of each of the first distinct kernels. ncu sees no copies or memsets."""
        firsts: dict[str, RankedKernel] = {}
        for row in self.rows:
            if not self.step.kernel_at(row.operations[0]).on_memory:
                firsts.setdefault(row.share.name, row)
        return list(firsts.values())[:count]

    def typical(self, row: RankedKernel) -> int:
        """The position of the launch that stands for a row: half of the row's time is in launches at least as long."""
        times_us = self._times_us.take(row.operations)
        order = np.argsort(-times_us, kind="stable")
        halfway = np.cumsum(times_us[order])[:-1].searchsorted(row.share.time_us / 2)
        return row.operations[int(order[halfway])]

    @cached_property
    def _times_us(self) -> Floats:
        return np.array([each.time_us for each in self.step.operations], float)

    @cached_property
    def _calls_us(self) -> list[float]:
        times_us = [0.0] * len(self.step.calls)
        for each in self.step.operations:
            times_us[each.call] += each.time_us
        return times_us

    @cached_property
    def _movements(self) -> list[Movement | None]:
        return movements_of(self.step)
