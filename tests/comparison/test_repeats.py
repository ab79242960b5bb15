"""Two programs that were each run several times."""

import random
import shutil
import tarfile

import pytest

from dualmode.comparison.bisecting import is_bad, why_untestable
from dualmode.comparison.model import Compared
from dualmode.comparison.verdict import ComparedTime, RegressionGate
from dualmode.errors import UsageError
from dualmode.report.comparison.terminal import render
from dualmode.report.terminal.fitting import plain_text
from dualmode.runs.records import INTERRUPTED_CODE, Note
from dualmode.statistics import Interval
from tests.comparison.runs import compare
from tests.comparison.test_spans import named, outcomes
from tests.conftest import ROOT
from tests.results.repeated import CRASH, loops, repeated, timeline_text
from tests.scripted.app import loop


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """`bench --baseline` on an H200, for examples/app.cu without and with -DSYNC. The paths in it were shortened."""
    folder = tmp_path_factory.mktemp("real")
    with tarfile.open(ROOT / "tests/data/runs/blocking-copy-h200.tar.xz") as packed:
        packed.extractall(folder, filter="data")
    return folder


def step(seed, host=1.0, host_noise=0.0, kernel_noise=0.0):
    """Three steps of a program that waits for its host: one long kernel, and 200 short ones."""
    rng = random.Random(seed)
    wait_us = 20 * host * rng.gauss(1, host_noise)
    short = [(f"short{at}()", wait_us, 2 * rng.gauss(1, kernel_noise)) for at in range(200)]
    return [("long()", wait_us, 300.0), *short] * 3


@pytest.fixture
def builds(tmp_path_factory):
    def compared(base, new, in_turn=True, allowance=None, **options):
        folder, pair = tmp_path_factory.mktemp("builds"), "one command" if in_turn else None
        sides = repeated(folder / "base", base, pair=pair), repeated(folder / "new", new, pair=pair, **options)
        return compare(*sides, allowance=allowance)

    return compared


def test_a_real_blocking_copy_makes_the_span_slower_but_no_kernel(real):
    result = compare(real / "base", real / "new")
    span = named(result, "whole span")
    assert [row.kernel for row in result.rows if row.outcome != "same"] == ["whole span", "idle time"]
    assert (span.outcome, is_bad(result)) == ("slower", True)
    assert span.ratio == pytest.approx((1.2026, 1.1895, 1.2158), abs=0.0001)
    assert span.cause.startswith("4.23 ms more in idle time, with 200 more copies.")
    assert named(compare(real / "new", real / "base"), "whole span").outcome == "faster"


def test_a_real_blocking_copy_is_also_found_between_runs_made_apart(real, tmp_path):
    manifest = shutil.copytree(real / "new", tmp_path / "new") / "run.json"
    manifest.write_text(manifest.read_text().replace('"pair": "', '"pair": "another'))
    result = compare(real / "base", manifest.parent)
    assert (named(result, "whole span").outcome, "different times" in result.notes[0].evidence) == ("slower", True)


@pytest.mark.parametrize("build", ["base", "new"])
def test_real_runs_of_one_build_in_another_order_are_not_slower_or_faster(real, tmp_path, build):
    for number in range(1, 7):
        name = f"profiles/nsys-trace-{(number + 2) % 6 + 1}"
        shutil.copytree(real / build / f"profiles/nsys-trace-{number}", tmp_path / name)
    shutil.copy(real / build / "run.json", tmp_path)
    assert not {"slower", "faster"} & compare(real / build, tmp_path).counts.keys()


def test_equal_builds_with_hundreds_of_noisy_kernels_pass_and_bisect_calls_them_good(builds):
    for first in range(0, 96, 12):
        runs = [step(seed, kernel_noise=0.08) for seed in range(first, first + 12)]
        result = builds(runs[:6], runs[6:])
        assert (result.failed, why_untestable(result)) == (False, None)
    text = plain_text(render(result))
    assert (len(text.splitlines()) < 12, "or inconclusive with under 1% of the time" in text) == (True, True)
    assert result.notes[-1].evidence.endswith("Each is a kernel with under 1% of the time.")


