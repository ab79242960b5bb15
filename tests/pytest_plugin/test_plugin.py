"""pytest with the plugin, run as a user runs it, on the scripted GPU."""

import json
import os
import subprocess
import sys
from importlib import metadata

import pytest

import dualmode as dm
from tests.conftest import ROOT, UV, python_path

HEAD = """
import os, time, numpy as np, pytest, dualmode as dm
from tests.scripted.gpu import launch
FACTOR = float(os.environ.get("FACTOR", 1))
"""
TESTS = """
@pytest.mark.parametrize("n, dtype", [(10, np.dtype("float16")), (40, np.dtype("float32"))], ids=["small", "large"])
def test_scale(gpu_benchmark, n, dtype):
    time_us = n * (FACTOR if n == 40 else 1)
    assert gpu_benchmark(lambda: launch(time_us), flops=1e8).time_us == pytest.approx(time_us, rel=0.01)

def test_variants(gpu_benchmark):
    gpu_benchmark({"old": lambda: launch(100), "new": lambda: launch(50)}, baseline="new")

def test_plain():
    pass
"""


@pytest.fixture
def run_pytest(scripted_env, tmp_path):
    def run(*options, tests=TESTS, env=scripted_env, **variables):
        (tmp_path / "test_mine.py").write_text(HEAD + tests)
        command = [sys.executable, "-m", "pytest", "-p", "dualmode.pytest_plugin", "-p", "no:cacheprovider", *options]
        env = {**env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1", **variables}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def table(done):
    """The words of each row."""
    lines = done.stdout.partition("GPU benchmarks")[2].splitlines()
    return [line.split() for line in lines if line.startswith("test_")]


def test_one_table_ends_the_session(run_pytest):
    done = run_pytest()
    assert (done.returncode, done.stdout.count("95% CI")) == (0, 1), done.stdout
    rows = table(done)
    assert [row[0] for row in rows] == ["test_scale[small]", "test_scale[large]", "test_variants", "test_variants"]
    assert [round(float(row[row.index("µs") - 1])) for row in rows] == [10, 40, 100, 50]
    assert ("slower" in rows[2], "base" in rows[3]) == (True, True)


def test_a_saved_session_is_a_run_whose_cases_keep_their_own_settings(run_pytest, dualmode_cli, tmp_path):
    assert run_pytest("--gpu-benchmark-save", "runs/a").returncode == 0
    frame = dm.load(tmp_path / "runs/a").to_frame()
    assert frame["workload"].tolist() == ["test_mine.py::test_scale"] * 2 + ["test_mine.py::test_variants"] * 2
    assert frame[["n", "dtype"]][:2].values.tolist() == [[10, "fp16"], [40, "fp32"]]
    assert (frame["baseline"][2], frame["speedup"][2]) == ("new", pytest.approx(0.5, rel=0.01))
    assert (tmp_path / "runs/a/report.html").exists()
    run_pytest("--gpu-benchmark-save", "runs/b", FACTOR="1.5")
    assert [dualmode_cli("compare", "runs/a", new).returncode for new in ("runs/a", "runs/b")] == [0, 1]

    again = run_pytest("--gpu-benchmark-save", "runs/a")
    assert (again.returncode, again.stdout) == (pytest.ExitCode.USAGE_ERROR, "")
    assert "never overwritten. Name another folder with --gpu-benchmark-save." in again.stderr


def test_only_the_slower_test_fails(run_pytest):
    run_pytest("--gpu-benchmark-save", "base")
    done = run_pytest("--gpu-benchmark-compare", "base", FACTOR="1.2")
    assert (done.returncode, "1 failed, 3 passed" in done.stdout) == (1, True), done.stdout
    assert "test_mine.py::test_scale[large] is slower than in " in done.stdout
    assert [("slower" in row[:10], "same" in row) for row in table(done)[:2]] == [(False, True), (True, False)]
    tolerant = run_pytest("--gpu-benchmark-compare", "base", "--gpu-benchmark-threshold", "30%", FACTOR="1.2")
    assert tolerant.returncode == 0


def test_a_kernel_that_does_not_fit_is_skipped_unless_it_did_in_the_saved_run(run_pytest):
    tests = """
from tests.workloads.test_autotuning import OutOfResources

@pytest.mark.parametrize("block", [1, 2, 4])
def test_tile(gpu_benchmark, block):
    def run():
        if block * FACTOR > 2:
            raise OutOfResources(300_000, 232_448, "shared memory")
        launch(10)

    gpu_benchmark(run)
"""
    assert "2 passed, 1 skipped" in run_pytest("--gpu-benchmark-save", "base", tests=tests).stdout
    done = run_pytest("--gpu-benchmark-compare", "base", tests=tests, FACTOR="2")
    assert "1 failed, 1 passed, 1 skipped" in done.stdout
    assert "but no longer does." in done.stdout
    assert "300,000 bytes of shared memory" in done.stdout


def test_a_gate_does_not_pass_by_accident(run_pytest):
    run_pytest("--gpu-benchmark-save", "base", tests="def test_a(gpu_benchmark): gpu_benchmark(lambda: launch(50))")
    for tests, words in {
        "def test_b(gpu_benchmark): gpu_benchmark(lambda: launch(50))": "Nothing was compared",
        "def test_a(): pass": "No GPU benchmark ran",
        "def test_a(gpu_benchmark): gpu_benchmark(lambda: launch(50), timer='gated')": "not timed alike",
    }.items():
        done = run_pytest("--gpu-benchmark-compare", "base", tests=tests)
        assert (done.returncode, words in done.stdout) == (1, True), done.stdout
    missing = run_pytest("--gpu-benchmark-compare", "nowhere")
    assert (missing.returncode, "is not a run folder" in missing.stderr) == (pytest.ExitCode.USAGE_ERROR, True)


def test_a_wrong_result_fails_a_skip_skips_and_each_call_is_a_row(run_pytest):
    tests = """
def test_wrong(gpu_benchmark):
    gpu_benchmark(lambda x: launch(20, lambda: x.fill(3)), np.ones(4096, "float32"), reference=lambda x: x)

def test_skipped(gpu_benchmark):
    def kernel():
        raise dm.Skip("needs fp8")
    gpu_benchmark(kernel)

@pytest.mark.parametrize("shape", [(2, 3)])
def test_twice(gpu_benchmark, shape, monkeypatch):
    monkeypatch.chdir("/")
    gpu_benchmark(lambda: launch(20))
    gpu_benchmark(lambda: launch(30))
"""
    done = run_pytest("-rs", tests=tests)
    assert "1 failed, 1 passed, 1 skipped" in done.stdout, done.stdout
    assert all(words in done.stdout for words in ("wrong-result", "needs fp8", "test_twice #2[shape0]"))


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "xdist"])
def test_a_saved_session_shows_the_tests_that_failed_or_never_ran(run_pytest, dualmode_cli, workers):
    tests = """
@pytest.mark.parametrize("n", range(9))
def test_a(gpu_benchmark, n):
    gpu_benchmark(lambda: launch(50))
    assert n != 2 or FACTOR == 1, "its result is wrong"
"""
    run_pytest("--gpu-benchmark-save", "base", tests=tests)
    run_pytest("--gpu-benchmark-save", "new", "-x", *workers, tests=tests, FACTOR="2")
    done = dualmode_cli("compare", "base", "new", "--json")
    verdicts = {row["n"]: row["verdict"] for row in json.loads(done.stdout)}
    assert (done.returncode, verdicts[0], verdicts[2], verdicts[8]) == (1, "same", "new-failure", "not-run")
    assert "its result is wrong" in done.stdout


