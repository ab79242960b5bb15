"""The report in the terminal. Every string goes through `Text`, so `[red]` in a name stays `[red]`."""

from collections.abc import Iterator, Sequence

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from dualmode.report.tables.breakdown import breakdown_columns, breakdown_summary
from dualmode.report.tables.cases import after_time, case_columns, doubt_flags
from dualmode.report.tables.columns import Column, filled, first_lines, texts
from dualmode.report.tables.conclusions import Conclusion, group_conclusions, shared_conclusions
from dualmode.report.tables.kernels import kernel_columns, kernel_names
from dualmode.report.tables.trace import trace_summary, trace_tables
from dualmode.report.terminal.blocks import NAME_WIDTH, heading, more
from dualmode.report.terminal.findings import findings_table, uncounted_blocks
from dualmode.report.terminal.fitting import FittedTable, Unbroken
from dualmode.report.terminal.program import times_blocks
from dualmode.report.terminal.steps import bottleneck_blocks, ranked_blocks, waste_blocks
from dualmode.results.groups import RowGroup
from dualmode.results.model import RunSet
from dualmode.results.note_groups import NoteGroup
from dualmode.results.programs import Program
from dualmode.results.row import AUTOTUNED, Row
from dualmode.runs.methods import TOOLS
from dualmode.studies.depth import fit_depth
from dualmode.studies.switches import switch_points
from dualmode.text.escaping import one_line, printable
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count
from dualmode.text.units import format_time

_MOST_KERNELS = 40
_MOST_FINDINGS = 12
_MOST_UNCOUNTED = 6
_MOST_BREAKDOWNS = 4
_MOST_STEPS = 3
_MOST_SHARES = 6
_MOST_LINES = 5
_MOST_SIZES = 30
_MOST_CONCLUDED = 20
_LEVEL_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold"}
_EXAMPLES = {"error": 5, "warning": 2, "info": 1}


def render(results: RunSet) -> RenderableType:
    blocks: list[RenderableType] = []
    for group in results.groups:
        blocks += _timed(group) if group.timed else _profiled(group)
    blocks += map(_conclusion, results.once(shared_conclusions))
    for times in results.timed_programs:
        blocks += times_blocks(results.title_of(times), times)
    for program in results.main_programs:
        blocks += _next_step(program) if program.is_typical_run else _program(program)
    return _spaced(blocks)


def render_notes(results: RunSet) -> RenderableType:
    return Stack(*(line for notes in results.note_groups for line in note_lines(notes)))


def flagged_columns(group: RowGroup) -> list[Column]:
    columns = list(group.once(case_columns))
    after = after_time(columns)
    columns[after:after] = filled([doubt_flags([row] for row in group.rows)])
    return columns


def case_table(group: RowGroup, columns: Sequence[Column]) -> FittedTable:
    """A configuration is too long for a column, so it stands under its row."""
    below = [row.autotuned and one_line(f"{AUTOTUNED}: {row.autotuned}") for row in group.rows]
    return FittedTable([column for column in columns if not (any(below) and column.header == AUTOTUNED)], below)


def _timed(group: RowGroup) -> Iterator[RenderableType]:
    title = heading(group.title, group.fixed_conditions, group.fixed_axes)
    yield Stack(title, case_table(group, flagged_columns(group)))
    explained = [(row, row.explanation) for row in group.rows if row.explanation]
    for row, explanation in explained[:_MOST_STEPS]:
        yield from ranked_blocks(group.name(row) if len(group.rows) > 1 else "one step", explanation)
        yield from waste_blocks(explanation.wastes)
        yield from bottleneck_blocks(explanation)
    yield from more(max(0, len(explained) - _MOST_STEPS), "in the page and in breakdown.csv")
    if not explained:
        yield from _breakdowns(group)
        yield from _findings(group)
    if lines := list(_studies(group)):
        yield Stack(*(Text(one_line(line)) for line in lines))
    yield from map(_conclusion, group.once(group_conclusions))


def _conclusion(found: Conclusion) -> RenderableType:
    table = FittedTable([first_lines(column, _MOST_CONCLUDED) for column in found.columns])
    left_out = max(0, len(found.rows) - _MOST_CONCLUDED)
    return Stack(heading(found.title.lower(), found.caption), table, *more(left_out, "in the page"))


def _findings(group: RowGroup) -> Iterator[RenderableType]:
    # Burst and sustained rows share one profile.
    captures = {capture: row for row in group.rows if (capture := row.captures.get("counters")) and capture.launches}
    if 0 < len(captures) <= _MOST_FINDINGS:
        longest = [row.kernels[0] for row in captures.values()]
        names = [group.case_name(row) for row in captures.values()]
        remarks = [row.share_remarks(brief=True) for row in captures.values()]
        yield findings_table(names, longest, advice=len(captures) == 1, remarks=remarks)
    uncounted = {row: row.uncounted for row in group.rows if row.uncounted}
    if len(uncounted) <= _MOST_UNCOUNTED:
        names = [_kernel_of(group, row, found.name) for row, found in uncounted.items()]
        yield from uncounted_blocks(names, list(uncounted.values()), advice=len(uncounted) <= 2)


def _kernel_of(group: RowGroup, row: Row, kernel: str) -> str:
    """A finding and its speed-up are one kernel's, so that is named where the row has more."""
    case = group.name(row) if len(group.rows) > 1 else ""
    several = sum(bool(share.grids) for share in row.breakdown) > 1
    return one_line(f"{case} {short_name(kernel, NAME_WIDTH) if several or not case else ''}")


