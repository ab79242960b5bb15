"""The tables that draw a conclusion from many rows. The terminal and the page show the same ones."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from dualmode.report.tables.cases import doubt_flags, time_column
from dualmode.report.tables.columns import Column, filled, names, numbers, texts
from dualmode.results.groups import RowGroup
from dualmode.results.model import RunSet
from dualmode.results.row import Row
from dualmode.results.winners import Contest, Winners
from dualmode.studies.padding import Padding
from dualmode.studies.side_by_side import SideBySide, side_by_side
from dualmode.studies.switches import switch_points
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_first
from dualmode.text.units import format_number, format_percent

_TIES_SHOWN = 2
_UNLIKE = "? the rows had different timers or cache states, which may be the whole difference"


@dataclass(frozen=True)
class Conclusion:
    """`rows` has the row that each line is about."""

    title: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Row]


def conclusions(results: RunSet) -> list[Conclusion]:
    several = len(results.groups) > 1
    own = (
        dataclasses.replace(each, title=f"{each.title}: {group.title}") if several else each
        for group in results.groups
        for each in group.once(group_conclusions)
    )
    return [*results.once(shared_conclusions), *own]


def shared_conclusions(results: RunSet) -> list[Conclusion]:
    return [_side_by_side(found)] if (found := side_by_side(results)) else []


def group_conclusions(group: RowGroup) -> list[Conclusion]:
    return [*_winners(group), *_cliffs(group), *_paddings(group)]


def _side_by_side(study: SideBySide) -> Conclusion:
    problems, reference, several = study.problems, study.names[0], len(study.problems) > 1
    columns = [
        texts("problem", (problem.name * several for problem in problems), kind="key"),
        texts("fastest", (" = ".join(problem.fastest) for problem in problems), kind="key"),
        _unlike_flags(problem.unlike for problem in problems),
    ]
    explained = False
    for name in study.names:
        entries = [problem.entries.get(name) for problem in problems]
        rates = numbers(name, (entry and entry.row.rate(study.unit) for entry in entries), format_number)
        speedups = (problem.speedup(name, reference) if name != reference else None for problem in problems)
        ratios = (f"({speedup:.2f}×)" if speedup else "" for speedup in speedups)
        flags = doubt_flags([entry.row] if entry else [] for entry in entries)
        cells = (" ".join(filter(None, parts)) for parts in zip(rates.cells, ratios, flags.cells, strict=True))
        columns.append(replace(rates, cells=tuple(cells), legend=flags.legend * (any(flags.cells) and not explained)))
        columns.append(texts(f"best of {name}", (entry and entry.configuration for entry in entries), 1, "prose"))
        explained |= any(flags.cells)
    caption = f"{study.unit} of each workload's fastest row, and its speed relative to {reference}"
    rows = [problem.entries[problem.fastest[0]].row for problem in problems]
    return Conclusion("Side by side", caption + f" · {problems[0].name}" * (not several), filled(columns), rows)


def _winners(group: RowGroup) -> Iterator[Conclusion]:
    """A few variants of a single case need no summary."""
    winners, unit = group.once(Winners), group.rate_unit
    contests = winners.contested
    if not (contests and (winners.configurations or (len(contests) > 1 and max(len(c.rows) for c in contests) > 2))):
        return
    bests = [contest.best for contest in contests]
    ties = [list(map(winners.configuration_name, contest.having("tied"))) for contest in contests]
    tied = texts("tied with", (format_first(each, _TIES_SHOWN) for each in ties), kind="prose")
    columns = (
        texts("problem", map(winners.problem_name, bests), kind="key"),
        texts("best", map(winners.configuration_name, bests), kind="key"),
        time_column("time", bests),
        _unlike_flags(bool(contest.having("unlike")) for contest in contests),
        doubt_flags([row] for row in bests),
        numbers(unit or "", (unit and row.rate(unit) for row in bests), format_number, spare=4),
        _relative("next slower", contests, (next(iter(contest.having("slower")), None) for contest in contests), 2),
        _relative("slowest", contests, (contest.rows[-1] for contest in contests), 3),
        replace(tied, full=tuple(map(", ".join, ties))),
    )
    over = " and ".join(filter(None, (", ".join(winners.configurations), "the variants" * group.has_variants)))
    caption = f"the fastest over {over}"
    yield Conclusion("Winners" if len(contests) > 1 else "Winner", caption, filled(columns), bests)


def _relative(header: str, contests: Sequence[Contest], rows: Iterable[Row | None], spare: int) -> Column:
    ratios = (row and 100 * (contest.time_over_best(row) - 1) for contest, row in zip(contests, rows, strict=True))
    return numbers(header, ratios, lambda more: f"+{format_percent(more)}", spare)


def _cliffs(group: RowGroup) -> Iterator[Conclusion]:
    if not (found := group.once(switch_points).cliffs):
        return
    sweeps, cliffs, paddings = zip(*found, strict=True)
    several_axes, several_titles = (len({getattr(sweep, name) for sweep in sweeps}) > 1 for name in ("axis", "title"))
    rates = (" → ".join(map(format_number, cliff.rates)) for cliff in cliffs)
    columns = (
        texts("series", (sweep.title * several_titles for sweep in sweeps), kind="key"),
        texts("axis", (sweep.axis * several_axes for sweep in sweeps), kind="key"),
        numbers("from", (cliff.sizes[0] for cliff in cliffs), str, kind="key"),
        numbers("to", (cliff.sizes[1] for cliff in cliffs), str, kind="key"),
        numbers("fall", (cliff.drop_pct for cliff in cliffs), format_percent),
        doubt_flags([cliff.before, cliff.after] for cliff in cliffs),
        Column(group.rate_unit or "", tuple(rates), tuple(cliff.rates[1] for cliff in cliffs), spare=4),
        _shapes("pad to", [padding and padding.padded for padding in paddings]),
        numbers("saves", (padding and padding.saving_pct for padding in paddings), format_percent),
        texts("likely cause", ("; ".join(cliff.causes) or "not known" for cliff in cliffs), kind="prose"),
        replace(names("kernel", (" + ".join(c.after.kernel_names) for c in cliffs), short_name), spare=9),
    )
    caption = "where throughput falls" + f" as {sweeps[0].axis} grows" * (not several_axes)
    if padded := next(filter(None, paddings), None):
        axes = _shape_axes(padded, paddings)
        caption += f", and a larger {'size' if axes == sweeps[0].axis else axes} that took less time"
    yield Conclusion("Cliffs", caption, filled(columns), [cliff.after for cliff in cliffs])


def _paddings(group: RowGroup) -> Iterator[Conclusion]:
    if not (paddings := group.once(switch_points).other_paddings):
        return
    several = len({padding.title for padding in paddings}) > 1
    columns = (
        texts("series", (padding.title * several for padding in paddings), kind="key"),
        _shapes(_shape_axes(paddings[0], paddings), [padding.shape for padding in paddings]),
        time_column("time", [padding.row for padding in paddings]),
        _shapes("pad to", [padding.padded for padding in paddings]),
        time_column("padded time", [padding.faster for padding in paddings]),
        numbers("saves", (padding.saving_pct for padding in paddings), format_percent),
        doubt_flags([padding.row, padding.faster] for padding in paddings),
    )
    caption = "other sizes for which a larger size took less time"
    yield Conclusion("Padding", caption, filled(columns), [padding.row for padding in paddings])


def _shapes(header: str, shapes: Sequence[tuple[int, ...] | None]) -> Column:
    """Shapes that are all square are given by one number."""
    if all(map(_is_square, shapes)):
        return numbers(header, (shape and shape[0] for shape in shapes), str, kind="key")
    return texts(header, ("×".join(map(str, shape or ())) for shape in shapes), kind="key")


def _shape_axes(first: Padding, paddings: Iterable[Padding | None]) -> str:
    square = all(_is_square(padding.shape) and _is_square(padding.padded) for padding in paddings if padding)
    return (" = " if square else "×").join(first.axes)


def _is_square(shape: tuple[int, ...] | None) -> bool:
    return len(set(shape or ())) <= 1


def _unlike_flags(unlike: Iterable[bool]) -> Column:
    return replace(texts("", ("?" * each for each in unlike), kind="flag"), legend=_UNLIKE)
