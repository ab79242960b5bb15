"""A kernel's source to read: each line with its samples, stalls, waste and instructions, cut to a bounded size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dualmode.diagnosis.authors import Author, author_of
from dualmode.diagnosis.readings import WARP_LANES
from dualmode.diagnosis.source_rows import SourceRows, Stalls
from dualmode.diagnosis.values import Values
from dualmode.exports.listing import SourceLine
from dualmode.text.phrases import cut_end

MOST_LINES = 150
MOST_INSTRUCTIONS = 400
_MOST_INSTRUCTIONS_A_LINE = 48
_MOST_INLINED = 3
_LEAST_INTEREST = 0.5
_CONTEXT = 2
_LONGEST_FILLED_GAP = 8
_WIDEST_LINE = 240
# Less is rounding at an array's edge, or a line that hardly runs.
_LEAST_OF_OWN = 0.1
_LEAST_OF_KERNEL = 0.01


@dataclass(frozen=True)
class LineWaste:
    """Each is None where there is too little to name.

    `sectors_times` and `wavefronts_times` are global sectors and shared wavefronts over the fewest that would do.
    """

    sectors_times: float | None
    wavefronts_times: float | None
    local_bytes: float | None
    idle_lanes_pct: float | None


@dataclass(frozen=True)
class ShownInstruction:
    offset: int | None
    text: str
    share_pct: float
    executed: float
    stalls: Stalls
    waste: LineWaste
    inside: str | None


@dataclass(frozen=True)
class LineCounters:
    """`share_pct` and `executed_pct` are of the kernel's samples and instructions, as are the percents in `inlined`.

    `inside` is the library's line that has most of what stands out about this one.
    """

    share_pct: float
    executed_pct: float
    stalls: Stalls
    waste: LineWaste
    inside: str | None
    inlined: tuple[tuple[str, float], ...]
    instructions: tuple[ShownInstruction, ...]
    instructions_left_out: int


@dataclass(frozen=True)
class ShownLine:
    """A line without `counters` has no instruction."""

    number: int
    text: str
    after_gap: bool
    counters: LineCounters | None


@dataclass(frozen=True)
class ShownFile:
    path: str
    name: str
    share_pct: float
    lines: tuple[ShownLine, ...]


@dataclass(frozen=True)
class SourceView:
    """The user's files first. `elsewhere_pct` of the samples are on the `lines_left_out`, or on no line."""

    files: tuple[ShownFile, ...]
    lines_left_out: int
    elsewhere_pct: float
    has_samples: bool
    has_instructions: bool
    inferred: bool

    @property
    def size(self) -> int:
        """Its lines and instructions."""
        lines = [line for file in self.files for line in file.lines]
        return len(lines) + sum(len(line.counters.instructions) for line in lines if line.counters)


class _Measures:
    def __init__(self, rows: SourceRows) -> None:
        self.rows = rows
        self.share_pct, self.executed_pct = _percents(rows.samples), _percents(rows.executed)
        wasted = (
            rows.column("L2 Theoretical Sectors Global Excessive"),
            rows.column("L1 Wavefronts Shared Excessive"),
            rows.column("L2 Theoretical Sectors Local"),
            rows.idle_lanes,
        )
        used = (rows.column("L2 Theoretical Sectors Global"), rows.column("L1 Wavefronts Shared"), wasted[2])
        self._counts = np.array([*wasted, *used, WARP_LANES * rows.executed]).T
        self._least = _LEAST_OF_KERNEL * self._counts[:, 4:].sum(axis=0)
        # In percent: of the samples, of each kind of traffic that is wasted, and a quarter of that of the instructions.
        self.interest = self.share_pct + self.executed_pct / 4
        self.interest += sum(100 * part / max(100 * least, 1) for part, least in zip(wasted, self._least, strict=True))

    def waste(self, members: NDArray[np.intp]) -> LineWaste:
        counts = self._counts[members].sum(axis=0).tolist()
        sectors, wavefronts, local, lanes = (
            (wasted, used) if wasted > max(_LEAST_OF_OWN * used, least) and used else None
            for wasted, used, least in zip(counts[:4], counts[4:], self._least, strict=True)
        )
        return LineWaste(
            sectors_times=sectors[1] / max(sectors[1] - sectors[0], 1) if sectors else None,
            wavefronts_times=wavefronts[1] / max(wavefronts[1] - wavefronts[0], 1) if wavefronts else None,
            local_bytes=32 * local[0] if local else None,
            idle_lanes_pct=100 * lanes[0] / lanes[1] if lanes else None,
        )

    def counters(self, members: NDArray[np.intp], shown: NDArray[np.intp]) -> LineCounters:
        rows = self.rows
        notable = max(self.interest[members].sum() / 2, _LEAST_INTEREST)
        return LineCounters(
            share_pct=float(self.share_pct[members].sum()),
            executed_pct=float(self.executed_pct[members].sum()),
            stalls=rows.stalls(members),
            waste=self.waste(members),
            inside=next((str(line) for line, part in rows.inlined(members, self.interest) if part > notable), None),
            inlined=tuple((str(line), pct) for line, pct in rows.inlined(members, self.share_pct)[:_MOST_INLINED]),
            instructions=tuple(map(self._instruction, shown.tolist())),
            instructions_left_out=len(self.instructions_of(members)) - len(shown),
        )

    def instructions_of(self, members: NDArray[np.intp]) -> NDArray[np.intp]:
        """Without the padding that follows a function."""
        rows = self.rows
        return members[[bool(rows.instructions[at]) and rows.instructions[at] != "NOP" for at in members]]

    def _instruction(self, at: int) -> ShownInstruction:
        rows, alone = self.rows, np.array([at])
        return ShownInstruction(
            offset=rows.offsets[at] if rows.offsets else None,
            text=rows.instructions[at],
            share_pct=float(self.share_pct[at]),
            executed=float(rows.executed[at]),
            stalls=rows.stalls(alone)[:1] if rows.samples[at] else (),
            waste=self.waste(alone),
            inside=str(rows.inside[at]) if rows.inside[at] else None,
        )