def test_few_rounds_that_agree_by_luck_rarely_fail_one_of_many_rows():
    rng, gate = random.Random(0), RegressionGate(threshold=0.05, rows=100, in_turn=True)

    def side():
        return ComparedTime(Interval(1, 1, 1), runs_us={number: rng.lognormvariate(0, 0.1) for number in range(6)})

    rows = [gate.judge(Compared(outcome="same"), side(), side()) for _ in range(8000)]
    assert sum(row.failing for row in rows) <= 8  # the normal distribution's tail gives about 22


def test_a_minor_kernel_is_slower_only_if_its_runs_leave_no_doubt(builds):
    def runs(*times_us):
        return [[("long()", 1, 900.0), ("short()", 1, time_us)] for time_us in times_us]

    base = runs(*[2.0] * 6)
    assert named(builds(base, runs(2.0, *[2.2] * 5)), "short()").outcome == "inconclusive"
    assert named(builds(base, runs(*[2.2] * 6)), "short()").outcome == "slower"


def test_hundreds_of_kernels_do_not_hide_a_slower_span(builds):
    base, new = ([step(6 * at + seed, host, 0.03) for seed in range(6)] for at, host in enumerate((1, 1.10)))
    assert named(builds(base, new), "whole span").outcome == "slower"


def test_host_work_that_is_done_once_fails_builds_in_turn(builds):
    def waiting(wait_us):
        return [[*loop(seed=at), ("last()", wait_us + 500 * at, 5.0)] for at in (0, 3, 1, 5, 2, 4)]

    result = builds(waiting(100_000), waiting(170_000))
    row = named(result, "span with pauses")
    assert (named(result, "whole span").outcome, row.outcome, is_bad(result)) == ("same", "slower", True)
    assert row.cause == "70.0 ms more in pauses. The longest is before last."
    assert set(outcomes(builds(waiting(100_000), waiting(100_000)[::-1])).values()) == {"same"}


def test_compiling_in_the_first_run_alone_fails_nothing(builds):
    new = [[*loop(seed=at), ("last()", 5e6 if at == 0 else 900, 5.0)] for at in range(6)]
    assert not builds([[*loop(seed=at), ("last()", 900, 5.0)] for at in range(6)], new).failed


def test_kernels_that_only_the_first_run_tried_are_not_called_added(builds):
    new = [[("tried()", 1, 50.0), ("k()", 1, 950.0)], *([("k()", 1, 998.0 + at)] for at in (0, 1, 4, 5, 6))]
    assert set(outcomes(builds([[("k()", 1, 1000.0)]] * 6, new)).values()) == {"same"}


def test_an_autotuners_other_choice_is_not_a_slower_kernel(builds):
    def runs(choices):
        return [[("k()", 1, 900.0), (f"gemm_{name}()", 1, {"a": 20.0, "b": 24.0}[name])] for name in choices]

    result = builds(runs("aabaab"), runs("babbab"))
    row = named(result, "gemm_b()")
    assert (result.failed, row.outcome) == (False, "inconclusive")
    assert row.notes[0].evidence == "Only 4 of the base's 6 runs launched it."


def test_other_options_of_the_program_are_named(builds):
    result = builds(loops(), loops(), in_turn=False, program=("./app", "--size=2"))
    assert "program ./app → ./app --size=2" in map(str, result.differences)


def test_a_slower_kernel_is_named(builds):
    result = builds(loops(), loops(seed=6, stride=True))
    assert [outcomes(result)[name] for name in ("scale(float *)", "bias(float *)")] == ["slower", "same"]
    assert named(result, "scale(float *)").ratio.value == pytest.approx(2, rel=0.01)


def test_runs_in_turn_need_no_guess_at_the_hosts_noise_and_runs_apart_keep_it(builds):
    def waiting(gap_us):
        return [[("k()", gap_us + at, 10.0)] * 50 for at in (0, 1, -1, 2, 0, -2)]

    verdicts = [named(builds(waiting(300), waiting(330), turn), "whole span").outcome for turn in (True, False)]
    assert verdicts == ["slower", "inconclusive"]
    assert named(builds(waiting(300), waiting(330), allowance=0.2), "whole span").outcome == "inconclusive"


