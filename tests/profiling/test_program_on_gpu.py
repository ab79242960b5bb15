"""`dualmode bench --baseline` with the real nsys, on two builds of examples/app.cu."""

import json
import subprocess

import pytest

import dualmode as dm
from dualmode.errors import MachineError
from dualmode.installation.toolkit import find_nvcc
from tests.conftest import ROOT

pytestmark = [pytest.mark.gpu, pytest.mark.nsight]


def test_a_blocking_copy_in_the_loop_makes_the_span_slower_and_no_kernel(dualmode_cli, tmp_path):
    try:
        nvcc = find_nvcc()
    except MachineError:
        pytest.skip("no nvcc")
    build = [nvcc, "-O3", "-arch=native", f"-L{nvcc.resolve().parents[1] / 'lib'}", ROOT / "examples/app.cu"]
    compilers = [subprocess.Popen([*build, f"-D{name}", "-o", tmp_path / name]) for name in ("BASE", "SYNC")]
    assert [compiler.wait() for compiler in compilers] == [0, 0]

    done = dualmode_cli("bench", "-o", "run", "--json", "--baseline", "./BASE", "--", "./SYNC")
    assert done.returncode == 0, done.stderr
    rows = {row["kernel"].partition("(")[0]: row for row in json.loads(done.stdout)}
    assert [rows[name]["verdict"] for name in ("whole span", "scale", "bias")] == ["slower", "same", "same"]
    assert "200 more copies" in rows["whole span"]["cause"]
    kernels = dm.load(tmp_path / "run/new").program().query("scope == 'kernel'")
    assert (list(kernels.launches), list(kernels.runs)) == ([200, 200], [6, 6])
