"""The real profilers on real programs."""

import csv
import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dualmode.errors import MachineError
from dualmode.installation.toolkit import find_nvcc

pytestmark = [pytest.mark.gpu, pytest.mark.nsight]

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
BOTTLENECKS = {
    "copy_coalesced": "dram-bandwidth",
    "copy_strided": "uncoalesced",
    "shared_conflicts": "bank-conflicts",
    "fma_bound": "compute",
    "smem_limited": "low-occupancy",
    "four_blocks": "small-grid",
    "local_array": "local-memory",
    "divergent": "divergence",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    try:
        nvcc = find_nvcc()
    except MachineError:
        pytest.skip("no nvcc")
    example = ROOT / "examples" / "two_builds.cu"
    sources = {"known": [DATA / "known.cu", "-ldl"], "timed": [example], "profiled": [example, "-DPROFILE_MODE"]}
    flags = ["-O3", "-arch=native", "-lineinfo", f"-L{nvcc.resolve().parents[1] / 'lib'}"]
    builds = [subprocess.Popen([nvcc, *flags, *source, "-o", folder / name]) for name, source in sources.items()]
    assert [build.wait() for build in builds] == [0, 0, 0]
    return folder


@pytest.fixture
def profile(dualmode_cli, tmp_path):
    def run(*args):
        done = dualmode_cli("profile", "-o", "run", "--timeout", 120, *args)
        if "counters-denied" in done.stderr:
            pytest.skip("this user may not read the GPU's counters")
        table = tmp_path / "run" / "kernels.csv"
        return done, list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []

    return run


def test_each_known_kernel_gets_its_bottleneck(built, profile):
    done, kernels = profile("--", built / "known")
    assert done.returncode == 0, done.stderr
    assert [(row["kernel"].partition("(")[0], row["bottleneck"]) for row in kernels] == list(BOTTLENECKS.items())


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")
@pytest.mark.parametrize("options", [("--tool", "nsys"), ("--section", "LaunchStats,Occupancy")])
def test_a_forward_and_backward_pass_shows_all_its_kernels_and_no_others(profile, options):
    done, kernels = profile(*options, "--", sys.executable, DATA / "profile" / "forward_backward.py")
    assert done.returncode == 0, done.stderr
    names = [re.findall(r"(?:sigmoid|tanh)(?:_backward)?", row["kernel"])[:1] for row in kernels]
    assert names == [["sigmoid"], ["tanh"], ["tanh_backward"], ["sigmoid_backward"]], kernels


def test_the_two_builds_of_the_example_agree(built, profile):
    timed = subprocess.run([built / "timed"], capture_output=True, text=True, check=True).stdout
    done, (kernel,) = profile("--tool", "nsys", "--", built / "profiled")
    assert done.returncode == 0, done.stderr
    assert float(kernel["duration_ns"]) / 1e3 == pytest.approx(float(re.match(r"axpy: (\S+) us", timed)[1]), rel=0.2)


def test_a_profiler_that_is_never_started_is_a_failure_with_its_fix(built, profile):
    done, kernels = profile("--", built / "timed")
    assert (done.returncode, done.stdout, kernels) == (1, "", [])
    assert "never called cudaProfilerStart" in " ".join(done.stderr.split())


def test_a_filter_that_matches_nothing_lists_the_kernels(built, profile):
    done, kernels = profile("--kernel", "nonesuch", "--", built / "known")
    assert (done.returncode, kernels) == (1, [])
    assert "filter-matched-nothing" in done.stderr
    assert "copy_strided" in done.stderr


def test_the_doctor_reads_a_counter_and_traces_a_kernel(dualmode_cli):
    done = dualmode_cli("doctor", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    unwell = {row["name"]: row["detail"] for row in json.loads(done.stdout) if row["status"] != "ok"}
    assert {name: detail for name, detail in unwell.items() if not re.search("denied|nvcc is not", detail)} == {}


MODULES = """
import torch
import dualmode as dm

@dm.workload(kind=["linear", "embedding"])
def module(kind):
    if kind == "linear":
        layer, x = torch.nn.Linear(4096, 3072, device="cuda"), dm.fill((8, 4096), torch.bfloat16)
    else:
        layer, x = torch.nn.Embedding(128256, 4096, device="cuda"), torch.randperm(128256, device="cuda")[:512]
    return dm.Case(layer.bfloat16().requires_grad_(False), (x,))
"""


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")
def test_the_profilers_bear_out_a_modules_cold_time(dualmode_cli, tmp_path):
    (tmp_path / "modules.py").write_text(MODULES)
    done = dualmode_cli("run", "modules.py", "--set", "basic", "-o", "run", "--json")
    assert done.returncode == 0, done.stderr
    if "counters-denied" in done.stderr:
        pytest.skip("this user may not read the GPU's counters")
    for row, read_bytes in zip(json.loads(done.stdout), (4096 * 3072 * 2, 512 * 4096 * 2), strict=True):
        assert (row["cache"], re.findall("cache-not-cold|times-disagree", row["notes"] or "")) == ("cold", [])
        assert row["cache_read_bytes"] == pytest.approx(read_bytes, rel=0.1)
        # nsys sees one lone launch, for which results/agreement.py allows as much.
        assert row["nsys_time_us"] == pytest.approx(row["kernel_time_us"], abs=1.5 + 0.05 * row["time_us"])
