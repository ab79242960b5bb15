"""Two programs that were each run several times."""

import random

import pytest

from dualmode.comparison.bisecting import is_bad, why_untestable
from dualmode.errors import UsageError
from dualmode.runs.records import INTERRUPTED_CODE, Note
from tests.comparison.runs import compare
from tests.comparison.test_spans import named, outcomes
from tests.results.repeated import CRASH, loops, repeated, timeline_text
from tests.scripted.app import loop

# From an H200: kernels, copies and idle time in µs, for a loop of two kernels without and with a blocking copy.
PLAIN = [(22675, 16, 695), (22680, 16, 644), (22659, 16, 709), (22679, 16, 655), (22683, 16, 652), (22667, 16, 699)]
BLOCKING = [
    *((22646, 328, 4846), (22648, 329, 5024), (22651, 329, 4345)),
    *((22651, 329, 5007), (22654, 329, 5541), (22649, 329, 5329)),
]


def spread_out(runs):
    return [
        [("k()", idle / 199, kernels / 100), ("memcpy", idle / 199, copies / 100)] * 100
        for kernels, copies, idle in runs
    ]


@pytest.fixture
def builds(tmp_path_factory):
    def compared(base, new, in_turn=True, allowance=None, **options):
        folder, pair = tmp_path_factory.mktemp("builds"), "one command" if in_turn else None
        sides = repeated(folder / "base", base, pair=pair), repeated(folder / "new", new, pair=pair, **options)
        return compare(*sides, allowance=allowance)

    return compared


@pytest.mark.parametrize("in_turn", [True, False])
def test_a_blocking_copy_is_found_in_the_noise_of_real_runs(builds, in_turn):
    result = builds(spread_out(PLAIN), spread_out(BLOCKING), in_turn)
    span = named(result, "whole span")
    assert (span.outcome, outcomes(result)["k()"], outcomes(result)["idle time"]) == ("slower", "same", "slower")
    assert span.ratio.low < span.ratio.value == pytest.approx(1.2, abs=0.005)
    assert "more in idle time" in span.cause
    assert is_bad(result)


@pytest.mark.parametrize("runs", [PLAIN, BLOCKING])
def test_real_runs_of_one_build_in_another_order_are_not_slower_or_faster(builds, runs):
    assert not {"slower", "faster"} & builds(spread_out(runs), spread_out(runs[3:] + runs[:3])).counts.keys()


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
