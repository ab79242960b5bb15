import re

import pytest

from dualmode.errors import MachineError, UsageError
from dualmode.results.status import exit_status
from dualmode.runs.settings import BenchSettings
from dualmode.sweep.events import CaseFinished, Remark, RunStarted, StageStarted
from dualmode.sweep.execute import execute
from tests.sweep.driver import request, statuses


def note(record, row=0):
    return record.measurements[row].notes[0]


def test_one_worker_serves_every_case_and_leaves_only_results(folder, builds):
    events = []
    run = execute(request(folder, "fine", "skip", "fine", command=("dualmode", "bench")), events.append)

    assert statuses(run) == [["ok"], ["skipped"], ["ok"]]
    assert exit_status(run) == 0
    assert len({pid for _, pid in builds()}) == 1
    assert run.manifest.machine.device.name == run.cases[0].machine.device.name == "Scripted GPU"
    assert run.manifest.command == ("dualmode", "bench")
    assert sorted(path.name for path in folder.iterdir()) == ["cases", "run.json"]
    assert events[:2] == [StageStarted("bench", 3), RunStarted(str(folder))]
    assert [event.status for event in events if isinstance(event, CaseFinished)] == ["ok", "skipped", "ok"]


def test_each_kind_of_failure_costs_its_own_case_and_names_its_cause(folder, builds):
    does = ["segfault", "fine", "illegal", "fine", "raise", "memory", "exit", "sigkill", "fine"]
    events = []
    run = execute(request(folder, *does), events.append)

    assert statuses(run) == [["ok" if act == "fine" else "failed"] for act in does]
    assert exit_status(run) == 1
    assert len([event for event in events if isinstance(event, CaseFinished)]) == len(does)
    notes = {act: note(record) for act, record in zip(does, run.cases, strict=True) if act != "fine"}
    assert {act: found.code for act, found in notes.items()} == {
        "segfault": "crash",
        "illegal": "gpu-fault",
        "raise": "exception",
        "memory": "out-of-memory",
        "exit": "crash",
        "sigkill": "crash",
    }
    assert re.fullmatch(
        r"The worker was ended by SIGSEGV\.\n  .*workloads\.py:\d+: ctypes\.string_at\(8\)\n"
        r"Its last output:\n  about to crash",
        notes["segfault"].evidence,
    )
    assert "status 7" in notes["exit"].evidence
    assert "SIGKILL" in notes["sigkill"].evidence
    assert run.cases[0].machine == run.cases[1].machine
    worker = dict(builds())
    assert worker["2"] != worker["3"], "a spoilt context needs a fresh worker"
    assert worker["3"] == worker["4"] == worker["5"] == worker["6"], "an exception does not"


@pytest.mark.slow
def test_a_case_that_outlasts_the_timeout_is_stopped_where_it_was(folder):
    run = execute(request(folder, "hang", "hang-deaf", "fine", timeout_s=3))

    assert statuses(run) == [["failed"], ["failed"], ["ok"]]
    assert note(run.cases[0]).code == note(run.cases[1]).code == "timeout"
    assert re.fullmatch(r"Stopped after 3 s\.\n  .*workloads\.py:\d+: time\.sleep\(600\)", note(run.cases[0]).evidence)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("act", "code"),
    [("illegal", "gpu-fault"), ("late-illegal", "gpu-fault"), ("segfault", "crash"), ("hang", "timeout")],
)
def test_a_variant_that_ends_the_worker_is_named_and_the_others_are_still_timed(folder, act, code):
    run = execute(request(folder, act, workload="three", timeout_s=3 if act == "hang" else None))

    rows = {row.variant: row for row in run.cases[0].measurements}
    assert {name: row.status for name, row in rows.items()} == {"first": "ok", "middle": "failed", "last": "ok"}
    assert [(found.code, found.evidence[:18]) for found in rows["middle"].notes] == [(code, "In variant middle:")]


def test_a_baseline_that_ends_the_worker_is_not_taken_for_an_unknown_one(folder):
    run = execute(request(folder, "illegal", workload="three", bench=BenchSettings(baseline="middle")))
    assert sorted(statuses(run)[0]) == ["failed", "ok", "ok"]


def test_a_worker_frees_each_case_even_after_an_exception(folder):
    run = execute(request(folder, "raise", "raise", "raise", "fine", workload="cyclic"))
    assert statuses(run) == [["failed"]] * 3 + [["ok"]]
    assert all("ZeroDivisionError" in note(record).evidence for record in run.cases[:3])


@pytest.mark.slow
def test_preparing_does_not_count_against_the_timeout(folder, builds, monkeypatch):
    monkeypatch.setenv("SWEEP_PREPARE", "slow")
    assert statuses(execute(request(folder, "fine", "fine", timeout_s=2.5))) == [["ok"], ["ok"]]
    assert [what for what, _ in builds()] == ["prepare-2", "0", "1"]


@pytest.mark.parametrize("act", ["raise", "segfault"])
def test_cases_run_without_a_prepare_hook_that_fails(folder, monkeypatch, act):
    monkeypatch.setenv("SWEEP_PREPARE", act)
    events = []
    assert statuses(execute(request(folder, "fine"), events.append)) == [["ok"]]
    assert [event.note.code for event in events if isinstance(event, Remark)] == ["prepare-failed"]


def test_without_a_gpu_the_workers_message_is_raised_and_no_folder_is_left(folder, monkeypatch):
    monkeypatch.setenv("SCRIPTED_GPUS", "0")
    with pytest.raises(MachineError, match="There is no GPU 0"):
        execute(request(folder, "fine"))
    assert not folder.parent.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"workload": "absent"}, "no workload 'absent'"), ({"bench": BenchSettings(baseline="cublas")}, "cublas")],
)
def test_a_mistake_in_the_whole_command_is_raised_and_no_folder_is_left(folder, options, message):
    with pytest.raises(UsageError, match=message):
        execute(request(folder, "fine", **{"workload": "three", **options}))
    assert not folder.parent.exists()


def test_a_worker_that_cannot_start_is_not_tried_for_ever(folder, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif 'dualmode.sweep.worker' in sys.orig_argv:\n    print('no luck', flush=True); os._exit(9)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(MachineError, match=r"(?s)exited with status 9.*no luck"):
        execute(request(folder, "fine"))


def test_a_file_in_the_current_folder_does_not_hide_a_module_from_the_worker(folder, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit(5)")
    monkeypatch.chdir(tmp_path)
    run = execute(request(None, "fine", name="my kernels"))
    assert statuses(run) == [["ok"]]
    assert re.fullmatch(r"reports/\d{8}-\d{6}-my-kernels", str(run.path))
