"""Whose failure it is, the profiler's or the program's, as the commands tell it."""

import json

import pytest

from dualmode.profiling.program import ProgramRequest, profile_program
from dualmode.results.status import exit_status
from dualmode.runs.folder import RunFolder
from dualmode.runs.settings import ProfileSettings
from dualmode.sweep.execute import execute
from tests.scripted import profilers
from tests.sweep.driver import request, statuses

BY_NVTX = "--tool nsys --nsys-arg=--capture-range=nvtx --nsys-arg=--nvtx-capture=step"
TRIGGER = ["nsys's trigger (--nvtx-capture=step)", "NSYS_NVTX_PROFILER_REGISTER_ONLY=0"]
OWN_ERROR = ["Failed to prepare kernel", "Unknown Error on device 0"]
NOT_RECORDED = ["traced CUDA calls (8 launches), but recorded no GPU activity", "WSL"]


@pytest.fixture
def profile(tmp_path, stand_ins):
    def run(tool, behaviour, script="true", **settings):
        stand_ins(**{tool: behaviour})
        program = ProgramRequest(command=("sh", "-c", script), tool=tool, settings=ProfileSettings(**settings))
        return profile_program(program, RunFolder(tmp_path / "run"))

    return run


@pytest.mark.parametrize(
    ("command", "behaviour", "status", "code", "words"),
    [
        ("profile", {"ncu": "own-error"}, 1, "profiler-error", OWN_ERROR),
        ("profile", {"ncu": "needs-root"}, 3, "counters-denied", ["as root", "--tool nsys"]),
        ("profile", {"ncu": "wsl"}, 3, "gpu-unsupported", ["newer ncu"]),
        (
            "profile --from-start --ncu-arg=--nvtx-include=step/",
            {"ncu": "nvtx-filter"},
            1,
            "filter-matched-nothing",
            ["NVTX filter", "--nvtx-include=step/", "only the thread"],
        ),
        (f"profile {BY_NVTX}", {"nsys": "nvtx-trigger"}, 1, "nothing-traced", TRIGGER),
        (f"profile --from-start {BY_NVTX}", {"nsys": "nvtx-trigger"}, 1, "nothing-traced", TRIGGER),
        ("profile --tool nsys", {"nsys": "import-failed"}, 3, "nsys-importer", ["Importation failed"]),
        ("profile --tool nsys", {"nsys": "calls-only"}, 3, "gpu-not-traced", NOT_RECORDED),
        ("profile --tool nsys", {"nsys": "cupti-taken"}, 3, "gpu-not-traced", ["subscribed", "torch.profiler"]),
        ("explain", {"nsys": "import-failed"}, 3, "nsys-importer", ["Importation failed"]),
        ("explain", {"nsys": "calls-only"}, 3, "gpu-not-traced", NOT_RECORDED),
        ("explain", {"ncu": "own-error"}, 0, "profiler-error", OWN_ERROR),
    ],
)
def test_the_command_names_the_profilers_failure(dualmode_cli, tmp_path, command, behaviour, status, code, words):
    env = profilers.install(tmp_path / "bin", **behaviour) | {"COLUMNS": "1000"}
    done = dualmode_cli(*command.split(), "-o", "run", "--", "true", env=env)
    said = " ".join((done.stdout + done.stderr).split())
    assert (done.returncode, [word for word in [code, *words] if word not in said]) == (status, []), said
    assert not any(blame in said for blame in ("program failed", "launched no", "never called", "library"))
    (record,) = tmp_path.glob(f"run/profiles/{next(iter(behaviour))}-*/profile.json")
    assert json.loads(record.read_text())["notes"][0]["code"] == code


@pytest.mark.parametrize("tool", ["ncu", "nsys"])
def test_a_profiler_that_crashes_is_named_itself(profile, tool):
    assert str(profile(tool, "segfault").error).startswith(f"profiler-error: {tool} itself was ended by SIGSEGV.")


def test_nsyss_own_error_beside_a_report_is_not_the_programs(profile):
    result = profile("nsys", "ok", "echo Connection to Agent lost. >&2; exit 1")
    assert str(result.error).startswith("profiler-error: nsys reported: Connection to Agent lost.")


def test_a_programs_high_exit_status_is_no_signal(profile):
    assert "program exited with status 255." in str(profile("nsys", "ok", "exit 255").error)


def test_a_program_that_fails_beside_its_own_profiler_is_told_so(profile):
    error = str(profile("nsys", "ok", "echo CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED >&2; exit 1").error)
    assert error.startswith("program-failed") and "Only one profiler" in error


def test_the_programs_stderr_is_quoted_briefly_and_as_text(profile):
    error = str(profile("ncu", "ok", r"printf '\033[2J%01000000d' 0 >&2; exit 2").error)
    assert r"\x1b[2J000" in error and "\x1b" not in error and len(error) < 1500