def test_a_benchmark_in_a_fixtures_teardown_is_gated_too(run_pytest):
    tests = "@pytest.fixture\ndef after(gpu_benchmark):\n    yield\n    gpu_benchmark(lambda: launch(50 * FACTOR))\n"
    run_pytest("--gpu-benchmark-save", "base", tests=(tests := f"{tests}def test_a(after): pass"))
    done = run_pytest("--gpu-benchmark-compare", "base", tests=tests, FACTOR="2")
    assert (done.returncode, "is slower than" in done.stdout) == (1, True)


@pytest.mark.slow
@pytest.mark.skipif(not UV, reason="no uv")
def test_it_works_with_the_oldest_pytest_that_runs_on_python_3_11(run_pytest, scripted_env, tmp_path):
    install = [UV, "pip", "install", "--python", sys.executable, "--target", tmp_path / "old"]
    subprocess.run([*install, "pytest==6.2.5", "pluggy==1.0.0"], check=True)
    env = scripted_env | {"PYTHONPATH": f"{tmp_path / 'old'}{os.pathsep}{scripted_env['PYTHONPATH']}"}
    run_pytest("test_mine.py", "--gpu-benchmark-save", "base", env=env)
    done = run_pytest("test_mine.py", "--gpu-benchmark-compare", "base", env=env, FACTOR="1.2")
    assert ("pytest-6.2.5" in done.stdout, "1 failed, 3 passed" in done.stdout) == (True, True), done


