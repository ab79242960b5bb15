import dataclasses
import json
import os
from pathlib import Path

import pytest
from msgspec.structs import replace

from dualmode.errors import MachineError, UsageError
from dualmode.results.model import Run
from dualmode.results.status import exit_status
from dualmode.runs.folder import RunFolder
from dualmode.runs.settings import ProfileSettings
from dualmode.sweep.events import CaseFinished
from dualmode.sweep.execute import execute
from dualmode.sweep.request import SlurmOptions
from tests.scripted import profilers, sanitizer
from tests.sweep import driver

WORKLOADS = Path(__file__).with_name("sanitized_workloads.py")
STAGES = ("bench", "memcheck", "racecheck")
SOURCE = "__global__ void scale(const float* x, float* y) {\n  y[i] = x[i] * 2;  // [/b] <b>\n  tile[i] = tile[j];\n}\n"


@pytest.fixture
def source(tmp_path, monkeypatch):
    path = tmp_path / "kernels.cu"
    path.write_text(SOURCE)
    monkeypatch.setenv("KERNELS_CU", str(path))
    return path


@pytest.fixture
def tool(tmp_path, source):
    return sanitizer.install(tmp_path / "bin")


@pytest.fixture
def sweep(folder, tool):
    def run(*does, workload="single", on_event=lambda event: None, **options):
        options = {"stages": STAGES, "profile": ProfileSettings(sanitizer_path=str(tool)), **options}
        asked = driver.request(folder, *does, workload=workload, **options)
        workloads = (replace(asked.workloads[0], target=f"{WORKLOADS}:{workload}"),)
        return execute(dataclasses.replace(asked, workloads=workloads), on_event)

    return run


def notes_of(row):
    codes = ("invalid-access", "race", "possible-race", "sanitized", "not-sanitized")
    return [note for note in row.notes if note.code in codes]


def outcomes(run):
    return [(row.status, *(note.code for note in notes_of(row))) for row in Run(run).rows]


def test_each_variant_is_called_once_under_each_check_and_a_clean_run_says_so(sweep, builds):
    run = sweep("fine", workload="three")

    assert outcomes(run) == [("ok", "sanitized")] * 3
    assert [what for what, _ in builds()] == [f"{c}:{v}" for c in STAGES[1:] for v in ("first", "middle", "last")]
    assert len({pid for _, pid in builds()}) == 2
    assert Run(run).ok


def test_an_error_costs_its_own_variant_the_time_and_names_the_line(sweep, source, folder):
    events = []
    run = sweep("overrun", "race", workload="three", on_event=events.append)

    clean = ("ok", "sanitized")
    assert outcomes(run) == [clean, ("wrong", "invalid-access"), clean, clean, ("wrong", "race"), clean]
    _, overrun, last, _, race, _ = Run(run).rows
    assert (overrun.time, overrun.speedup, bool(last.speedup), exit_status(run)) == (None, None, True, 1)
    assert overrun.notes[0].evidence.splitlines()[:3] == [
        "Invalid __global__ write of size 4 bytes in scale, 3 times.",
        f"  {source}:2: y[i] = x[i] * 2;  // [/b] <b>",
        "  First by thread (0,0,0) in block (0,0,0): the address is out of bounds and is 1 bytes after the nearest "
        "allocation of size 4,096 bytes.",
    ]
    assert "but that time is not valid" in overrun.notes[0].evidence
    assert f"race in scale (256 hazards).\n  {source}:3: tile[i] = tile[j];" in race.notes[0].evidence
    finished = [(event.stage, event.status) for event in events if isinstance(event, CaseFinished)]
    assert finished[2:] == [("memcheck", "wrong"), ("memcheck", "ok"), ("racecheck", "ok"), ("racecheck", "wrong")]
    assert "Invalid __global__ write" in (folder / "sanitizer/memcheck-1.log").read_text()


