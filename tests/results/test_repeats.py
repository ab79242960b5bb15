"""The times of a program that was run several times, and how they are shown."""

import csv
import gc
import shlex

import pytest

import dualmode as dm
from dualmode.exports.model import Export
from dualmode.report.files import write_report
from dualmode.report.frames.records import flat_records
from dualmode.report.terminal.fitting import plain_text
from dualmode.report.terminal.report import render
from dualmode.results.model import RunSet
from dualmode.runs.records import Note
from tests.results.repeated import CRASH, loops, opened, repeated
from tests.scripted.app import loop


def steady(time_us, launches=10, name="scale()"):
    return [(name, 2.0, time_us)] * launches


@pytest.fixture
def results(tmp_path):
    return lambda runs, **options: opened(repeated(tmp_path / "run", runs, **options))


def codes(results):
    return [note.code for note in results.notes]


def test_a_time_is_the_median_of_the_runs_means_and_its_interval_holds_their_spread(results):
    runs = [[*steady(time_us - 10, 5), *steady(time_us + 10, 5)] for time_us in (100, 101, 99, 102, 98, 100)]
    (times,) = results(runs).timed_programs
    (kernel,) = times.operations
    assert (kernel.launches, kernel.time_us.value, kernel.total_us, kernel.runs) == (10, 100, 1000, 6)
    assert 96 < kernel.time_us.low <= 98
    assert 102 <= kernel.time_us.high < 104
    assert (times.span.time_us.value, [part.time_us.value for part in times.parts]) == (1018, [1000, 0, 18])
    assert kernel.share_pct == pytest.approx(100 * 1000 / 1018)


def test_loading_is_shown_beside_the_span_and_not_in_it(results):
    (times,) = results([[*steady(100), ("late()", 5000, 100)]] * 6).timed_programs
    assert times.span.time_us.value == 1118
    assert [pause.time_us.value for pause in times.pauses] == [5000, 0, 6118]


def test_the_ranges_of_a_run_add_up_without_the_time_between_them(results):
    found = results([(steady(100), steady(200, 5))] * 6)
    (times,) = found.timed_programs
    assert (times.span.time_us.value, times.operations[0].launches) == (1018 + 1008, 15)
    assert [program.name for program in found.programs] == ["./app, run 3, range 1", "./app, run 3, range 2"]
    assert plain_text(render(found)).count("To profile its top kernel") == 1


def test_a_kernel_on_several_grids_has_a_time_for_each(results):
    (times,) = results([[("k()", 1, 10, 8), ("k()", 1, 90, 72), ("other()", 1, 5)] * 4] * 6).timed_programs
    assert [(each.key.name, each.time_us.value) for each in times.operations] == [("k()", 50), ("other()", 5)]
    assert [(each.key.shape[0], each.time_us.value) for each in times.shapes] == [((72, 1, 1), 90), ((8, 1, 1), 10)]


def test_steady_runs_have_no_note(results):
    assert codes(results(loops())) == []


def test_a_failed_run_enters_no_time(results, tmp_path):
    found = results([steady(100), steady(100), steady(5, 1)], planned=6, notes={3: [CRASH]})
    assert found.timed_programs[0].span.time_us == (1018, None, None)
    assert codes(found) == ["program-failed", "runs-missing", "few-runs"]
    assert found.notes[0].evidence.startswith("In run 3: ")
    assert not dm.load(tmp_path / "run").ok


@pytest.mark.parametrize("kept", [0, 300])
def test_a_run_whose_trace_is_damaged_enters_no_time(tmp_path, kept):
    trace = repeated(tmp_path, [steady(100)] * 7) / "profiles/nsys-trace-2/profile.1.timeline.csv"
    trace.write_bytes(trace.read_bytes()[:kept])
    found = opened(tmp_path)
    assert list(found.timed_programs[0].spans) == [1, 3, 4, 5, 6, 7]
    assert "runs-missing" in codes(found)
    assert not any("--resume" in note.advice for note in found.notes)


def test_runs_that_launch_different_kernels_are_named(results):
    found = results([[*steady(100), *steady(1, 3, "tune()")], *[steady(100)] * 5])
    assert codes(found) == ["runs-differ"]
    assert "tune has 0 to 3 launches" in found.notes[0].evidence
    tune = found.timed_programs[0].operations[1]
    assert (tune.runs, tune.time_us, tune.total_us) == (1, (1, None, None), 0)


def test_a_slow_first_run_is_named_and_widens_the_interval(results):
    found = results([steady(130), *(steady(100 + at / 10) for at in range(5))])
    assert codes(found) == ["first-run", "wide-interval"]
    assert "first run is 1.32 ms, and that of the others 1.02 ms" in found.notes[0].evidence
    assert found.notes[1].advice == "Use --runs 30 to narrow it."