def test_pytest_benchmark_reads_the_json(run_pytest, tmp_path):
    run_pytest("--gpu-benchmark-json", "out/results.json")
    found = json.loads((tmp_path / "out/results.json").read_text())["benchmarks"]
    assert [each["fullname"] for each in found][1:3] == [
        "test_mine.py::test_scale[large]",
        "test_mine.py::test_variants old",
    ]
    assert [each["stats"]["median"] for each in found] == pytest.approx([10e-6, 40e-6, 100e-6, 50e-6], rel=0.01)
    assert (found[1]["param"], found[1]["stats"]["ops"]) == ("large", pytest.approx(25_000, rel=0.01))

    stats = pytest.importorskip("pytest_benchmark.stats").Stats()
    for seconds in found[0]["stats"]["data"]:
        stats.update(seconds)
    assert found[0]["stats"].keys() >= stats.as_dict().keys()
    for name in ("min", "max", "mean", "stddev", "median", "rounds", "total", "ops", "stddev_outliers"):
        assert found[0]["stats"][name] == pytest.approx(getattr(stats, name))
    command = [sys.executable, "-m", "pytest_benchmark", "compare", "out/results.json"]
    assert "test_variants new" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_without_a_gpu_it_skips_before_any_fixture(run_pytest):
    tests = "@pytest.fixture(scope='module')\ndef x(): raise SystemError\ndef test_a(x, gpu_benchmark): pass"
    done = run_pytest(
        "-rs", tests=tests, env={**os.environ, "PYTHONPATH": python_path(ROOT), "CUDA_VISIBLE_DEVICES": ""}
    )
    assert (done.returncode, "1 skipped" in done.stdout, "No GPU: " in done.stdout) == (0, True, True), done.stdout


def test_under_xdist_the_waiting_workers_are_not_taken_for_a_shared_gpu(run_pytest):
    pytest.importorskip("xdist")
    tests = """
from dualmode.runs.records import Telemetry
from tests.scripted.gpu import open_gpu

@pytest.mark.parametrize("others, shared", [(1, False), (2, True)])
def test_gpu(gpu_benchmark, others, shared):
    open_gpu(None).readings = Telemetry(other_processes=others)
    assert ("shared-gpu" in [note.code for note in gpu_benchmark(lambda: launch(10)).notes]) == shared
"""
    done = run_pytest("-p", "xdist", "-n", "2", tests=tests)
    assert (done.returncode, "2 passed" in done.stdout) == (0, True), done.stdout


def test_under_xdist_a_benchmark_runs_alone_and_the_controller_has_every_result(run_pytest, tmp_path):
    pytest.importorskip("xdist")
    tests = """
def note(kind):
    began = time.monotonic()
    time.sleep(0.1)
    with open("spans", "a") as file:
        print(kind, began, time.monotonic(), file=file)

@pytest.mark.parametrize("n", range(1, 7))
def test_gpu(gpu_benchmark, n):
    gpu_benchmark(lambda: launch(10 * n))
    note("gpu")

@pytest.mark.parametrize("n", range(6))
def test_other(n):
    note("other")
"""
    done = run_pytest("-p", "xdist", "-n", "3", "--dist", "worksteal", "--gpu-benchmark-save", "run", tests=tests)
    assert done.returncode == 0, done.stdout
    assert dm.load(tmp_path / "run").to_frame()["n"].tolist() == [1, 2, 3, 4, 5, 6]
    spans = [(kind, float(a), float(b)) for kind, a, b in map(str.split, (tmp_path / "spans").read_text().splitlines())]
    overlaps = [(a[0], b[0]) for a in spans for b in spans if a is not b and a[1] < b[2] and b[1] < a[2]]
    assert (len(spans), {kind for pair in overlaps for kind in pair} - {"other"}) == (12, set())


def test_it_adds_no_heavy_import_to_a_session_without_benchmarks(tmp_path):
    (entry,) = metadata.entry_points(group="pytest11", name="dualmode") or [pytest.skip("dualmode is not installed")]
    tests = "import sys\ndef test_a(): print('loaded', *sorted(m for m in sys.modules if m.startswith('dualmode.')))"
    (tmp_path / "test_a.py").write_text(tests)
    output = subprocess.check_output([sys.executable, "-m", "pytest", "-s"], cwd=tmp_path, text=True)
    assert f"loaded dualmode.errors {entry.value} {entry.value}.session dualmode.version\n" in output


@pytest.mark.gpu
def test_the_example_gates_on_itself_under_xdist(run_pytest):
    pytest.importorskip("torch")
    example, env = (ROOT / "examples/test_kernels.py").read_text(), {**os.environ, "PYTHONPATH": python_path(ROOT)}
    assert run_pytest("--gpu-benchmark-save", "base", tests=example, env=env).returncode == 0
    done = run_pytest("--gpu-benchmark-compare", "base", "-p", "xdist", "-n", "3", tests=example, env=env)
    assert (done.returncode, "shared-gpu" in done.stdout) == (0, False), done.stdout
    assert ["same" in row or "inconclusive" in row for row in table(done)] == [True] * 5