def test_a_race_that_may_be_false_or_harmless_is_only_a_warning(sweep):
    run = sweep("cudnn-race", "header-race", "warp-race")

    assert outcomes(run) == [("ok", "possible-race")] * 3
    assert all(row.time and notes_of(row)[0].level == "warning" for row in Run(run).rows)
    assert exit_status(run) == 0


def test_an_invalid_access_without_a_line_is_wrong_and_says_how_to_get_the_line(sweep):
    (row,) = Run(sweep("no-line")).rows
    assert (row.status, "-lineinfo" in row.notes[0].advice) == ("wrong", True)


def test_a_gpu_fault_gets_its_line_and_an_exception_is_not_tried_again(sweep, source, builds):
    run = sweep("wild", "raise", "fine")

    assert outcomes(run) == [("wrong", "invalid-access"), ("failed",), ("ok", "sanitized")]
    found, fault = Run(run).rows[0].notes
    assert (f"{source}:2" in found.evidence, fault.code, fault.advice) == (True, "gpu-fault", "")
    assert [what for what, _ in builds()] == ["memcheck:0", "memcheck:2", "racecheck:2"]


def test_a_wrong_result_gets_its_line(sweep):
    run = sweep("overrun", "race", "fine", workload="mistaken")

    assert driver.statuses(run) == [["wrong"]] * 3
    assert outcomes(run) == [("wrong", "invalid-access"), ("wrong", "race"), ("wrong", "sanitized")]


@pytest.mark.parametrize(("does", "times"), [("flood", "at least 1,99"), ("many", ", 1,500 times")])
def test_reports_that_use_up_the_print_limit_hide_no_later_error(sweep, does, times):
    run = sweep(does, does, workload="three")

    assert outcomes(run) == [("ok", "sanitized"), ("wrong", "invalid-access"), ("ok", "sanitized")] * 2
    assert all(times in row.notes[0].evidence for row in Run(run).rows[1::3])


@pytest.mark.parametrize(
    ("does", "cause"),
    [("segfault", "SIGSEGV"), ("illegal", "CUDA_ERROR_ILLEGAL_ADDRESS"), ("raise", "ZeroDivisionError")],
)
def test_a_call_that_does_not_finish_under_the_tool_is_not_taken_for_clean(sweep, does, cause):
    run = sweep(f"memcheck-{does}", workload="three")

    assert outcomes(run) == [("ok", "sanitized"), ("ok", "not-sanitized"), ("ok", "sanitized")]
    assert cause in notes_of(Run(run).rows[1])[0].evidence
    assert exit_status(run) == 1


@pytest.mark.slow
def test_a_call_that_hangs_under_the_tool_is_stopped(sweep):
    run = sweep("memcheck-hang", "fine", timeout_s=4)

    assert outcomes(run) == [("ok", "not-sanitized"), ("ok", "sanitized")]
    assert "raise --timeout" in notes_of(Run(run).rows[0])[0].advice


def test_trouble_in_the_set_up_fails_the_command_and_blames_no_variant(sweep):
    run = sweep("built-overrun", "built-memcheck-raise", "built-wild")

    assert outcomes(run) == [("ok", "invalid-access"), ("ok", "not-sanitized"), ("wrong", "invalid-access")]
    assert notes_of(Run(run).rows[0])[0].evidence.startswith("While the case was built: Invalid")


def test_a_missing_tool_is_an_error_before_anything_is_timed(sweep, folder, builds):
    with pytest.raises(MachineError, match=r"no Compute Sanitizer at /no.*cuda-sanitizer-api.*--compute-sanitizer\.$"):
        sweep("fine", profile=ProfileSettings(sanitizer_path="/no"))
    assert not folder.exists()


