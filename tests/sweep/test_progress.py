import re

import pytest

from dualmode.cli.progress import progress
from dualmode.runs.records import Note
from dualmode.sweep.events import CaseFinished, CaseStarted, Remark, RunStarted, StageStarted
from tests.sweep.driver import request

FIRST, SECOND = request(None, "fine", "[/bold]").cases
EVENTS = [
    StageStarted("bench", 2),
    RunStarted("reports/x"),
    Remark(Note("gpu-busy", "GPU [0] is taken.", "Waiting.")),
    CaseStarted("bench", FIRST),
    CaseFinished("bench", FIRST, "wrong"),
    CaseStarted("bench", SECOND),
]


def show(events):
    with progress() as on_event:
        for event in events:
            on_event(event)


def test_without_a_terminal_only_remarks_are_shown(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    show(EVENTS)
    assert capsys.readouterr() == ("", "gpu-busy: GPU [0] is taken. Waiting.\n")


def test_a_terminal_gets_a_bar_on_stderr(capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)
    show(EVENTS)
    out, err = capsys.readouterr()
    assert not out
    assert re.search(r"timing .* 1/2 .* 1 failed single n=1 does=\[/bold]", re.sub(r"\x1b\[[\d;?]*\w", "", err))


def test_an_interruption_says_how_to_go_on(capsys):
    with pytest.raises(KeyboardInterrupt), progress() as on_event:
        on_event(EVENTS[1])
        raise KeyboardInterrupt
    assert "-o reports/x --resume" in capsys.readouterr().err