def _breakdowns(group: RowGroup) -> Iterator[RenderableType]:
    """Of the rows that launch several kernels. A memset beside one kernel does not make a table."""
    rows = [row for row in group.rows if sum(kernel.launches for kernel in row.breakdown if kernel.grids) > 1]
    if len(rows) > _MOST_BREAKDOWNS:
        yield Text(f"{len(rows):,} rows launch several kernels: their times are in the breakdown.", "dim")
        return
    for row in rows:
        shown = row.breakdown[: _MOST_SHARES if len(rows) > 1 else 2 * _MOST_SHARES]
        title = group.name(row) if len(group.rows) > 1 else "one launch"
        table, left_out = FittedTable(breakdown_columns(shown, NAME_WIDTH + 8)), len(row.breakdown) - len(shown)
        yield Stack(heading(title, breakdown_summary(row)), table, *more(left_out, "in the breakdown"))


def _studies(group: RowGroup) -> Iterator[str]:
    for sweep in group.once(switch_points).sweeps[:_MOST_LINES]:
        if sizes := [str(switch.sizes[1]) for switch in sweep.switches]:
            rest = f" and {len(sizes) - _MOST_SIZES} more" if len(sizes) > _MOST_SIZES else ""
            where = f"{sweep.axis} = {', '.join(sizes[:_MOST_SIZES])}{rest}"
            yield f"{sweep.title}: the kernel changes at {where}."
    for depth in group.once(fit_depth)[:_MOST_LINES]:
        yield from (depth.description, depth.plain.description, depth.occupancy_description)


def _profiled(group: RowGroup) -> Iterator[RenderableType]:
    for tool, traits in TOOLS.items():
        captured = [(row, capture) for row in group.rows if (capture := row.captures.get(traits.purpose))]
        pairs = [(row, k) for row, c in captured for k in c.launches.kernels]
        if not captured:
            continue
        rows, kernels = [row for row, _ in pairs], [kernel for _, kernel in pairs]
        several = len(group.rows) > 1
        cases = filled([texts("case", (group.name(row) * several for row in rows))])
        table = FittedTable([*cases, *kernel_columns(kernels, NAME_WIDTH - 6 * several)])
        copies = [
            Text(f"{group.name(row)}: {format_count(len(c.copies), 'copy or memset', 'copies or memsets')}, ")
            + format_time(c.copies_us)
            for row, c in captured
            if c.copies
        ]
        title = heading(group.title, f"one iteration under {tool}: these are not benchmark times", group.fixed_axes)
        yield Stack(title, *([table] if kernels else []), *copies)
        if traits.has_counters and kernels:
            names = kernel_names(kernels, NAME_WIDTH - 6 * several).cells
            if several:
                one_each = len(kernels) == len(captured)
                names = tuple(
                    group.name(row) + f" {name}" * (not one_each) for row, name in zip(rows, names, strict=True)
                )
            yield findings_table(names[:_MOST_FINDINGS], kernels[:_MOST_FINDINGS], advice=True)
    if rest := [row for row in group.rows if not row.captures]:
        statuses = ("not profiled" if row.status == "ok" else row.status for row in rest)
        table = FittedTable([texts("case", map(group.name, rest)), texts("status", statuses, kind="time")])
        yield Stack(heading(group.title, group.fixed_axes), table)


def _program(program: Program) -> Iterator[RenderableType]:
    kernels, timeline = program.launches.kernels, program.timeline
    shown = kernels[:_MOST_KERNELS]
    launches = format_count(program.launches.count, "launch", "launches")
    facts = trace_summary(timeline) if timeline else f"{launches}; these are not benchmark times"
    block: list[RenderableType] = [heading(program.name, program.recording.tool, facts)]
    explanation = program.explanation
    # The plain table says all that a trace without operators or lines knows of its kernels.
    ranked = explanation is not None and explanation.has_sites
    if kernels and not ranked:
        block.append(FittedTable(kernel_columns(shown, 52 if timeline else NAME_WIDTH, program.launches.known_ns)))
        block += more(len(kernels) - len(shown), "in kernels.csv")
    yield Stack(*block)
    if explanation and ranked:
        yield from ranked_blocks("kernels", explanation)
    if timeline:
        for columns, left_out in trace_tables(timeline, 48, _MOST_LINES if kernels else _MOST_KERNELS):
            yield Stack(FittedTable(columns), *more(left_out, "shorter"))
        if explanation:
            yield from waste_blocks(explanation.wastes)
        if explanation and not explanation.counted:
            yield from bottleneck_blocks(explanation)
        yield from _next_step(program)
    elif kernels:
        yield findings_table(
            kernel_names(shown, NAME_WIDTH).cells[:_MOST_FINDINGS], shown[:_MOST_FINDINGS], advice=True
        )


def _next_step(program: Program) -> Iterator[RenderableType]:
    if command := program.next_command:
        yield Stack(Text("To profile its top kernel:", "dim"), Unbroken(command))


def note_lines(notes: NoteGroup) -> Iterator[RenderableType]:
    most = _EXAMPLES[notes.level] if notes.rows else len(notes.notes)
    (names, evidence), *further = notes.examples(most)
    code = (one_line(notes.code), _LEVEL_STYLES[notes.level])
    yield Text.assemble(code, f" ({names}): " if names else ": ", printable(evidence))
    lines = [Text(printable(f"{names}: {evidence}" if names else evidence)) for names, evidence in further]
    if others := notes.others(most):
        lines.append(Text(f"Also {others}."))
    lines += [Text(printable(advice), "dim") for advice in notes.advice(most)]
    yield from (Padding(line, (0, 0, 0, 2), expand=False) for line in lines)


def _spaced(blocks: Sequence[RenderableType]) -> RenderableType:
    return Stack(*[part for block in blocks for part in (Text(), block)][1:])
