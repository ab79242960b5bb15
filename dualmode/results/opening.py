"""From the paths that a user names to the model."""

from collections.abc import Sequence
from pathlib import Path

from dualmode.errors import UsageError
from dualmode.exports.model import DecimalMark
from dualmode.exports.profiles import combine
from dualmode.exports.readers import read_export
from dualmode.results.launches import Recording
from dualmode.results.model import Run, RunSet
from dualmode.runs.folder import RunFolder
from dualmode.runs.settings import ProfileSettings


def open_results(paths: Sequence[Path], decimal: DecimalMark | None, tools: ProfileSettings) -> RunSet:
    inputs = distinct_inputs(paths)
    runs = [Run(RunFolder(path).read(), decimal) for path in inputs if path.is_dir()]
    exports = combine([read_export(path, decimal, tools) for path in inputs if not path.is_dir()])
    return RunSet(runs, list(map(Recording, exports)), ", ".join(map(str, inputs)))


def distinct_inputs(paths: Sequence[Path]) -> list[Path]:
    """A file that is named twice is read once, and run.json stands for its folder."""
    found: dict[Path, Path] = {}
    for given in paths:
        if not given.exists():
            raise UsageError(f"{given} does not exist. Name a run folder, or a file of ncu, nsys or torch.profiler.")
        path = given.parent if given.name == "run.json" else given
        found.setdefault(path.resolve(), path)
    return list(found.values())