def test_a_range_that_was_not_imported_is_a_failure_beside_those_that_were(profile, tmp_path):
    result = profile("nsys", "ok", f"touch {tmp_path}/run/profiles/nsys-trace-1/profile.2.qdstrm")
    record = result.run.profiles[0].record
    assert (record.status, record.notes[0].code, len(record.exports)) == ("failed", "nsys-importer", 1)


def test_an_import_with_errors_is_kept_with_a_warning(profile):
    result = profile("nsys", "ok", "echo Importer error status: Importation succeeded with non-fatal errors. >&2")
    (note,) = result.run.profiles[0].record.notes
    assert (result.error, note.code, note.level) == (None, "profiler-error", "warning")


def test_a_trace_without_a_cuda_call_is_not_blamed_on_nsys(profile):
    assert "nothing-traced: Nothing was traced: the program put no work" in str(profile("nsys", "idle").error)


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("ncu", "--kernel-id ::scale:9", "--kernel-id=::scale:9"),
        ("ncu", "--nvtx --nvtx-exclude=step/", "made no launch that matches --nvtx-exclude=step/.\nWrite NAME/"),
        ("ncu", "-s 50", "--launch-skip=50"),
        ("ncu", "--devices=3", "--devices=3"),
        ("ncu", "--range-filter=:9:", "--range-filter=:9:"),
        ("ncu", "--target-processes application-only", "--target-processes=application-only"),
        ("ncu", "--profile-from-start=off", "never called cudaProfilerStart"),
        ("nsys", "-c cudaProfilerApi", "never called cudaProfilerStart"),
        ("nsys", "--capture-range=hotkey", "before --capture-range=hotkey began"),
        ("nsys", "--capture-range=nvtx", "--nvtx-capture is not set"),
        ("nsys", "-y 60", "after --delay=60"),
        ("nsys", "--trace=osrt", "--trace=osrt, which leaves out CUDA"),
    ],
)
def test_an_option_that_left_nothing_is_named(profile, tool, arguments, words):
    settings = {f"{tool}_args": tuple(arguments.split()), "from_start": True}
    result = profile(tool, "never-started", **settings)
    assert words in str(result.error) and "put no work" not in str(result.error)


@pytest.mark.parametrize(("version", "code", "status"), [("2021.3", "tool-too-old", 3), ("2023.1", "bad-option", 2)])
def test_an_ncu_that_is_too_old_for_dualmodes_options_says_what_is_needed(profile, monkeypatch, version, code, status):
    monkeypatch.setenv("SCRIPTED_NSIGHT", version)
    error = profile("ncu", "unknown-option").error
    assert (str(error).partition(":")[0], error.exit_status) == (code, status)
    assert ("needs 2023.1 or newer" in str(error)) == (code == "tool-too-old")


@pytest.fixture
def run(tmp_path, stand_ins, scripted_env, monkeypatch):
    for name in ("PYTHONPATH", "DUALMODE_LOCK_DIR"):
        monkeypatch.setenv(name, scripted_env[name])
    monkeypatch.setenv("SWEEP_BUILDS", str(tmp_path / "builds"))

    def sweep(does, stages, **behaviour):
        stand_ins(**behaviour)
        return execute(request(tmp_path / "run", does, stages=stages))

    return sweep


@pytest.mark.parametrize(
    ("purpose", "behaviour", "code", "status"),
    [
        ("counters", {"ncu": "own-error"}, "profiler-error", 1),
        ("counters", {"ncu": "needs-root"}, "counters-denied", 0),
        ("counters", {"ncu": "wsl"}, "gpu-unsupported", 0),
        ("counters", {"ncu": "nvtx-filter"}, "filter-matched-nothing", 0),
        ("trace", {"nsys": "import-failed"}, "nsys-importer", 0),
        ("trace", {"nsys": "calls-only"}, "gpu-not-traced", 0),
    ],
)
def test_a_run_keeps_its_times_and_names_the_profilers_failure(run, purpose, behaviour, code, status):
    stored = run("fine", ("bench", purpose), **behaviour)
    assert (statuses(stored), stored.profiles[0].record.notes[0].code, exit_status(stored)) == ([["ok"]], code, status)


def test_a_worker_that_ncu_ends_in_a_case_has_not_crashed(run):
    (note,) = run("profiled-sigkill", ("bench", "counters"), ncu="own-error").profiles[0].record.cases[0].notes
    assert note.code == "profiler-error" and all(words in note.evidence for words in OWN_ERROR)


def test_a_worker_that_ncu_ends_before_any_case_is_not_started_again(run, tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEP_PREPARE", "sigkill")
    (profile,) = run("fine", ("counters",), ncu="own-error").profiles
    assert (profile.record.notes[0].code, len(profilers.calls(tmp_path / "bin"))) == ("profiler-error", 1)
