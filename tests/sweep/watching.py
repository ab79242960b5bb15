"""`dualmode ... --watch` as a user meets it: files are saved, and the output is read as it comes."""

import os
import re
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

from tests.conftest import ROOT, python_path


class Watching:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def until(self, pattern="^Watching"):
        """All that it prints, up to and with the next line that matches."""
        text = ""
        for line in self.process.stdout:
            text += line
            if re.search(pattern, line):
                return text
        raise AssertionError(f"It ended with {self.process.wait()}:\n{text}")

    def save(self, name, text, until="^Watching"):
        write(self.folder, {name: text})
        return self.until(until)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def times_us(output):
    lines = re.findall(r"^\[timing \d+/\d+\] .*: ([\d.,]+) ([µm])s", output, re.MULTILINE)
    return [float(number.replace(",", "")) * (1000 if unit == "m" else 1) for number, unit in lines]


def watching(folder, files, *arguments, libraries=()):
    write(folder, files)
    command = [sys.executable, "-m", "dualmode", *map(str, arguments), "--watch", "-o", "runs"]
    return interruptible(command, folder, {**os.environ, "PYTHONPATH": python_path(ROOT, *libraries)})


@contextmanager
def interruptible(command, folder, env=None):
    process = subprocess.Popen(
        command, env=env, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    try:
        yield Watching(process, folder)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait() if process.stdout.closed else process.communicate()
