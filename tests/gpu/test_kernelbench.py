"""Files in KernelBench's form, from the command to its JSON. Importing PyTorch is slow, so the commands are few."""

import json
import shutil

import pytest

from tests.conftest import ROOT
from tests.workloads.kernelbench.files import FORWARD, LAYERS, problem, solution, write

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("torch")]

EXAMPLES = ROOT / "examples" / "kernelbench"
FUNCTIONS = "def get_inputs():\n    return [torch.randn(1024, 512)]\ndef get_init_inputs():\n    return [512]\n"
INLINE = '''
from torch.utils.cpp_extension import load_inline

source = """
__global__ void rectify_kernel(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = fmaxf(x[i], 0.0f);
}

torch::Tensor rectify(torch::Tensor x) {
    auto y = torch::zeros_like(x);
    int n = x.numel();
    rectify_kernel<<<(n + 255) / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), n);
    return y;
}
"""
fused = load_inline("fused", "torch::Tensor rectify(torch::Tensor x);", source, functions=["rectify"], verbose=True)
'''


@pytest.fixture
def bench(dualmode_cli):
    def run(*arguments, status):
        done = dualmode_cli("bench", *arguments, "--json", "--max-time", "0.5")
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return run


def test_one_file_gives_a_verdict_and_a_speed_up(bench):
    model, new = bench(EXAMPLES / "one_file.py", status=0)
    assert (model["variant"], new["variant"], new["baseline"]) == ("Model", "ModelNew", "Model")
    assert (new["status"], new["check"], new["cache"]) == ("ok", "passed", "cold")
    assert new["speedup_ci_low"] <= new["speedup"] <= new["speedup_ci_high"]
    assert new["verdict"] in ("faster", "slower", "same", "inconclusive")


def test_a_triton_solution_is_faster_than_its_problem_in_each_type(bench):
    pytest.importorskip("triton")
    rows = bench(EXAMPLES / "solution.py", EXAMPLES / "problem.py", "-p", "dtype=fp32,bf16", status=0)
    found = {row["dtype"]: (row["check"], row["verdict"]) for row in rows if row["variant"] == "ModelNew"}
    assert found == {"fp32": ("passed", "faster"), "bf16": ("passed", "faster")}


def test_each_solution_gets_its_own_row_and_stdout_holds_only_the_json(bench, tmp_path):
    norm, normed = "\nself.norm = nn.BatchNorm1d(n)", "x = self.norm(x)\n"
    renamed = "torch.rand(3); self.a = nn.Linear(n, n); self.b = nn.Linear(n, n)"
    paths = write(
        tmp_path,
        task=problem(LAYERS + norm, normed + FORWARD, FUNCTIONS) + "print('a problem that prints')",
        right=solution("print('a solution that prints'); " + LAYERS + norm, normed + FORWARD),
        wrong=solution(LAYERS + norm, normed + FORWARD + " * 1.05"),
        renamed=solution(renamed + norm, normed + "return self.b(self.a(x).relu())"),
        broken="import no_such_package\n" + solution(),
    )
    rows = {row["variant"]: row for row in bench(*paths, status=1)}
    statuses = {name: row["status"] for name, row in rows.items()}
    assert statuses == {"Model": "ok", "right": "ok", "wrong": "wrong", "renamed": "ok", "broken": "failed"}, rows
    assert (rows["right"]["check"], rows["renamed"]["check"]) == ("passed", "passed")
    assert rows["renamed"]["weights"] == "copied by order and shape"
    assert rows["wrong"]["speedup"] is None
    assert "no_such_package" in rows["broken"]["notes"]
    assert (rows["broken"]["failed_at"], rows["broken"]["note_codes"]) == ("import", "exception")


def test_a_convolution_with_dropout_and_a_state_on_the_host_passes(bench, tmp_path):
    """As problems are written: in training mode, and with a tensor that `forward` moves to the device."""
    init = "self.conv = nn.Conv2d(n, n, 3); self.drop = nn.Dropout(0.2); self.shift = torch.randn(n, 1, 1)"
    forward = "self.shift = self.shift.to(x.device)\nreturn self.drop(self.conv(x).relu{}()) + self.shift"
    functions = FUNCTIONS.replace("1024, 512", "16, 32, 32, 32").replace("512", "32")
    paths = write(tmp_path, task=problem(init, forward.format(""), functions), new=solution(init, forward.format("_")))
    assert [(row["status"], row["check"]) for row in bench(*paths, status=0)] == [("ok", "passed")] * 2


def test_a_fault_while_the_weights_are_matched_names_the_solution(bench, tmp_path):
    new = solution("torch.rand(3); " + LAYERS, "return x[torch.full((4,), 1 << 20, device=x.device)]")
    (row,) = bench(*write(tmp_path, task=problem(functions=FUNCTIONS), faulty=new), status=1)
    assert (row["variant"], row["status"]) == (None, "failed")
    assert "faulty.py" in row["notes"]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc on PATH")
def test_a_load_inline_kernel_on_the_default_stream_is_checked_and_timed(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    new = INLINE + solution(forward="return self.second(fused.rectify(self.first(x)))")
    _, row = bench(*write(tmp_path, task=problem(functions=FUNCTIONS), new=new), status=0)
    assert (row["status"], row["check"], row["timer"]) == ("ok", "passed", "gated")
    assert row["speedup"] > 0
