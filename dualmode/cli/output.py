"""Printing a report: the table or JSON on stdout, and the notes on stderr."""

import json
import os
import sys
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console, RenderableType

if TYPE_CHECKING:
    from dualmode.results.model import RunSet


_ASCII = str.maketrans("µ±×·…→", "u~x|~>")
# In a log, a note stays on one line, where grep can find it.
_UNWRAPPED = 100_000


def show(results: "RunSet", as_json: bool, explained: bool = False) -> None:
    from dualmode.report.frames.records import explained_records, flat_records
    from dualmode.report.terminal.report import render, render_notes

    records = explained_records if explained else flat_records
    print_result(records(results) if as_json else render(results), render_notes(results))


def print_result(result: list[dict[str, Any]] | RenderableType, notes: RenderableType) -> None:
    """`result` is flat records for JSON, or a table."""
    from dualmode.report.terminal.fitting import PIPE_WIDTH

    try:
        if isinstance(result, list):
            print(json.dumps(result, indent=1, allow_nan=False), flush=True)
        else:
            _print(result, sys.stdout, None if "COLUMNS" in os.environ else PIPE_WIDTH)
    except BrokenPipeError:  # as under `| head`, which must not change the verdict's exit status
        discard_stdout()
    _print(notes, sys.stderr, _UNWRAPPED, lead="" if isinstance(result, list) else "\n")


def say(text: str) -> None:
    """A line on stderr. A reader that has gone away must not end a run."""
    try:
        print(encodable(text), file=sys.stderr, flush=True)
    except BrokenPipeError:
        _discard(sys.stderr)


def encodable(text: str, stream: TextIO | None = None) -> str:
    """For `stream`, by default stderr."""
    encoding = (stream or sys.stderr).encoding or "utf-8"
    text = text if encoding.lower().startswith("utf") else text.translate(_ASCII)
    return text.encode(encoding, "replace").decode(encoding)


def discard_stdout() -> None:
    _discard(sys.stdout)


def _discard(stream: TextIO) -> None:
    """Python flushes the stream again as it exits, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print(renderable: RenderableType, stream: TextIO, pipe_width: int | None, lead: str = "") -> None:
    from dualmode.report.terminal.fitting import rendered

    if text := rendered(Console(file=stream, width=None if stream.isatty() else pipe_width), renderable):
        print(lead + encodable(text, stream), file=stream, flush=True)
