"""Pieces that several parts of the terminal's report are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from dualmode.report.terminal.fitting import PIPE_WIDTH
from dualmode.results.launches import Kernel
from dualmode.text.escaping import one_line

NAME_WIDTH = 34


def findings_table(
    names: Sequence[str], kernels: Sequence[Kernel], advice: bool, instead: Mapping[Kernel, str] | None = None
) -> RenderableType:
    """Each kernel's top finding. Advice is given once, and a kernel in `instead` gets that in place of its own."""
    findings = [kernel.diagnosis.findings[0] for kernel in kernels]
    findings = [replace(f, advice=(instead or {}).get(k, f.advice)) for k, f in zip(kernels, findings, strict=True)]
    if len(findings) > 2 and len(set(findings)) == 1:
        names, findings = [f"all {len(names)}"], findings[:1]
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", overflow="fold", max_width=NAME_WIDTH)
    table.add_column(overflow="fold")
    given = set()
    for name, finding in zip(names, findings, strict=True):
        text = Text(one_line(finding.headline))
        if advice and finding.advice not in given:
            text.append(f"\n{one_line(finding.advice)}", "dim")
            given.add(finding.advice)
        table.add_row(Text(name), text)
    return table


def heading(title: str, *facts: str) -> Text:
    """Long facts get a line of their own."""
    text = Text(one_line(title), "bold")
    for fact in map(one_line, filter(None, facts)):
        fits = len(text.plain.rpartition("\n")[2]) + len(fact) + 3 <= PIPE_WIDTH
        text.append(f" · {fact}" if fits else f"\n{fact}", "not bold dim")
    return text


def more(count: int, where: str) -> list[Text]:
    return [Text(f"… and {count:,} more, {where}", "dim")] if count else []
