"""`dualmode bench -- PROGRAM` as a user runs it, with a stand-in for nsys."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

import dualmode as dm
from dualmode.installation.driver import CardIdentity
from dualmode.profiling.program import ProgramRequest
from dualmode.runs.folder import RunFolder
from dualmode.runs.settings import ProfileSettings
from dualmode.sweep import program_runs
from tests.conftest import ROOT, python_path
from tests.scripted import profilers

APP = (sys.executable, "-I", "-S", str(ROOT / "tests/scripted/app.py"), "diary")


@pytest.fixture
def start(tmp_path):
    env = profilers.install(tmp_path / "bin") | {"PYTHONPATH": python_path(ROOT), "COLUMNS": "100"}

    def started(*args, stdin=subprocess.DEVNULL):
        command = [sys.executable, "-m", "dualmode", *map(str, args)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=env, cwd=tmp_path, stdin=stdin, text=True, **pipes)

    return started


@pytest.fixture
def run(start):
    def finished(*args, **options):
        process = start(*args, **options)
        stdout, stderr = process.communicate(timeout=120)
        return SimpleNamespace(status=process.returncode, stdout=stdout, stderr=stderr)

    return finished


@pytest.fixture
def diary(tmp_path):
    """The arguments and the standard input of each run so far."""
    path = tmp_path / "diary"
    return lambda: list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def test_a_program_is_run_six_times_and_its_report_can_be_built_again(run, tmp_path):
    done = run("bench", "-o", "run", "--", *APP)
    assert done.status == 0, done.stderr
    assert "median of 6 runs traced under nsys · NVIDIA H200" in done.stdout
    assert "Tracing run 3 of 6" in done.stderr
    assert (tmp_path / "bin/questions.log").read_text() == "nsys --version\nnsys profile --help\n"
    assert not any("--capture-range" in " ".join(call) for call in profilers.calls(tmp_path / "bin"))
    scale = dm.load(tmp_path / "run").program().set_index("name").loc["scale(float *)"]
    assert (scale.launches, scale.runs) == (50, 6)
    assert 60 < scale.traced_low_us < 61 < scale.traced_high_us < 62
    written = (tmp_path / "run/program.csv").read_bytes()
    (tmp_path / "run/program.csv").unlink()
    assert run("report", "run").stdout == done.stdout
    assert (tmp_path / "run/program.csv").read_bytes() == written


def test_fewer_runs_give_no_interval_and_ranges_add_up(run):
    done = run("bench", "--runs", 2, "--json", "--profiler-ranges", "--", *APP, "ranges")
    scale = next(row for row in json.loads(done.stdout) if row["scope"] == "kernel")
    assert (done.status, scale["launches"], scale["runs"], scale["traced_low_us"]) == (0, 100, 2, None)
    assert "few-runs: With 2 runs, the times have no interval." in done.stderr


def test_a_range_without_work_on_the_gpu_costs_no_run(run):
    done = run("bench", "--runs", 1, "--json", "--profiler-ranges", "--", *APP, "ranges", "empty-range")
    assert done.status == 0, done.stderr
    assert next(row["launches"] for row in json.loads(done.stdout) if row["scope"] == "kernel") == 100


def test_two_builds_take_turns_and_only_compare_fails_on_the_slower_one(run, diary, tmp_path):
    done = run("bench", "-o", "my runs", "--baseline", shlex.join(APP), "--", *APP, "sync")
    assert done.status == 0, done.stderr
    assert "".join("B" if words else "A" for words, _ in diary()) == "ABBAABBAABBA"
    assert "with 50 more copies" in done.stdout
    assert "Slower in 2 rows at a threshold of 5%" in (tmp_path / "my runs/report.html").read_text()
    assert RunFolder(tmp_path / "my runs/base").read_manifest().program == APP
    gate = shlex.split(done.stderr.splitlines()[-1].partition("run: dualmode ")[2])
    compared = run(*gate, "--bisect")
    assert (gate, compared.status) == (["compare", "my runs/base", "my runs/new"], 1)
    assert ("Failed" in done.stdout, compared.stdout.replace("Failed in", "Slower in")) == (False, done.stdout)
    parent = run("report", "my runs")
    assert (parent.status, "dualmode compare 'my runs/base' 'my runs/new'" in parent.stderr) == (2, True)
    assert run("bench", "-o", "my runs", "--", *APP).status == 2


def test_a_baseline_of_one_word_gets_the_same_arguments(run, diary, tmp_path):
    for name in ("old build", "new"):
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {shlex.join(APP)} "$0" "$@"\n')
        (tmp_path / name).chmod(0o755)
    done = run("bench", "--runs", 1, "--threshold", "1%", "--baseline", "./old build", "--", "./new", "a b")
    assert [words for words, _ in diary()] == [["./old build", "a b"], ["./new", "a b"]]
    assert "at a threshold of 1%" in done.stdout
    assert done.stderr.endswith("/new --threshold 1%\n")


def test_a_redirected_file_is_read_by_every_run(run, diary, tmp_path):
    (tmp_path / "input").write_text("1 2 3")
    with (tmp_path / "input").open() as file:
        run("bench", "--runs", 3, "--", *APP, stdin=file)
    assert [text for _, text in diary()] == ["1 2 3"] * 3


def test_piped_data_is_refused_and_an_idle_pipe_is_not_waited_for(run, diary):
    reader, writer = os.pipe()
    with os.fdopen(reader) as pipe, os.fdopen(writer, "wb", buffering=0) as source:
        assert run("bench", "--runs", 1, "--", *APP, stdin=pipe).status == 0
        source.write(b"1 2 3")
        done = run("bench", "--", *APP, stdin=pipe)
    assert (done.status, "pass it with `< FILE`" in done.stderr, diary()) == (2, True, [[[], ""]])


def test_data_that_reaches_the_pipe_late_is_warned_of(start, tmp_path):
    process = start("bench", "--runs", 2, "--", *APP, stdin=subprocess.PIPE)
    assert process.stderr.readline() == "Tracing run 1 of 2\n"
    assert "input-ignored" in process.communicate("1 2 3", timeout=120)[1]


@pytest.mark.parametrize(
    ("options", "word", "cause"),
    [((), "exit=2", "out of memory"), (("--timeout", 3), "hang=2", "stopped at the time limit of 3 s")],
)
def test_a_failed_run_stops_the_series_and_the_finished_one_is_kept(run, diary, tmp_path, options, word, cause):
    done = run("bench", "-o", "run", *options, "--", *APP, word)
    assert (done.status, len(diary()), cause in done.stderr) == (1, 2, True)
    assert set(dm.load(tmp_path / "run").program().runs) == {1}


def test_a_program_without_kernels_fails_at_once(run, diary):
    done = run("bench", "--", *APP, "copies-only")
    assert (done.status, len(diary()), done.stdout) == (1, 1, "")
    assert "Stopped in run 1 of 6. no-kernels" in done.stderr


def test_the_build_that_failed_is_named(run):
    done = run("bench", "-o", "run", "--baseline", shlex.join([*APP, "exit=4"]), "--", *APP)
    assert (done.status, done.stdout) == (1, "")
    assert "Stopped in run 2 of 6 (base). program-failed" in done.stderr
    assert "are in run/base/profiles/nsys-trace-2." in done.stderr


def test_ctrl_c_keeps_the_finished_runs(start, diary, tmp_path):
    process, deadline = start("bench", "-o", "run", "--", *APP, "hang=3"), time.monotonic() + 60
    while len(diary()) < 3 and time.monotonic() < deadline:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "To see them, run: dualmode report run" in process.communicate(timeout=120)[1]
    results = dm.load(tmp_path / "run")
    assert (process.returncode, set(results.program().runs), results.ok) == (130, {2}, False)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("--runs", 1001, "--", *APP), "--runs must be from 1 to 1,000"),
        (("--runs", 0, "--", *APP), "--runs must be from 1 to 1,000"),
        (("--cache", "cold", "--", *APP), "--cache needs a workload, not a program"),
        (("--watch", "--", *APP), "--watch needs a workload, not a program"),
        (("--threshold", "2%", "--", *APP), "--threshold needs --baseline"),
        (("--threshold", "x", "--baseline", "true", "--", *APP), "is not a percentage"),
        (("--baseline", "./absent", "--", *APP), "--baseline: There is no program ./absent."),
        (("--baseline", "'open", "--", *APP), "no closing quotation"),
        (("--baseline", "", "--", *APP), "--baseline needs the other build"),
        (("--baseline", "true", "--", "./absent"), "There is no program ./absent."),
        (("--baseline", "true", "--nsys-arg=-ox", "--", *APP), "cannot be passed on to nsys"),
        (("--runs", 6, "gemm"), "--runs needs a program after --"),
        (("true",), "Put -- before it: dualmode bench -- true"),
        (("gemm", "--", "true"), "Give either a workload or a program"),
        ((), "Give either a workload or a program"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(run, tmp_path, args, message):
    done = run("bench", *args)
    assert (done.status, message in done.stderr) == (2, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]


@pytest.mark.parametrize("args", [("--", "mine.py"), ("./mine.py",), ("--", "./mine.py:work"), ("mine.py", "--")])
def test_a_workload_stays_one_after_two_dashes_or_if_its_file_is_executable(run, tmp_path, args):
    (tmp_path / "mine.py").write_text("#!/bin/sh\n")
    (tmp_path / "mine.py").chmod(0o755)
    assert "mine.py has no workload" in run("bench", *args).stderr


def test_a_built_in_workload_stays_one_after_two_dashes(run):
    assert "nonsense" in run("bench", "-p", "nonsense=1", "--", "gemm").stderr


def test_the_gpu_is_locked_but_not_against_the_program_and_other_processes_are_noted(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", profilers.install(tmp_path / "bin")["PATH"])
    monkeypatch.setenv("DUALMODE_LOCK_DIR", str(tmp_path))
    monkeypatch.setattr(program_runs, "identify_card", lambda index: CardIdentity("H200", "GPU-1"))
    monkeypatch.setattr(program_runs, "Nvml", lambda uuid: SimpleNamespace(process_count=lambda: 2))
    script = f'! flock -n {tmp_path}/dualmode-*.lock true && test "$DUALMODE_LOCK_DIR" != {tmp_path}'
    program = ProgramRequest(command=("sh", "-c", script), tool="nsys", settings=ProfileSettings(from_start=True))
    assert program_runs.repeat_programs([program_runs.Build(program, RunFolder(tmp_path / "run"))], 1, (), id) is None
    assert len(list(tmp_path.glob("dualmode-*.lock"))) == 1
    assert dm.load(tmp_path / "run").notes[0].evidence == "In run 1: 2 other processes had GPU 0 open."
