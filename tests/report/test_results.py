import subprocess
import sys

import pytest

from dualmode.errors import MeasurementError, UsageError
from dualmode.report.results import Results
from dualmode.results.status import exit_status
from dualmode.runs.folder import StoredRun
from dualmode.runs.records import Note, ProfiledCase
from tests.conftest import ROOT
from tests.results import runs
from tests.results.runs import add_profile, measurement, record, spec, write_run


@pytest.fixture
def results(tmp_path):
    def make(*records, specs=None):
        run = write_run(tmp_path, records, specs).read()
        return Results(StoredRun(None, run.manifest, run.cases))

    return make


def test_a_single_row_has_a_time(results):
    found = results(record(spec(n=1), measurement(12.5)))
    assert (found.time_us, found.to_frame()["time_us"].item(), found.ok, found.notes) == (12.5, 12.5, True, ())
    assert "12.50 µs" in repr(found)
    assert "12.50 µs" in found._repr_html_()


def test_several_rows_have_no_single_time(results):
    with pytest.raises(UsageError, match=r"2 rows.*to_frame"):
        _ = results(record(spec(n=1)), record(spec(n=2))).time_us


def test_a_wrong_row_has_no_time_and_says_why(results):
    found = results(record(spec(n=1), measurement(status="wrong", notes=(Note("wrong-result", "It differs."),))))
    assert not found.ok
    with pytest.raises(MeasurementError, match="wrong-result: It differs"):
        _ = found.time_us


def test_a_skipped_case_is_ok_and_a_missing_one_is_not(results):
    assert results(record(spec(n=1), measurement(status="skipped", samples=None))).ok
    assert not results(record(spec(n=1)), specs=[spec(n=1), spec(n=2)]).ok


def test_a_profile_has_kernels_and_no_time(tmp_path):
    case = spec(n=1)
    folder = write_run(tmp_path, [], [case])
    add_profile(folder, "counters", runs.ncu_export([(runs.nvtx(case), "foo<int>", 3000, {})]), [case])
    found = Results(folder.read())
    assert (found.ok, found.kernels()["duration_ns"].tolist(), len(found.samples())) == (True, [3000], 0)
    assert "foo&lt;int&gt;" in found._repr_html_()
    with pytest.raises(UsageError, match="kernels"):
        _ = found.time_us


def test_samples_lead_back_to_their_rows(results):
    found = results(record(spec(n=1), measurement(5.0)), record(spec(n=2), measurement(7.0)))
    samples = found.samples()
    assert samples.groupby("n")["time_us"].median().to_dict() == {1: 5.0, 2: 7.0}
    assert (len(samples.loc[1]), samples["launches"].sum(), samples["outlier"].sum()) == (21, 420, 0)


def test_changing_a_frame_changes_nothing_else(results):
    found = results(record(spec(n=1)))
    frame = found.to_frame()
    frame["time_us"] = 0
    assert found.to_frame()["time_us"].item() == 10


def test_a_run_in_memory_saves_a_report(results, tmp_path):
    page = results(record(spec(n=1))).save_report(str(tmp_path / "new" / "folder"))
    assert sorted(path.name for path in page.parent.iterdir()) == [
        "breakdown.csv",
        "kernels.csv",
        "report.csv",
        "report.html",
        "waste.csv",
    ]


def test_a_notebook_gets_names_as_text(tmp_path):
    html = Results(runs.hostile_run(tmp_path).read())._repr_html_()
    assert "<script" not in html
    assert "<img" not in html


def test_the_time_needs_no_pandas(tmp_path):
    case = spec(n=1)
    add_profile(
        write_run(tmp_path, [record(case)]), "counters", runs.ncu_export([(runs.nvtx(case), "k", 9, {})]), [case]
    )
    code = "import sys, dualmode as dm; r = dm.load(sys.argv[1]); print(r.time_us, r.ok, 'pandas' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, cwd=ROOT)
    assert done.stdout == "10.0 True False\n", done.stderr


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(("status", "exits_with"), [("ok", 0), ("failed", 1)])
def test_ok_agrees_with_the_exit_status_when_one_profiled_case_fails(tmp_path, timed, status, exits_with):
    good, other = spec(n=1), spec(n=2)
    folder = write_run(tmp_path, [record(good), record(other)] * timed, [good, other])
    cases = (ProfiledCase(spec=good, status="ok"), ProfiledCase(spec=other, status=status))
    add_profile(folder, "counters", runs.ncu_export([(runs.nvtx(good), "k", 3000, {})]), [], cases=cases)
    run = folder.read()
    assert (exit_status(run), Results(run).ok) == (exits_with, exits_with == 0)
