import dataclasses
from collections import Counter

import pytest
from msgspec.structs import replace

from dualmode.errors import MachineError, UsageError
from dualmode.profiling import session
from dualmode.report.html.environment import describe_environment
from dualmode.results.model import Run
from dualmode.results.status import exit_status
from dualmode.runs.settings import ProfileSettings
from dualmode.sweep.events import CaseFinished
from dualmode.sweep.execute import execute
from dualmode.sweep.gpu_lock import gpu_lock
from dualmode.sweep.supervisor import monitor as watch
from dualmode.sweep.supervisor import profile_stage
from tests.scripted import profilers
from tests.scripted.gpu import ScriptedGpu
from tests.sweep.driver import request, start, statuses

ALL = ("bench", "counters", "trace", "cache")


@pytest.fixture
def tools(tmp_path, builds):
    def install(**behaviours):
        profilers.install(tmp_path / "bin", **behaviours)
        return ProfileSettings(ncu_path=str(tmp_path / "bin" / "ncu"), nsys_path=str(tmp_path / "bin" / "nsys"))

    return install


def profiled(run, purpose):
    """Each case by its number. It must be there once, and its ranges in the exports of the same session."""
    cases = {}
    for profile in (profile for profile in run.profiles if profile.record.purpose == purpose):
        exported = "".join((profile.folder / name).read_text() for name in profile.record.exports)
        for case in profile.record.cases:
            assert case.spec.params["n"] not in cases
            assert all(name in exported for name in case.ranges.values())
            cases[case.spec.params["n"]] = case
    return dict(sorted(cases.items()))


def test_each_profiler_runs_once_for_the_cases_that_were_timed(folder, tmp_path, tools):
    run = execute(request(folder, "fine", "fine", "raise", workload="arrays", stages=ALL, profile=tools()))

    assert [profile.folder.name for profile in run.profiles] == ["ncu-cache-1", "ncu-counters-1", "nsys-trace-1"]
    assert len(profilers.calls(tmp_path / "bin")) == 3
    assert {purpose: list(profiled(run, purpose)) for purpose in ALL[1:]} == {
        "counters": [0, 1],
        "trace": [0, 1],
        "cache": [0],
    }
    assert all(profile.record.machine == run.manifest.machine for profile in run.profiles)


def test_the_cache_check_needs_no_second_start_of_ncu(folder, tools, monkeypatch):
    monkeypatch.setattr(session, "export_with", pytest.fail)
    run = execute(request(folder, "fine", workload="arrays", stages=("bench", "cache"), profile=tools()))
    assert list(profiled(run, "cache")) == [0]
    assert all(line.startswith("==") for line in (run.profiles[0].folder / "ncu.log").read_text().splitlines())


def test_only_the_variants_that_were_right_are_profiled(folder, tools):
    run = execute(request(folder, "raise", workload="three", stages=("bench", "counters"), profile=tools()))
    assert list(profiled(run, "counters")[0].ranges) == ["first", "last"]


@pytest.mark.slow
@pytest.mark.parametrize("purpose", ["counters", "trace"])
def test_under_a_profiler_each_failure_costs_its_own_case(folder, tools, purpose):
    does = ["fine", "segfault", "fine", "illegal", "raise", "hang", "fine"]
    events = []
    run = execute(request(folder, *does, stages=(purpose,), profile=tools(), timeout_s=3), events.append)

    cases = profiled(run, purpose)
    assert [case.status for case in cases.values()] == ["ok" if act == "fine" else "failed" for act in does]
    assert [cases[n].notes[0].code for n in (1, 3, 4, 5)] == ["crash", "gpu-fault", "exception", "timeout"]
    assert "SIGSEGV" in cases[1].notes[0].evidence
    assert not any(profile.record.notes for profile in run.profiles)
    assert sorted(event.spec.params["n"] for event in events if isinstance(event, CaseFinished)) == list(range(7))
    assert exit_status(run) == 1


@pytest.mark.parametrize(("purpose", "times"), [("counters", 1), ("trace", 2)])
def test_after_a_crash_ncus_earlier_cases_are_kept_and_nsyss_are_traced_again(folder, builds, tools, purpose, times):
    execute(request(folder, "fine", "segfault", stages=(purpose,), profile=tools()))
    assert Counter(what for what, _ in builds()) == {"0": times, "1": 1}


def test_a_case_that_ncus_export_lacks_is_profiled_again(folder, builds, tools, monkeypatch):
    finishing = profile_stage.ProfilerSession.finishing

    def lose_second_launch(session):
        record = yield from finishing(session)
        for name in record.exports:
            page = session.stdout.with_name(name)
            page.write_text("".join(line for line in page.read_text().splitlines(True) if not line.startswith('"1"')))
        return record

    monkeypatch.setattr(profile_stage.ProfilerSession, "finishing", lose_second_launch)
    run = execute(request(folder, "fine", "fine", "segfault", stages=("counters",), profile=tools()))
    assert [case.status for case in profiled(run, "counters").values()] == ["ok", "ok", "failed"]
    assert [what for what, _ in builds()] == ["0", "1", "2", "1"]


def test_a_variant_that_faults_only_under_the_profiler_spares_the_others(folder, tools):
    run = execute(request(folder, "profiled-illegal", workload="three", stages=("bench", "counters"), profile=tools()))

    case = profiled(run, "counters")[0]
    assert statuses(run) == [["ok"] * 3]
    assert (case.status, list(case.ranges)) == ("failed", ["first", "last"])
    assert case.notes[0].evidence.startswith("In variant middle:")
    assert exit_status(run) == 1


