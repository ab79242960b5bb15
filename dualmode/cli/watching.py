"""`--watch`: each run's report, its change from the last good one, and any error, until Ctrl-C or the reader leaves."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NoReturn

import typer

from dualmode.cli.concluding import Show, conclude
from dualmode.cli.output import say, say_error
from dualmode.cli.progress import progress
from dualmode.cli.streams import stdout_is_lost
from dualmode.comparison.compare import compare
from dualmode.errors import DualmodeError, MachineError, UsageError
from dualmode.report.comparison.changes import change_lines
from dualmode.results.model import RunSet
from dualmode.runs.folder import RunFolder, StoredRun
from dualmode.sweep.events import Event, RunStarted, StageFinished
from dualmode.sweep.execute import Select
from dualmode.sweep.request import Request
from dualmode.sweep.watch.files import WatchedFiles
from dualmode.sweep.watch.rounds import SupersededError, Watch
from dualmode.text.escaping import one_line
from dualmode.text.phrases import format_count, format_first
from dualmode.workloads.loading.target import target_files

_NAMES_SHOWN = 4


def watch_forever(request: Request, targets: Sequence[str], shapes: str | None, select: Select, show: Show) -> NoReturn:
    if request.resume or request.slurm:
        raise UsageError(f"--watch cannot be used with --{'resume' if request.resume else 'slurm'}.")
    if not (files := [path for path, _ in target_files(targets).values()]):
        raise UsageError("--watch needs a file to watch, and a built-in workload has none. Name your own file.py.")
    others = [Path(shapes).resolve()] if shapes and Path(shapes).is_file() else []
    with Watch(request, select, WatchedFiles(files, others)) as watch:
        history = _History(request)
        while True:
            saved = _measure(watch, history, show)
            saved = saved or watch.files.wait_for_save(partial(_say_waiting, watch), _end_if_unread)
            names = format_first((path.name for path in saved), _NAMES_SHOWN)
            say(f"\n{datetime.now():%H:%M:%S} Saved: {one_line(names)}")


def _measure(watch: Watch, history: "_History", show: Show) -> list[Path]:
    """Gives the files whose change stopped the run, if any."""
    try:
        with progress(resumable=False) as on_event:
            run = watch.measure(partial(history.follow, on_event))
        conclude(run, show, partial(history.say_change, run))
    except SupersededError as superseded:
        say("A file changed, so the current run was stopped.")
        return superseded.files
    except DualmodeError as error:
        if isinstance(error, MachineError) and not history.folder:
            raise
        say_error(str(error))
    return []


def _say_waiting(watch: Watch) -> None:
    say(f"Watching {format_count(len(watch.files), 'file')}. Press Ctrl-C to stop.")


def _end_if_unread() -> None:
    """Otherwise `| head` would leave it measuring on every save, for nobody."""
    if stdout_is_lost():
        raise typer.Exit


class _History:
    """A run is good if it has a time, and no row that was right in the last good one has gone wrong."""

    def __init__(self, request: Request) -> None:
        *_, self._last_check = (stage for stage in request.stages if stage not in request.purposes)
        self._profiled = bool(request.purposes)
        self._good: StoredRun | None = None
        self._base: StoredRun | None = None
        self.folder: RunFolder | None = None

    def follow(self, show: Callable[[Event], None], event: Event) -> None:
        """The change does not wait for the profilers, and a run that is stopped under them can still be good."""
        show(event)
        if isinstance(event, RunStarted):
            self.folder, self._base = RunFolder(Path(event.folder)), self._good
        elif self._profiled and self.folder and event == StageFinished(self._last_check):
            self.say_change(self.folder.read())

    def say_change(self, run: StoredRun) -> None:
        if lines := self._change(run):
            say("\n".join(["", *lines]))

    def _change(self, run: StoredRun) -> list[str]:
        new, lines, spoilt = RunSet.of(run), [], False
        if self._base:
            try:
                comparison = compare(RunSet.of(self._base), new, force=True)
                lines, spoilt = change_lines(comparison), "new-failure" in comparison.counts
            except UsageError as error:
                lines = [f"Not compared: {one_line(str(error))}"]
        self._good = run if not spoilt and any(row.time for row in new.rows) else self._base
        return lines
