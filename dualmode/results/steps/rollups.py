"""A step's time summed by line, module, operator and pass, and as a tree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dualmode.results.steps.ranking import RankedKernel
from dualmode.runs.steps import Site
from dualmode.text.module_names import folded, module_name

_BY: Mapping[str, Callable[[Site], str | None]] = {
    "line": lambda site: site.location,
    "your line": lambda site: site.user_location,
    "module": lambda site: module_name(site.module),
    "operator": lambda site: site.op,
    "pass": lambda site: site.part,
}
UNNAMED = "(none)"


@dataclass(frozen=True)
class Subtotal:
    """`saving_us` leaves out the kernels that have no roof."""

    name: str
    time_us: float
    share_pct: float
    saving_us: float | None


@dataclass(frozen=True)
class Branch:
    """A leaf has its `row`."""

    name: str
    time_us: float
    branches: tuple["Branch", ...] = ()
    row: RankedKernel | None = None


def rollups(rows: Sequence[RankedKernel]) -> dict[str, list[Subtotal]]:
    """Those that divide the step, the longest subtotal first. "your line" is left out where it repeats "line"."""
    found = {title: _subtotals(rows, key) for title, key in _BY.items()}
    if all(row.site.location == row.site.user_location for row in rows):
        del found["your line"]
    return {title: subtotals for title, subtotals in found.items() if len(subtotals) > 1}


def _subtotals(rows: Sequence[RankedKernel], key: Callable[[Site], str | None]) -> list[Subtotal]:
    members: dict[str, list[RankedKernel]] = {}
    for row in rows:
        members.setdefault(key(row.site) or UNNAMED, []).append(row)
    subtotals = (
        Subtotal(
            name=name,
            time_us=sum(row.share.time_us for row in own),
            share_pct=sum(row.share.share_pct for row in own),
            saving_us=sum(row.saving_us or 0 for row in own) if any(r.saving_us is not None for r in own) else None,
        )
        for name, own in members.items()
    )
    return sorted(subtotals, key=lambda subtotal: -subtotal.time_us)


def tree(rows: Sequence[RankedKernel]) -> tuple[Branch, ...]:
    """Pass, modules or ranges, line, kernel."""
    passes = len({row.site.part for row in rows}) > 1

    def path(site: Site) -> tuple[str, ...]:
        part = (site.part or UNNAMED,) * passes
        return (*part, *(site.module or folded(site.ranges)), *filter(None, [site.location]))

    return _branches([(path(row.site), row) for row in rows])


def _branches(entries: Sequence[tuple[tuple[str, ...], RankedKernel]]) -> tuple[Branch, ...]:
    """A module whose time is all in one other module shares a branch with it, which keeps the tree low."""
    below: dict[str, list[tuple[tuple[str, ...], RankedKernel]]] = {}
    found = []
    for path, row in entries:
        if path:
            below.setdefault(path[0], []).append((path[1:], row))
        else:
            found.append(Branch(row.site.op or row.share.name, row.share.time_us, row=row))
    for name, own in below.items():
        branches = _branches(own)
        if len(branches) == 1 and branches[0].branches:
            name, branches = f"{name} › {branches[0].name}", branches[0].branches
        found.append(Branch(name, sum(branch.time_us for branch in branches), branches))
    return tuple(sorted(found, key=lambda branch: -branch.time_us))