@pytest.mark.parametrize(("behaviour", "words"), [("unsupported", "Device not supported"), ("broken", "terminated")])
def test_a_tool_that_does_not_watch_leaves_the_times_and_is_tried_again_on_resume(sweep, tool, behaviour, words):
    sanitizer.install(tool.parent, behaviour)
    run = sweep("fine", "overrun")
    assert outcomes(run) == [("ok", "not-sanitized", "not-sanitized")] * 2
    assert words in notes_of(Run(run).rows[0])[0].evidence
    assert exit_status(run) == 1

    sanitizer.install(tool.parent)
    assert outcomes(sweep("fine", "overrun", resume=True)) == [("ok", "sanitized"), ("wrong", "invalid-access")]


def test_resume_adds_the_checks_to_a_timed_run_and_repeats_only_unfinished_ones(sweep, builds, monkeypatch):
    timed = sweep("fine", "memcheck-raise", stages=("bench",))
    assert outcomes(timed) == [("ok",)] * 2
    assert sweep("fine", "memcheck-raise", resume=True).cases == timed.cases
    before = len(builds())

    monkeypatch.setenv("SWEEP_FIXED", "1")
    assert outcomes(sweep("fine", "memcheck-raise", resume=True)) == [("ok", "sanitized")] * 2
    assert [what for what, _ in builds()[before:]] == ["memcheck:1", "racecheck:1"]


def test_a_case_is_checked_on_the_gpu_that_timed_it(sweep, monkeypatch):
    monkeypatch.setenv("SCRIPTED_GPUS", "2")
    run = sweep("fine", "overrun", devices="all")

    assert outcomes(run) == [("ok", "sanitized"), ("wrong", "invalid-access")]
    timed_on = {case.spec.id: case.machine.device.uuid for case in run.cases}
    assert {case.spec.id: case.machine.device.uuid for case in run.sanitized} == timed_on
    assert len(set(timed_on.values())) == 2


@pytest.mark.slurm
def test_slurm_jobs_run_the_checks(sweep):
    run = sweep("fine", "overrun", slurm=SlurmOptions(partition="test", jobs=2))
    assert outcomes(run) == [("ok", "sanitized"), ("wrong", "invalid-access")]


def test_a_damaged_record_says_what_to_do(sweep, folder):
    RunFolder(folder).sanitized_path(sweep("fine").cases[0].spec, "memcheck").write_text("{")
    with pytest.raises(UsageError, match=r"memcheck\.json is damaged.*--sanitize with --resume"):
        RunFolder(folder).read()


def test_run_profiles_no_refuted_case_and_report_shows_the_same(folder, tool, source, dualmode_cli):
    env = profilers.install(tool.parent, dict(os.environ))
    cases = [f"{WORKLOADS}:single", "-p", "does=fine,overrun"]
    done = dualmode_cli("run", *cases, "--sanitize", "-o", folder, "--json", env=env)

    assert done.returncode == 1, done.stderr
    rows = json.loads(done.stdout)
    assert [(row["status"], bool(row["time_us"])) for row in rows] == [("ok", True), ("wrong", False)]
    profiled = {case.spec.params["does"] for each in RunFolder(folder).read().profiles for case in each.record.cases}
    assert profiled == {"fine"}

    source.unlink()
    assert json.loads(dualmode_cli("report", folder, "--json").stdout) == rows
    shown = dualmode_cli("report", folder, env={"COLUMNS": "200"})
    assert "y[i] = x[i] * 2;  // [/b] <b>" in shown.stdout + shown.stderr
    assert "[/b] &lt;b&gt;" in (folder / "report.html").read_text()


def test_bench_takes_the_tools_path_only_with_the_flag(folder, tool, dualmode_cli):
    command = ["bench", f"{WORKLOADS}:single", "--compute-sanitizer", tool, "-o", folder]
    refused = dualmode_cli(*command)
    assert (refused.returncode, "needs --sanitize" in refused.stderr) == (2, True)

    done = dualmode_cli(*command, "--sanitize")
    assert (done.returncode, "memcheck and racecheck found nothing" in done.stdout + done.stderr) == (0, True)
