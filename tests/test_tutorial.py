"""Follows docs/tutorial.md as a reader does, with the dualmode that this Python has. `pytest -s` shows the output."""

import ast
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.conftest import ROOT
from tests.sweep.watching import interruptible

BLOCK = re.compile(r"(?:`([\w.-]+)`:\n\n)?^```(python|diff|sh)\n(.*?)^```", re.M | re.S)
STEPS = BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text())


def patched(text, diff):
    for hunk in diff.split("@@\n"):
        old, new = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] != sign) for sign in "+-")
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def follow(folder):
    """Yields the exit status and output of each command of dualmode, and of each save under --watch."""
    with ExitStack() as running:
        watch = None
        for name, language, text in STEPS:
            if language != "sh":
                path = folder / name
                if name == "step.py":
                    running.close()
                    watch = None
                path.write_text(text if language == "python" else patched(path.read_text(), text))
                if watch:
                    yield None, watch.until()
                continue
            for line in text.splitlines():
                print(f"$ {line}")
                if not line.startswith("dualmode "):
                    subprocess.run(line, shell=True, check=True, cwd=folder)
                    continue
                command = [sys.executable, "-m", *shlex.split(line)]
                if "--watch" in line:
                    watch = running.enter_context(interruptible(command, folder))
                    yield None, watch.until()
                else:
                    done = subprocess.run(
                        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
                    )
                    yield done.returncode, done.stdout


def test_each_edit_fits_the_file_that_the_reader_has():
    files = {}
    for name, language, text in STEPS:
        if language == "python" or name in files:
            files[name] = text if language == "python" else patched(files[name], text)
            ast.parse(files[name])
    assert "BLOCK=1024" in files["kernel.py"]
    assert "total = logsumexp(logits.float())" in files["step.py"]


@pytest.mark.gpu
def test_the_tutorial_goes_as_it_says(tmp_path):
    pytest.importorskip("triton")
    statuses, outputs = [], []
    for status, output in follow(tmp_path):
        print(output)
        statuses.append(status)
        outputs.append(output)
    explained, _, naive, stable, wider, _, gain, _, gate = outputs
    assert statuses == [0, 0, None, None, None, 0, 0, 0, 1]
    assert re.search(r"^ 1 .* logsumexp +step.py:15", explained, re.M)
    assert ["in doubt (fragile)" in output for output in (naive, stable)] == [True, False]
    assert re.search(r"Against the last good run.*1 faster", wider)
    assert "1 faster" in gain
    assert "1 slower" in gate
    assert re.search("kernel none → .*direct_copy", gate)
    assert "slower" in (tmp_path / "summary.md").read_text()
