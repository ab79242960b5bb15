import csv
from functools import partial

import pytest

import dualmode as dm

pytestmark = pytest.mark.gpu

# Each process finds another winner, as near-equal configurations do by chance.
FICKLE = """
import pathlib, torch, triton, dualmode as dm
from tests.gpu.triton_kernels import accumulate

def fickle(call, quantiles):
    (mark := pathlib.Path(__file__).with_name("asked")).open("a").write("x")
    return [1.0 if mark.stat().st_size in (1, 4) else 2.0] * 3

tuned = triton.autotune([triton.Config({"BLOCK": b}) for b in (256, 1024)], key=[], do_bench=fickle)(accumulate)

@dm.workload
def work():
    x, total = (dm.fill(1 << 20, torch.float32) for _ in range(2))
    return dm.Case(tuned[lambda meta: (len(x) // meta["BLOCK"],)], (x, total, 0), updates=(total,))
"""


@pytest.fixture
def kernels(torch):
    pytest.importorskip("triton", minversion="3.3")
    return pytest.importorskip("tests.gpu.triton_kernels")


def test_a_configuration_that_needs_too_much_shared_memory_is_skipped(torch, kernels):
    def square(side, x, out):
        kernels.square[(1,)](x, out, SIDE=side, num_warps=8)

    x, out = (torch.zeros(256 * 256, device="cuda") for _ in range(2))
    results = dm.bench({f"side{side}": partial(square, side) for side in (256, 16)}, x, out)
    assert results.to_frame()["status"].tolist() == ["skipped", "ok"]
    assert "bytes of shared memory" in str(results)


def test_a_row_names_what_autotune_chose(torch, kernels):
    import triton

    configs = [triton.Config({"BLOCK": block}, num_warps=2) for block in (32, 1024)]
    tuned = triton.autotune(configs, key=["n"])(kernels.accumulate)

    def run(x, total):
        tuned[lambda meta: (len(x) // meta["BLOCK"],)](x, total, len(x))

    x, total = (dm.fill(1 << 24, torch.float32) for _ in range(2))
    assert dm.bench(run, x, total).to_frame()["autotuned"].tolist() == ["BLOCK=1024 num_warps=2 num_stages=3"]


@pytest.mark.nsight
def test_the_profilers_get_the_configuration_that_was_timed(kernels, dualmode_cli, tmp_path):
    (tmp_path / "work.py").write_text(FICKLE)
    done = dualmode_cli("run", "work.py", "--metrics", "gpu__time_duration.sum", "-o", "run")
    assert "autotuned: BLOCK=256 " in done.stdout, done.stderr
    launches = list(csv.DictReader((tmp_path / "run" / "kernels.csv").read_text().splitlines()))
    assert {launch["grid"] for launch in launches} == {"4096x1x1"}
    assert (tmp_path / "asked").read_text() == "xx"