def test_denied_counters_keep_the_rest_and_resume_gets_them_later(folder, tmp_path, builds, tools):
    asked = request(folder, "fine", workload="arrays", stages=ALL, profile=tools(ncu="denied"))
    run = execute(asked)

    assert [(p.record.purpose, p.record.status) for p in run.profiles] == [("counters", "unavailable"), ("trace", "ok")]
    assert run.profiles[0].record.notes[0].code == "counters-denied"
    assert exit_status(run) == 0

    tools()
    run = execute(dataclasses.replace(asked, resume=True))
    assert {p.record.purpose: p.record.status for p in run.profiles} == dict.fromkeys(ALL[1:], "ok")
    assert len(run.profiles) == 3
    assert len(profilers.calls(tmp_path / "bin", "nsys")) == 1


def test_a_profilers_settings_bind_only_once_it_has_results(folder, tools):
    asked = request(folder, "fine", workload="arrays", resume=True)
    execute(asked)

    def resume(settings, **changes):
        return execute(dataclasses.replace(asked, stages=ALL, profile=replace(settings, **changes)))

    resume(tools(ncu="bad-section"), sections=("Typo",))
    with pytest.raises(UsageError, match="the setting nsys_args changed"):
        resume(tools(), nsys_args=("--stats=true",))
    run = resume(tools(), section_set="basic")
    assert [p.record.settings.section_set for p in run.profiles if p.record.purpose == "counters"] == ["basic"]
    assert ("section set", "basic") in describe_environment(Run(run)).facts["Settings"]

    assert resume(tools(), section_set="basic").profiles == run.profiles
    with pytest.raises(UsageError, match=r"the setting section_set changed from basic to None\. Undo"):
        resume(tools())


@pytest.mark.parametrize(("stages", "status"), [(("bench", "counters", "cache"), 0), (("counters",), 3)])
def test_a_missing_profiler_is_a_failure_only_when_nothing_else_was_asked(folder, monkeypatch, stages, status):
    def absent(*_):
        raise MachineError("ncu was not found. Install Nsight Compute.")

    monkeypatch.setattr(session, "find_tool", absent)
    run = execute(request(folder, "fine", workload="arrays", stages=stages))

    assert [(p.record.status, p.record.notes[0].evidence[:17]) for p in run.profiles] == [
        ("unavailable", "ncu was not found")
    ]
    assert exit_status(run) == status


def test_a_profiler_that_rejects_its_options_keeps_the_times(folder, tmp_path, tools):
    settings = tools(ncu="bad-section")
    run = execute(request(folder, "fine", stages=("bench", "counters"), profile=settings))
    assert (statuses(run), run.profiles[0].record.notes[0].code, exit_status(run)) == ([["ok"]], "unknown-section", 1)

    with pytest.raises(UsageError, match="no section named"):
        execute(request(tmp_path / "alone", "fine", stages=("counters",), profile=settings))
    assert not (tmp_path / "alone").exists()


def test_an_option_that_may_not_be_passed_on_is_refused_before_any_timing(folder, builds):
    with pytest.raises(UsageError, match="clocks"):
        execute(request(folder, "fine", stages=ALL, profile=ProfileSettings(ncu_args=("--clock-control=base",))))
    assert not builds()


def test_without_a_gpu_profiling_leaves_no_folder(folder, tools, monkeypatch):
    monkeypatch.setenv("SCRIPTED_GPUS", "0")
    with pytest.raises(MachineError, match="There is no GPU 0"):
        execute(request(folder, "fine", stages=("trace",), profile=tools()))
    assert not folder.parent.exists()


def test_a_hung_profiler_is_stopped(folder, tools, monkeypatch):
    monkeypatch.setattr(watch, "PROFILER_LIMIT_S", 0.5)
    run = execute(request(folder, "fine", stages=("bench", "trace"), profile=tools(nsys="hang")))
    assert (statuses(run), run.profiles[0].record.notes[0].code, exit_status(run)) == ([["ok"]], "timed-out", 1)


def test_a_long_sweep_is_profiled_in_sessions_and_resumes_after_the_last_whole_one(folder, builds, tools, monkeypatch):
    monkeypatch.setattr(profile_stage, "SESSION_CASES", 2)
    asked = request(folder, *["fine"] * 4, stages=("counters",), profile=tools(), resume=True)

    def interrupt(event):
        if isinstance(event, CaseFinished) and event.spec == asked.cases[2]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        execute(asked, interrupt)
    before = len(builds())
    run = execute(asked)
    assert list(profiled(run, "counters")) == [0, 1, 2, 3]
    assert [what for what, _ in builds()[before:]] == ["2", "3"]
    assert sorted(path.name for path in folder.glob("profiles/*")) == ["ncu-counters-1", "ncu-counters-2"]


def test_a_profiled_worker_waits_for_the_gpu_too(folder, builds, tools):
    with gpu_lock(ScriptedGpu().device):
        parent = start(request(folder, "fine", stages=("trace",), profile=tools()))
        assert any(b"gpu-busy" in line for line in parent.stderr)
        assert not builds()
    parent.communicate()
    assert parent.returncode == 0
