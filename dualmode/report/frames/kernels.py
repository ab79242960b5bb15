"""The frame of kernels.csv."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from dualmode.report.frames.findings import FINDING_COLUMNS, finding_columns
from dualmode.results.counters import FURTHER_COLUMNS, MAIN_COLUMNS
from dualmode.results.launches import Launches, Recording, gpu_name
from dualmode.results.model import RunSet
from dualmode.results.row import Row
from dualmode.runs.methods import TOOLS
from dualmode.runs.names import axes_text
from dualmode.runs.steps import Site
from dualmode.statistics import Floats
from dualmode.text.module_names import module_name
from dualmode.text.units import format_extent

_COUNTERS = MAIN_COLUMNS | FURTHER_COLUMNS
KERNEL_COLUMNS = (
    *("tool", "kernel", "launches", "duration_ns", *MAIN_COLUMNS),
    *("workload", "variant", "case", "case_id", "gpu", "source", "start_ns", "stream", "grid", "block"),
    *("ranges", *FURTHER_COLUMNS, "op", "shapes", "module", "location", *FINDING_COLUMNS),
)
_WHOLE = ("launches", "stream", "registers", *(name for name, counter in _COUNTERS.items() if counter.unit == "bytes"))


def kernel_frame(results: RunSet) -> pd.DataFrame:
    """The launches inside the rows' ranges, ncu's first, then every launch of the programs."""
    return _joined(list(map(_with_all_columns, _parts(results))))


def known_kernel_columns(results: RunSet) -> pd.DataFrame:
    """Without those that no launch has, which would take most of a large trace's memory."""
    return _joined(_parts(results))


def _joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return with_whole_numbers(pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=KERNEL_COLUMNS))


def _parts(results: RunSet) -> list[pd.DataFrame]:
    owners: dict[Recording, dict[int, Row]] = {}
    for traits in TOOLS.values():
        for row in results.rows:
            if capture := row.captures.get(traits.purpose):
                owners.setdefault(capture.launches.recording, {}).update(dict.fromkeys(capture.launches.positions, row))
    parts = []
    for recording, owner in owners.items():
        launches, path = Launches(recording, sorted(owner)), recording.export.path
        cases = pd.DataFrame([_case_columns(owner[position]) for position in launches.positions])
        part = _launch_columns(launches).assign(source=f"{path.parent.name}/{path.name}").join(cases)
        sites = {
            at: site
            for row in set(owner.values())
            if row.explanation
            for at, site in row.explanation.counted_sites.items()
        }
        parts.append(part.assign(**_site_columns(list(map(sites.get, launches.positions)))))
    for program in results.programs:
        gpus = pd.Series(_spelt(program.launches.each("device"), gpu_name))
        traced = _site_columns(program.recorded.launch_sites if program.recorded else ())
        parts.append(_launch_columns(program.launches).assign(source=program.name, gpu=gpus, **traced))
    return [part for part in parts if len(part)]


def _with_all_columns(part: pd.DataFrame) -> pd.DataFrame:
    """`reindex` would copy those that it has."""
    return part.assign(**{name: np.nan for name in KERNEL_COLUMNS if name not in part})[list(KERNEL_COLUMNS)]


def with_whole_numbers(frame: pd.DataFrame, further: Iterable[str] = ()) -> pd.DataFrame:
    """Counts as integers that may be missing, since NaN would turn 268442624 into 268442624.0."""
    names = [name for name in (*_WHOLE, *further) if name in frame]
    return frame.assign(**{name: _whole(frame[name].to_numpy(float, na_value=np.nan)) for name in names})


def _whole(numbers: Floats) -> pd.arrays.IntegerArray:
    missing = ~(np.abs(numbers) < 2**63)
    return pd.arrays.IntegerArray(np.where(missing, 0, numbers).round().astype(np.int64), missing)


def _launch_columns(launches: Launches) -> pd.DataFrame:
    counters = _COUNTERS if launches.recording.traits.has_counters else ()
    plain = {
        name: launches.each(name) for name in ("kernel", "launches", "duration_ns", "start_ns", "stream", *counters)
    }
    spelt = {name: _spelt(launches.each(name), format_extent) for name in ("grid", "block")}
    spelt["ranges"] = _spelt(launches.each("ranges"), lambda names: " > ".join(names) or None)
    findings = (
        finding_columns(list(map(launches.recording.diagnoser.first_finding, launches.positions))) if counters else {}
    )
    return pd.DataFrame(plain | spelt).assign(tool=launches.recording.tool, **findings)


def _spelt(values: Iterable[Any], spell: Callable[[Any], str | None]) -> list[str | None]:
    """Each distinct value is spelt once, since a million launches have few."""
    values = list(values)
    texts = {value: spell(value) for value in set(values)}
    return list(map(texts.__getitem__, values)) if len(texts) != 1 else [*texts.values()] * len(values)


def _site_columns(sites: Sequence[Site | None]) -> dict[str, Any]:
    if not any(site and (site.op or site.location or site.module) for site in sites):
        return {}
    nowhere = Site()
    known = [nowhere if site is None else site for site in sites]
    columns = {name: list(map(attrgetter(name), known)) for name in ("op", "shapes", "location")}
    return columns | {"module": _spelt(map(attrgetter("module"), known), module_name)}


def _case_columns(row: Row) -> dict[str, str | None]:
    spec, case = row.spec, axes_text(row.spec.params)
    return {"workload": spec.workload, "variant": row.variant, "case": case or None, "case_id": spec.id, "gpu": row.gpu}
