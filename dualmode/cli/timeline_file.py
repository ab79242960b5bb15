"""`--perfetto FILE`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from dualmode.errors import UsageError
from dualmode.runs.folder import REPORT_FILES

if TYPE_CHECKING:
    from dualmode.results.model import RunSet


def check_timeline_file(path: Path | None, inputs: Iterable[str | Path]) -> None:
    """Before the work, which may take minutes."""
    if path is None:
        return
    if path.is_dir() or not path.name.endswith(".json") or path.name in ("run.json", "profile.json", *REPORT_FILES):
        raise UsageError(f"--perfetto takes the name of a new .json file, such as timeline.json, not {path}.")
    if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
        raise UsageError(f"--perfetto would overwrite the input {path}. Name another file.")


def save_timeline(results: "RunSet", path: Path | None) -> None:
    from dualmode.cli.output import say
    from dualmode.report.perfetto import write_timeline

    if path is None:
        return
    if results.explained:
        write_timeline(results, path)
        say(f"Timeline: {path}. Open it at https://ui.perfetto.dev.")
    else:
        say(f"There is no timeline for {path}: that needs a step from explain, or a trace with start times.")
