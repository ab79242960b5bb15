from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace

from dualmode.errors import UsageError
from dualmode.runs.records import Axis, Note, Telemetry, WorkloadInfo
from dualmode.runs.settings import BenchSettings
from tests.comparison.runs import MACHINE, case, compare, on, run, timed, untimed


def one(base, new, **options):
    (row,) = compare(run(base), run(new), **options).rows
    return row


def outcomes(base, new, **options):
    return [(row.variant, row.outcome) for row in compare(base, new, **options).rows]


@pytest.mark.parametrize(
    ("new_us", "outcome"),
    [(100, "same"), (102, "same"), (104.5, "inconclusive"), (105.5, "slower"), (300, "slower"), (94, "faster")],
)
def test_a_change_above_the_threshold_is_a_regression(new_us, outcome):
    result = compare(run(case(100.0)), run(case(float(new_us))))
    (row,) = result.rows
    assert (row.outcome, result.failed) == (outcome, outcome == "slower")
    assert (row.base_us, row.new_us, row.ratio.value) == (100, new_us, pytest.approx(new_us / 100))
    assert [note.code for note in result.notes] == ["inconclusive"] * (outcome == "inconclusive")


def test_six_percent_in_one_of_a_thousand_cases_fails():
    base = run(*(case(100.0, n=n) for n in range(1000)))
    new = run(*(case(106.0 if n == 7 else 100.0, n=n) for n in range(1000)))
    assert compare(base, new).counts == {"slower": 1, "same": 999}


def test_noise_between_processes_rarely_fails_the_gate_however_many_cases_there_are():
    rng = np.random.default_rng(0)

    def noisy():  # two such processes differ by 2% or less, 95% of the time
        return run(*(case(100 * np.exp(rng.normal(0, 0.0072)), n=n) for n in range(100)))

    runs = [noisy() for _ in range(31)]
    assert sum(compare(a, b, threshold=0.01).failed for a, b in pairwise(runs)) <= 2


def test_the_bar_rises_with_the_number_of_cases():
    def limit(count):
        cases = run(*(case(1000.0, n=n) for n in range(count)))
        return compare(cases, cases, threshold=0.01).rows[0].limit

    assert (limit(1), limit(20)) == pytest.approx((0.02, 0.031), abs=1e-4)


def test_microsecond_kernels_power_limits_and_other_cards_are_allowed_more():
    capped = Telemetry(throttle_reasons=("sw_power_cap",))
    rows = (
        one(case(1.4), case(1.4)),
        one(case(timed(1e3, telemetry=capped)), case(1e3)),
        one(case(1e3), case(1e3, machine=on(uuid="GPU-2"))),
    )
    assert [row.ratio.half_width for row in rows] == pytest.approx([0.0742, 0.0361, 0.0283], abs=1e-4)
    assert one(case(1.4), case(1.49)).outcome == "inconclusive"
    assert one(case(1.4), case(1.49), allowance=0.01).outcome == "slower"
    assert one(case(1.4), case(1.6)).outcome == "slower"


def test_a_regression_with_too_few_samples_for_an_interval_still_fails():
    assert one(case(timed(100.0, count=1)), case(timed(110.0, count=2))).outcome == "slower"


@pytest.mark.parametrize(
    ("time_us", "clock", "outcome", "cycles"),
    [
        (125.0, 1584, "slower-clock", 1.0),
        (150.0, 1584, "slower", 1.2),
        (80.0, 2475, "faster-clock", 1.0),
        (100.0, 2475, "inconclusive", 1.25),
        (100.0, 1584, "same", 0.8),
    ],
)
def test_cycles_tell_a_slower_clock_from_slower_code(time_us, clock, outcome, cycles):
    result = compare(run(case(100.0)), run(case(timed(time_us, clock=clock))))
    assert (result.rows[0].outcome, result.rows[0].cycles_ratio) == (outcome, pytest.approx(cycles))
    assert result.failed == (outcome == "slower")
    assert [str(d) for d in result.differences] == [f"SM clock (median) 1,980 MHz → {clock:,} MHz"]


def test_the_sm_clock_does_not_excuse_a_kernel_that_dram_binds():
    assert one(case(100.0, moved=4e8), case(timed(125.0, clock=1584), moved=4e8)).outcome == "slower"


def test_another_gpu_model_is_named_and_its_cycles_are_not_compared():
    result = compare(run(case(100.0)), run(case(timed(125.0, clock=1584), machine=on(name="NVIDIA H100"))))
    assert (result.rows[0].outcome, result.rows[0].cycles_ratio) == ("slower", None)
    assert [note.code for note in result.notes] == ["other-gpu"]


def test_what_differed_between_the_runs_is_listed():
    upgraded = replace(on(power_limit_w=500), versions={"driver": "590.2", "cublas": "13.1.0", "torch": "2.11"})
    base = run(case(10.0, machine=on(power_limit_w=700)), git_commit="a" * 40)
    new = run(case(10.0, machine=upgraded), git_commit="a" * 40 + "-dirty", bench=BenchSettings(fill="zeros"))
    assert [str(difference) for difference in compare(base, new).differences] == [
        "power limit 700 W → 500 W",
        "driver 580.1 → 590.2",
        "cuBLAS 13.0.0 → 13.1.0",
        "setting fill uniform → zeros",
        "git commit aaaaaaaaaaaa → aaaaaaaaaaaa-dirty",
    ]
    assert compare(base, base).differences == ()