def test_a_drift_that_both_builds_share_cancels_between_runs_in_turn(builds):
    base, new = ([[("k()", 1, factor * (100 + 8 * at))] * 20 for at in range(6)] for factor in (1, 1.08))
    assert named(builds(base, new), "k()").ratio == pytest.approx((1.08, 1.08, 1.08), abs=0.001)


def test_one_disturbed_run_does_not_hide_a_regression_in_turn(builds):
    base = [loop(host=40), *loops(5, seed=1)]
    assert named(builds(base, loops(seed=6, sync=True)), "whole span").outcome == "slower"


def test_noisy_equal_programs_rarely_fail_although_their_runs_differ_by_more_than_the_threshold(builds):
    rng = random.Random(0)

    def noisy():
        return [[("k()", rng.gauss(100, 12), 10.0)] * 8 for _ in range(6)]

    results = [builds(noisy(), noisy()) for _ in range(20)]
    assert sum(result.failed for result in results) <= 1
    assert any("raise --runs" in note.advice for result in results for note in result.notes)


def test_a_kernel_is_judged_on_each_of_its_grids(builds):
    base, new = ([[("k()", 1, small_us, 8), ("k()", 1, 900, 72)] * 4] * 6 for small_us in (10, 20))
    rows = {row.shape: row.outcome for row in builds(base, new).rows if row.shape}
    assert rows == {"<<<8, 256>>>": "slower", "<<<72, 256>>>": "same"}


def test_the_span_is_judged_when_all_kernels_were_fused_into_a_new_one(builds):
    result = builds(loops(), [[("fused()", 1.7, 70.0)] * 50] * 6)
    assert [outcomes(result)[name] for name in ("whole span", "fused()", "bias(float *)")] == [
        "faster",
        "added",
        "removed",
    ]


def test_a_series_can_be_compared_with_a_single_trace(tmp_path):
    (tmp_path / "one.csv").write_text(timeline_text(loop(sync=True)))
    result = compare(repeated(tmp_path / "base", loops()), tmp_path / "one.csv")
    assert named(result, "whole span").outcome == "slower"
    assert "6 runs of the base and 1 of the new side" in result.notes[0].evidence


@pytest.mark.parametrize("finished", [0, 2])
def test_a_build_that_crashed_is_a_new_failure_which_bisect_skips(builds, finished):
    result = builds(loops(), loops(finished + 1), planned=6, notes={finished + 1: [CRASH]})
    assert (named(result, "the profiled program").outcome, is_bad(result)) == ("new-failure", False)
    assert "new-failure" in why_untestable(result)


def test_a_base_without_a_finished_run_is_refused(tmp_path):
    base = repeated(tmp_path / "base", loops(1), notes={1: [CRASH]})
    with pytest.raises(UsageError, match=r"no finished run to compare\. In run 1: .*SIGSEGV"):
        compare(base, repeated(tmp_path / "new", loops()))


def test_ctrl_c_is_not_a_failure_of_the_build(builds):
    stopped = {7: [Note(INTERRUPTED_CODE, "The program was interrupted.", level="error")]}
    result = builds(loops(7), [*loops(seed=7), loop(iterations=3)], planned=24, notes=stopped)
    assert set(outcomes(result).values()) == {"same"}
    assert any(note.evidence.startswith("The new side: The times are from 6 of the 24") for note in result.notes)


def test_bisect_does_not_blame_a_commit_that_shared_the_gpu(builds):
    result = builds(loops(), loops(stride=True), notes={2: [Note("shared-gpu", "1 other process had GPU 0 open.")]})
    assert (result.failed, is_bad(result)) == (True, False)


def test_ranges_are_not_judged_against_a_whole_program(builds):
    span = named(builds(loops(), loops(iterations=20), in_turn=False, from_start=False), "whole span")
    assert (span.outcome, span.notes[0].code) == ("inconclusive", "recorded-differently")
