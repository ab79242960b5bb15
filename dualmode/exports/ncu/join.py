"""Which of ncu's pages show the same profile, and their union."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualmode.exports.model import Export, nearest_first
from dualmode.exports.ncu.source import launch_targets, relaunched
from dualmode.statistics import Floats
from dualmode.text.kernel_names import parse_name

_PAGES = ("raw", "details", "summary", "source", "instructions")
# A scaled value has two decimals, so `1.00 ms` can be half a percent off.
_ROUNDING = 0.006


def join_ncu(exports: Sequence[Export]) -> list[tuple[list[Export], Export]]:
    profiles: list[tuple[list[Export], Export]] = []
    glances = {export: _glance(export) for export in exports}
    for page in sorted(exports, key=_rank):
        near = [at for at, (members, _) in enumerate(profiles) if _may_share(glances[members[0]], glances[page])]
        unions = [profiles[at][1] for at in near]
        for at in sorted(nearest_first(unions, page), key=lambda at: not _has_samples_of(unions[at], page)):
            if joined := _join(unions[at], page):
                profiles[near[at]] = ([*profiles[near[at]][0], page], joined)
                break
        else:
            profiles.append(([page], page))
    return profiles


def _glance(export: Export) -> Floats:
    """Each launch's process and duration, which tell most of several hundred profiles apart without pandas."""
    launches = export.launches[["process", "duration_ns"]].to_numpy(float)
    return np.where([False, export.kind == "summary"], np.nan, launches)


def _may_share(profile: Floats, page: Floats) -> bool:
    differs = np.abs(profile - page[0]) > [0, 2 * _ROUNDING * page[0, 1]]
    return not differs.any(axis=1).all()


def _has_samples_of(union: Export, page: Export) -> bool:
    """A source page has no ids, but its samples add up to those of the launches that it came from."""
    if "# Samples" not in page.source or "smsp__pcsamp_sample_count" not in union.metrics:
        return False
    totals = page.source.groupby("launch")["# Samples"].sum()
    return bool(totals[totals > 0].isin(union.metrics["smsp__pcsamp_sample_count"]).any())


def _rank(page: Export) -> tuple[bool, int, int]:
    best = min(_PAGES.index(kind) for kind in page.kind.split("+"))
    return best >= _PAGES.index("summary"), -len(page.launches) * (best < _PAGES.index("summary")), best


def _join(union: Export, page: Export) -> Export | None:
    if page.kind in ("source", "instructions"):
        return _join_source(union, page)
    if page.kind == "summary":
        return union if _summarises(page.launches, union.launches) else None
    rows = _same_launches(union, page)
    if rows is None:
        return None
    launches = page.launches.set_axis(rows).reindex(union.launches.index)
    metrics = page.metrics.set_axis(rows).reindex(union.launches.index)
    kept = union.launches.notna() | launches.isna()  # a launch that the page lacks is all NaN there
    filled = {name: union.launches[name].where(kept[name], launches[name]) for name in launches}
    filled["ranges"] = filled["ranges"].where(
        filled["ranges"].map(bool) | launches["ranges"].isna(), launches["ranges"]
    )
    columns = union.metrics.columns.union(metrics.columns, sort=False)
    ours, theirs = (part.reindex(columns=columns).to_numpy(float) for part in (union.metrics, metrics))
    rounded = (ours % 10 == 0) & (theirs % 10 > 0)  # a scaled page prints 5,376 bytes as 0.000005 Gbyte
    return replace(
        union,
        launches=union.launches.assign(
            **{str(name): column.astype(union.launches[name].dtype) for name, column in filled.items()}
        ),
        metrics=pd.DataFrame(np.where(np.isnan(ours) | rounded, theirs, ours), columns=columns, copy=False),
        rules=union.rules if len(union.rules) else page.rules.assign(launch=rows[page.rules["launch"].to_numpy()]),
    )


def _same_launches(union: Export, page: Export) -> NDArray[np.intp] | None:
    """The row in `union` of each of the page's launches. Process ids repeat in containers, so the values must agree."""
    ids = pd.Index(union.launches["result_id"])
    if not ids.is_unique or not page.launches["result_id"].is_unique:
        return None
    rows = ids.get_indexer(pd.Index(page.launches["result_id"]))
    if (rows < 0).any():
        return None
    ours, theirs = union.launches.iloc[rows], page.launches
    pairs = set(zip(ours["kernel"], theirs["kernel"], strict=True))
    if any(parse_name(a).base != parse_name(b).base for a, b in pairs):
        return None
    processes = _agreement(ours["process"], theirs["process"], 0)
    shared = union.metrics.columns.intersection(page.metrics.columns)
    values = _agreement(union.metrics[shared].iloc[rows], page.metrics[shared], _ROUNDING)
    exact = shared.intersection(["gpc__cycles_elapsed.max"])
    cycles = _agreement(union.metrics[exact].iloc[rows], page.metrics[exact], 0)
    # Pages with the same metrics are two runs unless they are equal: a steady kernel repeats to within the rounding.
    twins = union.metrics.columns.equals(page.metrics.columns) and not len(cycles)
    times = _agreement(ours["duration_ns"], theirs["duration_ns"], 0 if twins else _ROUNDING)
    if not (processes.all() and cycles.all() and times.all()) or values.sum() < 0.95 * len(values):
        return None
    return rows if len(processes) or len(values) else None


def _agreement(ours: pd.Series | pd.DataFrame, theirs: pd.Series | pd.DataFrame, tolerance: float) -> NDArray[np.bool_]:
    """For each value that both have, whether it is the same."""
    a, b = ours.to_numpy(float), theirs.to_numpy(float)
    return np.asarray(np.isclose(a, b, rtol=tolerance, atol=tolerance)[~np.isnan(a + b)])


def _summarises(summary: pd.DataFrame, launches: pd.DataFrame) -> bool:
    ours, theirs = (
        rows.groupby(["process", "kernel"], dropna=False)[["launches", "duration_ns"]].sum(min_count=1)
        for rows in (launches, summary)
    )
    return ours.index.equals(theirs.index) and bool(_agreement(ours, theirs, _ROUNDING).all())


def _join_source(union: Export, page: Export) -> Export | None:
    """A function on the page need not be a kernel, so one shared name is enough."""
    if len(union.source) if len(page.source) else union.listings:
        return None
    names = _as_named_in(union.launches["kernel"].tolist(), page.launches["kernel"].tolist())
    if set(union.launches["kernel"]).isdisjoint(names):
        return None
    targets = launch_targets(union.launches, names)
    listings = {int(targets[at]): listing for at, listing in page.listings.items() if not np.isnan(targets[at])}
    source = relaunched(page, targets, names) if len(page.source) else union.source
    return replace(union, source=source, listings=union.listings or listings)


def _as_named_in(kernels: list[str], names: list[str]) -> list[str]:
    """The source page spells a name in full, where ncu may have shortened it on the others."""
    known, bare = set(kernels), {name: parse_name(name).base for name in {*kernels, *names}}
    if [bare[name] for name in names] == [bare[name] for name in kernels] and not known.issuperset(names):
        return kernels
    return [name if name in known or bare[name] not in known else bare[name] for name in names]