def view_of(rows: SourceRows) -> SourceView | None:
    if not rows.by_line:
        return None
    measures = _Measures(rows)
    interest = {line: measures.interest[members].sum() for line, members in rows.by_line.items()}
    ranked = sorted(interest, key=lambda line: -interest[line])
    # A library's kernel is spread over dozens of files, which nobody reads line by line.
    wanted = [line for line in ranked if author_of(line.file) <= Author.PACKAGE or interest[line] >= _LEAST_INTEREST]
    shown = _shown_lines(rows, wanted or ranked[:1])
    measured = [line for line in ranked if line in shown]
    chosen = _shown_instructions(measures, measured)
    counters = {line: measures.counters(rows.by_line[line], chosen[line]) for line in measured}
    paths = dict.fromkeys(line.file for line in measured)
    files = [_file(rows, path, sorted(line for line in shown if line.file == path), counters) for path in paths]
    return SourceView(
        files=tuple(sorted(files, key=lambda file: (author_of(file.path), -file.share_pct))),
        lines_left_out=len(ranked) - len(measured),
        elsewhere_pct=max(0.0, float(measures.share_pct.sum()) - sum(file.share_pct for file in files)),
        has_samples=bool(rows.samples.any()),
        has_instructions=any(rows.instructions),
        inferred=rows.inferred,
    )


def _shown_lines(rows: SourceRows, ranked: list[SourceLine]) -> set[SourceLine]:
    """The lines of most interest, each with its neighbours, and then the short gaps between them."""
    shown: set[SourceLine] = set()

    def add(file: str, numbers: range) -> None:
        wanted = {SourceLine(file, number) for number in numbers}
        wanted = {line for line in wanted - shown if line.number in rows.sources.get(file, {}) or line in rows.by_line}
        if len(shown) + len(wanted) <= MOST_LINES:
            shown.update(wanted)

    for file, number in ranked:
        add(file, range(number - _CONTEXT, number + _CONTEXT + 1))
    for line, following in zip(ordered := sorted(shown), ordered[1:], strict=False):
        if line.file == following.file and following.number - line.number <= _LONGEST_FILLED_GAP:
            add(line.file, range(line.number + 1, following.number))
    return shown


def _shown_instructions(measures: _Measures, lines: list[SourceLine]) -> dict[SourceLine, NDArray[np.intp]]:
    """Every line gets its leading instructions. What is left of the allowance goes to the lines in their order."""
    own = {line: measures.instructions_of(measures.rows.by_line[line]) for line in lines}
    least = min(_MOST_INSTRUCTIONS_A_LINE, MOST_INSTRUCTIONS // len(lines) // 2)
    spare = MOST_INSTRUCTIONS - sum(min(least, len(members)) for members in own.values())
    chosen = {}
    for line, members in own.items():
        more = min(spare, max(0, min(len(members), _MOST_INSTRUCTIONS_A_LINE) - least))
        chosen[line] = np.sort(members[np.argsort(-measures.interest[members], kind="stable")[: least + more]])
        spare -= more
    return chosen


def _file(rows: SourceRows, path: str, lines: list[SourceLine], counters: dict[SourceLine, LineCounters]) -> ShownFile:
    texts = [rows.text(line).expandtabs(4).rstrip() for line in lines]
    margin = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)
    shown = tuple(
        ShownLine(
            number=line.number,
            text=cut_end(text[margin:], _WIDEST_LINE),
            after_gap=at > 0 and lines[at - 1].number < line.number - 1,
            counters=counters.get(line),
        )
        for at, (line, text) in enumerate(zip(lines, texts, strict=True))
    )
    return ShownFile(path, lines[0].name, sum(line.counters.share_pct for line in shown if line.counters), shown)


def _percents(counts: Values) -> Values:
    return np.asarray(100 * counts / max(counts.sum(), 1))
