"""The traced replay: each kernel's figures, and how it and the events check each other."""

import dataclasses
import itertools

import pytest

import dualmode as dm
from dualmode.gpu.protocol import Activity, Operation, TraceUnavailableError
from dualmode.gpu.tracing.blocks import by_block
from dualmode.timing.launches import TracedBlock
from tests.scripted.gpu import ScriptedGpu, capturing, launch
from tests.timing.cases import codes, note


@pytest.fixture
def row(measure):
    def run(function, gpu=None, **settings):
        (only,) = measure(lambda: dm.Case(function), gpu, **{"cache": "warm", **settings})
        return only

    return run


def kernels(row):
    return [(kernel.name, kernel.launches, round(kernel.time_us, 2)) for kernel in row.traced]


@pytest.mark.parametrize("timer", ["graph", "gated", "sync"])
def test_each_kernel_is_seen_under_every_timer(row, timer):
    found = row(lambda: (launch(30, name="a", grid=7), launch(10, name="b"), launch(30, name="a", grid=7)), timer=timer)
    assert kernels(found) == [("a", 2, 60), ("b", 1, 10)]
    assert (found.traced[0].grid, found.traced[0].registers, found.operations) == ((7, 1, 1), 32, 3)
    assert found.eager_time_us == pytest.approx(70)


def test_the_gaps_of_gated_launches_are_measured(row):
    found = row(lambda: (launch(4), launch(4)), timer="gated")
    assert "gaps of 2.00 µs between kernels, which is 20% of this time" in note(found, "launch-gaps").evidence


def test_launches_that_overlap_each_other_also_give_the_time_of_one_alone(row):
    found = row(lambda: launch(32, early_us=16))
    assert (found.samples.time_us[0], found.alone_time_us) == (pytest.approx(16, rel=0.03), pytest.approx(32))
    assert codes(found) == ["launches-overlap"]
    assert row(lambda: launch(32)).alone_time_us is None


def test_overlap_within_a_launch_is_only_a_remark(row):
    found = row(lambda: (launch(10), launch(50, early_us=40), launch(50, early_us=40)))
    assert (note(found, "kernels-overlap").level, codes(found), found.alone_time_us) == (
        "info",
        ["kernels-overlap"],
        None,
    )


@pytest.mark.parametrize("factor", [0.5, 2])
def test_events_that_disagree_with_the_trace(row, factor):
    class Tampered(ScriptedGpu):
        def time(self, blocks):
            return [dataclasses.replace(t, elapsed_us=factor * t.elapsed_us) for t in super().time(blocks)]

    found = row(lambda: launch(100), Tampered())
    assert (codes(found)[0], kernels(found)) == ("timer-mismatch", [("kernel", 1, 100)])


@pytest.mark.parametrize(("grid", "expected"), [(100_000, []), (100, ["timer-mismatch"])])
def test_a_trace_that_slows_many_brief_warps_puts_no_doubt_on_the_events(row, grid, expected):
    gpu = ScriptedGpu()
    assert codes(row(lambda: launch(100 if gpu.activities is None else 140, grid=grid), gpu, timer="gated")) == expected


def test_other_kernels_under_capture_are_not_timed_unless_a_graph_is_asked_for(row):
    def run():
        launch(100, name="attention")
        if capturing():
            launch(70, name="mask")

    found = row(run)
    assert (found.timer, kernels(found)) == ("gated", [("attention", 1, 100)])
    assert "2 kernels, against 1 in a plain call, with more launches of mask" in note(found, "timer-fallback").evidence
    assert "capture-differs" in codes(row(run, timer="graph"))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda n: launch(100, grid=n), "did not all launch the same"),
        (lambda n: launch(100 if n % 2 else 20), "took from 20.0 µs to 100 µs"),
        (lambda n: launch(100, name="search" if n < 22 else "cached"), "an early call launched search"),
    ],
)
def test_work_that_changes_from_call_to_call(row, call, cause):
    calls = itertools.count()
    found = row(lambda: call(next(calls)), timer="gated")
    assert cause in note(found, "work-changes").evidence.lower()


def test_without_cupti_timing_goes_on_and_says_what_was_not_checked(measure):
    class Taken(ScriptedGpu):
        def trace(self, blocks):
            raise TraceUnavailableError("another tool is using CUPTI", "Time it outside the profiler.")

    (found,) = measure(gpu=Taken())
    assert (found.check.verdict, found.traced, found.samples.time_us[0]) == ("passed", (), pytest.approx(100, rel=0.01))
    assert "that the cache is cold" in note(found, "trace-unavailable").evidence


def test_a_launchs_time_is_the_mean_of_the_middle_half():
    times = [10, 11, 90, 12, 1, 13, 10, 12]
    block = TracedBlock([Activity(100 * i, 100 * i + us, Operation("k")) for i, us in enumerate(times)], len(times))
    assert block.kernel_us == (10 + 11 + 12 + 12) / 4


def test_records_are_sorted_into_blocks_and_scaled_by_the_stamps():
    stamp, work = Operation("dualmode_stamp"), Operation("work")
    records = [Activity(at, at + 1, stamp) for at in (1000, 2000, 3000, 5000)]
    records += [Activity(3500, 3900, work, True), Activity(3100, 3200, work), Activity(1200, 1400, work)]
    records += [Activity(2500, 2600, work)]
    eager, replayed = by_block(records, [False, True], stamped_us=2.0)
    assert [(a.start, a.end) for a in (*eager, *replayed)] == [(0.1, 0.2), (1.25, 1.45)]
    with pytest.raises(TraceUnavailableError, match="incomplete"):
        by_block(records[1:], [False, True], 2.0)
