"""One launch's counters by instruction, or by line where its export has no instructions, in one form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from dualmode.diagnosis.placing import place
from dualmode.diagnosis.readings import WARP_LANES
from dualmode.diagnosis.stalls import REASONS
from dualmode.diagnosis.values import Values
from dualmode.exports.listing import SourceLine

if TYPE_CHECKING:
    import pandas as pd

    from dualmode.exports.model import Export

SAMPLES = ("# Samples", "Warp Stall Sampling (All Samples)", "Warp Stall Sampling (All Cycles)", "Sampling Data (All)")
GLOBAL_ATOMICS = "Global Atomics"
"""Not ncu's: 1 for a line that has one, where there are no instructions to tell."""

_OPCODE = re.compile(r"(?:@\S+\s+)?(\S*)")
_MOST_STALLS = 3

Stalls = tuple[tuple[str, float], ...]


@dataclass(frozen=True, eq=False)
class SourceRows:
    """Each row is counted once, under its entry of `lines`. `instructions` has "" for a row that is a whole line."""

    lines: tuple[SourceLine | None, ...]
    inside: tuple[SourceLine | None, ...]
    instructions: tuple[str, ...]
    counters: Mapping[str, Values]
    sources: Mapping[str, Mapping[int, str]]
    offsets: tuple[int, ...] = ()
    inferred: bool = False

    def column(self, *labels: str) -> Values:
        """The first that the page has, or zeros."""
        found = next((self.counters[label] for label in labels if label in self.counters), None)
        return np.zeros(len(self.lines)) if found is None else found

    @cached_property
    def samples(self) -> Values:
        return self.column(*SAMPLES)

    @cached_property
    def executed(self) -> Values:
        return self.column("Instructions Executed")

    @cached_property
    def idle_lanes(self) -> Values:
        live = self.column("Predicated-On Thread Instructions Executed", "Thread Instructions Executed")
        return np.where(live > 0, WARP_LANES * self.executed - live, 0)

    @cached_property
    def opcodes(self) -> list[str]:
        return [found[1] if (found := _OPCODE.match(text)) else "" for text in self.instructions]

    @cached_property
    def by_line(self) -> dict[SourceLine, NDArray[np.intp]]:
        rows: dict[SourceLine, list[int]] = {}
        for at, line in enumerate(self.lines):
            if line:
                rows.setdefault(line, []).append(at)
        return {line: np.array(each) for line, each in rows.items()}

    def text(self, line: SourceLine) -> str:
        return self.sources.get(line.file, {}).get(line.number, "")

    def stalls(self, rows: NDArray[np.intp]) -> Stalls:
        """The main reasons, with their percent of these rows' samples."""
        counts, samples = self._stalls[rows].sum(axis=0), self.samples[rows].sum()
        names = list(REASONS)
        main = np.argsort(-counts, kind="stable")[:_MOST_STALLS]
        return tuple((names[at], float(100 * counts[at] / samples)) for at in main if counts[at] and samples)

    def inlined(self, rows: NDArray[np.intp], weights: Values) -> list[tuple[SourceLine, float]]:
        """The libraries' lines inside these rows, with their sums of `weights`, the largest first."""
        sums: dict[SourceLine, float] = {}
        for at in rows:
            if line := self.inside[at]:
                sums[line] = sums.get(line, 0) + float(weights[at])
        return sorted(sums.items(), key=lambda pair: -pair[1])

    @cached_property
    def _stalls(self) -> Values:
        return np.array([self.column(reason.column) for reason in REASONS.values()]).T


def source_rows(export: "Export", launch: int) -> SourceRows:
    if launch not in export.listings:
        return _from_frame(_own_rows(export, launch) if len(export.source) else export.source)
    listing = export.listings[launch]()
    code, placed = listing.code, place(listing.code)
    counters = {label: counts.astype(float) for label, counts in listing.counters.items()}
    return SourceRows(placed.lines, placed.inside, code.texts, counters, code.sources, code.offsets, placed.inferred)


def _own_rows(export: "Export", launch: int) -> "pd.DataFrame":
    source = export.source
    rows = source[source["launch"].to_numpy() == launch]
    if len(rows):
        return cast("pd.DataFrame", rows)
    # The page does not say which launches of the kernel it shows, so they are added up.
    rows = source[source["launch"].isna() & (source["kernel"] == export.launches["kernel"].iloc[launch])]
    if rows["line"].notna().any():
        rows = rows.groupby(["file", "line", "text"], dropna=False, sort=False).sum(numeric_only=True).reset_index()
    return cast("pd.DataFrame", rows)


def _from_frame(rows: "pd.DataFrame") -> SourceRows:
    if not len(rows):
        return SourceRows((), (), (), {}, {})
    lines = tuple(
        SourceLine(file, int(number)) if isinstance(file, str) and number > 0 else None
        for file, number in zip(rows["file"], rows["line"], strict=True)
    )
    texts = [str(text).strip() for text in rows["text"]]
    sources: dict[str, dict[int, str]] = {}
    for line, text in zip(lines, texts, strict=True):
        if line:
            sources.setdefault(line.file, {})[line.number] = text
    numbers = rows.select_dtypes("number")
    columns = zip(map(str, numbers.columns), numbers.to_numpy(float).T, strict=True)
    counters = {label: np.nan_to_num(column) for label, column in columns if not np.isnan(column).all()}
    accesses = rows.reindex(columns=["Address Space", "Access Operation"]).astype(object).fillna("").to_numpy()
    counters[GLOBAL_ATOMICS] = np.array([_has_global_atomic(str(a), str(b)) for a, b in accesses], float)
    instructions = tuple(text if np.isnan(number) else "" for number, text in zip(rows["line"], texts, strict=True))
    return SourceRows(lines, (None,) * len(lines), instructions, counters, sources)


def _has_global_atomic(spaces: str, operations: str) -> bool:
    """The cells read like "Global(2),Shared" and "Load,Atomic". An atomic whose result is unused has no operation."""
    in_spaces, in_operations = (
        sum(int(count or 1) for count in re.findall(r"[A-Za-z][^,(]*(?:\((\d+)\))?", cell))
        for cell in (spaces, operations)
    )
    return "Global" in spaces and (in_spaces > in_operations or ("Atomic" in operations and "Shared" not in spaces))
