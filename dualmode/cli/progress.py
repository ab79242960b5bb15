"""A sweep's events on stderr: a bar for each stage on a terminal, and otherwise only what must be known at once."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column

from dualmode.runs.names import axes_text
from dualmode.runs.records import CaseSpec
from dualmode.sweep.events import CaseFinished, CaseStarted, Event, Remark, RunStarted, StageStarted
from dualmode.sweep.request import Stage

_TITLES: dict[Stage, str] = {
    "bench": "timing",
    "memcheck": "memcheck",
    "racecheck": "racecheck",
    "counters": "ncu",
    "trace": "nsys",
    "cache": "cache check",
}


class _Display:
    def __init__(self, bars: Progress) -> None:
        self._bars = bars
        self._tasks: dict[Stage, TaskID] = {}
        self._failed: Counter[Stage] = Counter()
        self.folder: str | None = None

    def show(self, event: Event) -> None:
        match event:
            case RunStarted():
                self.folder = event.folder
            case StageStarted():
                title = _TITLES[event.stage]
                self._tasks[event.stage] = self._bars.add_task(title, total=event.cases, case="", failed="")
            case CaseStarted():
                self._bars.update(self._tasks[event.stage], case=_name(event.spec))
            case CaseFinished():
                self._failed[event.stage] += event.status in ("failed", "wrong")
                failed = f"{count} failed" if (count := self._failed[event.stage]) else ""
                self._bars.update(self._tasks[event.stage], advance=1, case="", failed=failed)
            case Remark():
                self.say(str(event.note))

    def say(self, text: str) -> None:
        self._bars.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress() -> Iterator[Callable[[Event], None]]:
    console = Console(stderr=True)
    bars = Progress(
        TextColumn("{task.description}"),
        BarColumn(24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[failed]}", style="red"),
        TextColumn("{task.fields[case]}", style="dim", markup=False, table_column=Column(no_wrap=True, max_width=40)),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    display = _Display(bars)
    try:
        with bars:
            yield display.show
    except KeyboardInterrupt:
        if display.folder:
            display.say(f"The finished cases are in {display.folder}. To go on, add: -o {display.folder} --resume")
        raise


def _name(spec: CaseSpec) -> str:
    return spec.label or f"{spec.workload} {axes_text(spec.params)}".rstrip()
