"""A case that `dm.profile` sends to its worker."""

import subprocess
import sys

import pytest

from tests.conftest import ROOT, python_path

CELL = """\
def outer():
    def inner():
        raise KeyError("the user's own line")
    return inner
"""
SEND = """
import linecache, sys
from pathlib import Path
import dualmode as dm
from dualmode.workloads.loading.parcel import pack

name, source = sys.argv[1:]
if not Path(name).exists():
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
exec(compile(source, name, "exec"))
print(pack(dm.Case(outer), Path()))
"""
RECEIVE = """
import inspect, sys
from pathlib import Path
from dualmode.workloads.loading.parcel import unpack

(outer,) = unpack(Path(sys.argv[1]))().variants.values()
print(inspect.getsource(outer), end="")
print(outer().__code__.co_filename)
"""


@pytest.mark.parametrize("name", ["script.py", "<ipython-input-3-5f1c>"])
def test_a_function_arrives_with_its_source_and_its_files_name(tmp_path, monkeypatch, name):
    def python(*arguments):
        done = subprocess.run([sys.executable, "-c", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    monkeypatch.setenv("PYTHONPATH", python_path(ROOT))
    (tmp_path / "script.py").write_text(CELL)
    assert python(RECEIVE, python(SEND, name, CELL)) == CELL + name
