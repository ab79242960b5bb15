"""Puts a StepTrace together, from whichever source, with each site, call and kernel stored once."""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import replace

from dualmode.attribution.tensors import OperatorUse
from dualmode.attribution.work import operator_call
from dualmode.runs.steps import GpuOperation, HostWait, KernelConfig, Site, StepTrace


class Origin(NamedTuple):
    """What the host was doing. `call` is equal for all that one call of an operator launched, and for nothing else.

    Launches without a `use` may share one. `sources` are the calls whose results it reads.
    """

    call: Hashable
    site: Site
    use: OperatorUse | None = None
    visit: int = 0
    sources: tuple[Hashable, ...] | None = None


UNKNOWN = Origin(None, Site())
_ALL_MODELS = "step"


class StepBuilder:
    def __init__(self) -> None:
        self._sites: dict[Site, int] = {}
        self._kernels: dict[KernelConfig, int] = {}
        self._calls: dict[Hashable, int] = {}
        self._origins: list[tuple[Origin, dict[str, None]]] = []
        self._operations: list[GpuOperation] = []
        self._waits: list[HostWait] = []

    def add(
        self,
        origin: Origin,
        kernel: KernelConfig,
        times_us: tuple[float, float, float, float | None],
        stream: int = 0,
        device: int = 0,
        held_by: Site | None = None,
    ) -> int:
        """`times_us` are the start, the end, the duration and the launch. Returns the position of its call."""
        if (call := self._calls.setdefault(origin.call, len(self._calls))) == len(self._origins):
            self._origins.append((origin, {}))
        self._origins[call][1][kernel.name] = None
        position = self._kernels.setdefault(kernel, len(self._kernels))
        holder = None if held_by is None else self._site(held_by)
        self._operations.append(GpuOperation(position, call, *times_us, stream, device, holder))
        return call

    def add_wait(self, name: str, site: Site, start_us: float, end_us: float) -> None:
        self._waits.append(HostWait(name, self._site(site), start_us, end_us))

    def finish(self, began_us: float | None = None) -> StepTrace:
        calls = tuple(
            operator_call(self._site(origin.site), origin.use, list(names), origin.visit, self._sources(origin))
            for origin, names in self._origins
        )
        sites = tuple(self._sites)
        if len({site.module[0] for site in sites if len(site.module) > 1}) > 1:
            # Two models may each have an `fc`, so their classes become a part of the names.
            sites = tuple(replace(site, module=(_ALL_MODELS, *site.module)) if site.module else site for site in sites)
        return StepTrace(
            sites=sites,
            calls=calls,
            kernels=tuple(self._kernels),
            operations=tuple(self._operations),
            waits=tuple(self._waits),
            began_us=began_us,
        )

    def _site(self, site: Site) -> int:
        return self._sites.setdefault(site, len(self._sites))

    def _sources(self, origin: Origin) -> tuple[int, ...] | None:
        if origin.sources is None:
            return None
        return tuple(self._calls[source] for source in origin.sources if source in self._calls)