def test_a_note_that_every_run_has_is_said_once(results):
    notes = {run: [Note("forked-worker", f"Process {run} was not traced.")] for run in range(1, 7)}
    notes[2].append(Note("shared-gpu", "1 other process had GPU 0 open."))
    assert [note.evidence for note in results(loops(), notes=notes).notes] == [
        "Process 1 was not traced.",
        "In run 2: 1 other process had GPU 0 open.",
    ]


def test_only_the_typical_runs_trace_stays_in_memory(results):
    def traces():
        return sum(isinstance(each, Export) for each in gc.get_objects())

    found = results(loops(8))
    gc.collect()
    gc.disable()
    try:
        before = traces()
        assert (len(found.timed_programs[0].runs), len(found.programs), traces() - before) == (8, 1, 1)
    finally:
        gc.enable()


def test_traced_times_go_to_their_own_file_and_kernels_csv_has_the_typical_run(results, tmp_path):
    found = results([steady(time_us) for time_us in (103, 100, 101, 104, 102, 105)])
    page = write_report(found, tmp_path / "run").read_text()
    tables = {path.name: list(csv.DictReader(path.read_text().splitlines())) for path in tmp_path.glob("run/*.csv")}
    kernel = tables["program.csv"][-1]
    assert [kernel[key] for key in ("scope", "name", "traced_time_us", "runs", "cache")] == [
        *("kernel", "scale()", "102.5", "6", "program")
    ]
    assert tables["program.csv"][0]["launches"] == ""
    assert tables["report.csv"] == []
    assert [(row["source"], row["duration_ns"]) for row in tables["kernels.csv"]] == [("./app, run 5", "102000")] * 10
    assert page.index("median of 6 runs traced under nsys") < page.index("the typical run")
    assert flat_records(found)[-1]["traced_time_us"] == dm.load(tmp_path / "run").program().traced_time_us.iloc[-1]


def test_another_report_removes_an_earlier_program_csv_but_not_a_users(results, tmp_path):
    write_report(results(loops(1)), tmp_path / "out")
    nothing = opened(repeated(tmp_path / "failed", loops(1), notes={1: [CRASH]}))
    write_report(nothing, tmp_path / "out")
    path = tmp_path / "out/program.csv"
    assert not path.exists()
    path.write_text("mine")
    write_report(nothing, tmp_path / "out")
    assert path.read_text() == "mine"


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_terminal_fits_and_ends_with_the_next_step(results, width):
    many = [(f"a_kernel_with_a_rather_long_name_as_libraries_have_{at}()", 1, 9.0) for at in range(20)]
    *lines, last = plain_text(render(results([[*loop(seed=at), *many] for at in range(6)])), width).splitlines()
    assert max(map(len, lines)) <= width
    assert "… and 10 more, with 90.0 µs per run, in program.csv" in lines
    assert last == "dualmode profile --from-start -k scale --launch-count 3 -- ./app"


def test_a_kernels_name_stays_text(results, tmp_path):
    found = results([steady(100, name="=[red]<script>x</script>")] * 6)
    assert "<script>x" not in write_report(found, tmp_path).read_text()
    assert "kernel,'=[red]" in (tmp_path / "program.csv").read_text()


def test_the_terminal_leaves_the_typical_run_to_the_page(results, tmp_path):
    found = results(loops())
    text = plain_text(render(found))
    assert (text.count("idle"), "of which idle time" in text) == (1, True)
    assert "the typical run, with its pauses" in write_report(found, tmp_path).read_text()


@pytest.mark.parametrize(("second", "wastes"), [("late()", []), ("scale()", ["host-bound", "idle-gaps"])])
def test_the_wait_for_a_first_launch_is_no_waste_but_another_is(results, second, wastes):
    (program,) = results([[*steady(100), (second, 5000, 100)]] * 6).programs
    assert sorted(waste.code for waste in program.explanation.wastes) == wastes


@pytest.mark.parametrize("words", [("./a=b",), ("./app", "--size", "64"), ("python", "-m", "my.train", "a b")])
def test_a_timed_program_is_called_by_its_whole_command(results, words):
    assert tuple(shlex.split(results(loops(1), program=words).timed_programs[0].name)) == words


def test_two_timings_of_one_command_are_told_apart_by_their_folders(tmp_path):
    paths = [repeated(tmp_path / name, loops(1)) for name in ("before", "after")]
    both = RunSet([opened(path).runs[0] for path in paths])
    assert [row["run"] for row in flat_records(both) if row["scope"] == "span"] == list(map(str, paths))
    assert f"./app ({paths[1]})" in plain_text(render(both), 300)
    assert f"<h2>./app ({paths[1]})</h2>" in write_report(both, tmp_path / "both").read_text()