@pytest.mark.parametrize("change", [{"timer": "sync"}, {"regime": "sustained"}, {"cache": "warm"}])
def test_another_method_is_refused_unless_forced(change):
    base, new = run(case(100.0)), run(case(timed(120.0, **change)))
    ((what, value),) = change.items()
    with pytest.raises(UsageError, match=rf"{what} \w+ → {value} in 1 row.* --{what}, or pass --force"):
        compare(base, new)
    forced = compare(base, new, force=True)
    assert (forced.counts, forced.notes[0].code) == ({"slower": 1}, "forced")


def test_each_regime_is_compared_with_itself():
    both = run(case(100.0, timed(120.0, regime="sustained")))
    rows = compare(both, run(case(timed(120.0, regime="sustained")))).rows
    assert [(row.regime, row.outcome) for row in rows] == [("sustained", "same"), ("burst", "removed")]


@pytest.mark.parametrize(
    ("base", "new", "outcome", "failed"),
    [
        ([timed(1.0)], [untimed("wrong")], "new-failure", True),
        ([timed(1.0)], [untimed("failed", "")], "new-failure", True),
        ([untimed("skipped")], [untimed("failed")], "new-failure", True),
        (None, [untimed("failed", "")], "new-failure", True),
        ([timed(1.0)], [], "not-run", True),
        ([untimed("failed", "")], [untimed("wrong")], "still-failing", False),
        ([untimed("failed", "")], [untimed("failed", "")], "still-failing", False),
        ([untimed("failed", "")], [timed(1.0)], "fixed", False),
        ([timed(1.0)], [untimed("skipped", "")], "skipped", False),
        (None, [timed(1.0)], "added", False),
        ([], [timed(1.0)], "added", False),
        ([timed(1.0)], None, "removed", False),
    ],
)
def test_a_case_without_two_times_is_listed(base, new, outcome, failed):
    runs = (run(case(50.0, n=0), *([] if side is None else [case(*side, n=1)])) for side in (base, new))
    result = compare(*runs)
    assert ([row.outcome for row in result.rows], result.failed) == (["same", outcome], failed)


def test_a_run_in_which_everything_fails_is_a_failure_of_each_variant_with_its_reason():
    base, new = run(case(timed(9.0, "a"), timed(9.0, "b"))), run(case(untimed("failed", "")))
    assert outcomes(base, new) == [("a", "new-failure"), ("b", "new-failure")]
    assert compare(base, new).rows[0].notes[0].evidence == "The reason."


def test_cases_match_by_value_in_any_order_and_spelling():
    base = run(case(10.0, m=1, dtype="fp16"), case(timed(20.0, "a"), timed(40.0, "b"), m=2, dtype="fp16"))
    new = run(case(timed(40.0, "b"), timed(20.0, "a"), dtype="float16", m=2.0), case(10.0, dtype="half", m=1))
    assert compare(base, new).counts == {"same": 3}


def test_a_repeated_case_is_compared_once_for_each_time_it_is_listed():
    base = run(case(10.0, n=1), case(10.0, n=1, occurrence=1))
    new = run(case(10.0, n=1), case(20.0, n=1, occurrence=1))
    assert compare(base, new).counts == {"slower": 1, "same": 1}


def test_an_added_axis_is_matched_at_its_default_and_explained():
    info = WorkloadInfo(name="scale", target="scale", axes=(Axis(name="stages", kind="int", values=(3,)),))
    new = run(case(50.0, n=1, stages=2), case(10.0, n=1, stages=3), workloads=(info,))
    result = compare(run(case(10.0, n=1)), new)
    assert [(row.params["stages"], row.outcome) for row in result.rows] == [(2, "added"), (3, "same")]
    assert "stages=3" in result.notes[0].advice
    assert compare(new, run(case(10.0, n=1))).counts == {"removed": 1, "same": 1}


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ([case(1.0, n=1, workload="gemm")], "has the workloads scale, and the new run gemm"),
        ([case(1.0, n=2), case(1.0, n=3)], "n is 1 in the base run and 2, 3 in the new"),
        ([case(1.0, n=1, tile=1), case(1.0, n=1, tile=2)], "Only the new run's scale has the axis tile.*-p tile="),
        ([case(timed(1.0, "fast"), n=1)], r"base run has default \(ok\), and the new run has fast \(ok\)"),
        ([case(untimed("skipped"), n=1)], r"new run has default \(skipped\)"),
    ],
)
def test_nothing_in_common_is_an_error_that_says_why(new, reason):
    with pytest.raises(UsageError, match=reason):
        compare(run(case(1.0, n=1)), run(*new))


def test_a_warning_that_only_one_side_drew_is_shown_beside_the_change():
    usual, shared_gpu = Note("noisy", "Wide."), Note("other-process", "Another process used the GPU.")
    row = one(case(timed(10.0, notes=(usual,))), case(timed(20.0, notes=(usual, shared_gpu)), machine=MACHINE))
    assert [str(note) for note in row.notes] == ["other-process: In the new run: Another process used the GPU."]


@pytest.mark.parametrize("options", [{"threshold": 0}, {"threshold": float("nan")}, {"allowance": -0.1}])
def test_a_senseless_limit_is_refused(options):
    with pytest.raises(UsageError, match="must be"):
        one(case(1.0), case(1.0), **options)
