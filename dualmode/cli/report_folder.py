"""Where `dualmode report` may write."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dualmode.cli.paths import check_reachable
from dualmode.errors import UsageError
from dualmode.results.opening import distinct_inputs
from dualmode.runs.folder import PROGRAM_FILE, REPORT_FILES, RunFolder
from dualmode.runs.lock import locked_run_folder


@contextmanager
def report_folder(paths: Sequence[Path], output: Path | None) -> Iterator[Path]:
    """Refuses a folder in which the report would replace an input, or another run's report."""
    inputs = distinct_inputs(paths)
    if output is None and len(inputs) == 1 and inputs[0].is_dir():
        yield inputs[0]
    elif output is None:
        with locked_run_folder(None, inputs[0].resolve().name.partition(".")[0]) as folder:
            yield folder.path
    else:
        if os.path.lexists(output) and not output.is_dir():
            raise UsageError(f"{output} is not a folder. Name another folder with -o DIR.")
        check_reachable("-o", output)
        for target in (output / name for name in (*REPORT_FILES, PROGRAM_FILE)):
            if target.is_dir():
                raise UsageError(
                    f"{target} is a folder, but the report needs that name for a file. Name another folder with -o."
                )
            if target.exists() and any(target.samefile(path) for path in inputs):
                raise UsageError(f"The report would overwrite its input {target}. Name another folder with -o.")
        if RunFolder(output).holds_results() and not any(output.samefile(path) for path in inputs):
            raise UsageError(f"{output} holds another run, whose report would be lost. Name another folder with -o.")
        yield output
