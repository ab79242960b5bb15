import statistics

import numpy as np
import pytest

import dualmode as dm
from dualmode.timing.pacing import wake
from tests.scripted.gpu import ScriptedGpu, launch
from tests.timing.cases import codes, doubler, doubling_case


def median(row):
    return statistics.median(row.samples.time_us)


def power_limited(gpu):
    """Full clock until the last 100 ms were over 70% busy."""
    return 1400.0 if gpu.busy_s(0.1) > 0.07 else 1980.0


def test_the_default_is_200_launches_of_a_graph_on_cold_buffers(measure):
    (row,) = measure()
    assert (row.status, row.timer, row.cache, row.check.verdict, row.notes) == ("ok", "graph", "cold", "passed", ())
    assert row.samples.launches >= 200
    assert row.samples.launches_each % row.copies == 0
    assert median(row) == pytest.approx(100, rel=0.002)
    assert (row.operations, row.kernels) == (1, ("kernel",))


def test_warmup_and_iterations_are_lower_bounds_in_whole_blocks(measure):
    (row,) = measure(warmup=100, iterations=1000)
    assert 100 <= row.warmup_launches < 100 + row.samples.launches_each
    assert 1000 <= row.samples.launches < 1000 + row.samples.launches_each
    assert measure(warmup=0)[0].warmup_launches == 0


def test_noise_is_sampled_until_the_interval_is_tight(measure):
    (quiet,), (noisy,) = measure(), measure(gpu=ScriptedGpu(noise=0.01))
    assert len(noisy.samples.time_us) > 2 * len(quiet.samples.time_us)
    assert "imprecise" not in codes(noisy)


def test_hopeless_noise_stops_at_the_time_limit_and_says_so(measure):
    (row,) = measure(gpu=ScriptedGpu(noise=0.2), max_time_s=0.2)
    assert row.samples.at_s[-1] < 0.25
    assert "imprecise" in codes(row)


def test_a_slow_case_gets_fewer_launches_but_still_an_interval(measure):
    (row,) = measure(lambda: doubling_case(doubler(200_000)))
    assert len(row.samples.time_us) == 6
    assert "time-limit" in codes(row)


def test_burst_rests_to_stay_under_the_power_limit_and_sustained_does_not(measure):
    gpu = ScriptedGpu(clock=power_limited)
    burst, sustained = measure(lambda: doubling_case(doubler(1400), n=1 << 15), gpu, regime="both")
    assert (burst.regime, statistics.quantiles(burst.samples.clock_mhz, n=10)[0]) == ("burst", 1980)
    assert (sustained.regime, set(sustained.samples.clock_mhz)) == ("sustained", {1400})
    assert sustained.samples.launches > 1000
    assert sustained.joules_per_launch == pytest.approx(300 * 1980e-6, rel=0.01)
    assert sustained.settling.clock_mhz[0] > 0 > sustained.settling.at_s[-1]
    assert burst.joules_per_launch is None


def test_sustained_waits_for_a_slow_slide_to_end(measure):
    gpu = ScriptedGpu(clock=lambda gpu: max(1500.0, 1980 - 80 * gpu.time_s))
    (row,) = measure(lambda: doubling_case(doubler(5000), n=1 << 15), gpu, regime="sustained")
    assert set(row.samples.clock_mhz) == {1500}


def test_a_clock_that_never_settles_is_reported(measure):
    gpu = ScriptedGpu(clock=lambda gpu: 1980 - 30 * gpu.time_s)
    (row,) = measure(lambda: doubling_case(doubler(5000), n=1 << 15), gpu, regime="sustained")
    assert "not-settled" in codes(row)


def test_burst_waits_for_the_clock_to_come_up(measure):
    (row,) = measure(gpu=ScriptedGpu(clock=lambda gpu: min(1980.0, 345 + 5000 * gpu.time_s)))
    assert min(row.samples.clock_mhz) > 1930


def test_a_locked_clock_is_waited_for_only_once():
    gpu = ScriptedGpu(clock=lambda gpu: 1200.0)
    wake(gpu)
    first_s = gpu.time_s
    wake(gpu)
    assert gpu.time_s - first_s < 0.001 < first_s < 0.2


def test_variants_alternate_in_random_order_in_burst_and_run_apart_when_sustained(measure):
    gpu = ScriptedGpu()
    rows = measure(lambda: doubling_case({"a": doubler(1000), "b": doubler(500)}, n=1 << 15), gpu, regime="both")
    assert [(r.variant, r.regime, r.interleaved) for r in rows] == [
        ("a", "burst", True),
        ("b", "burst", True),
        ("a", "sustained", False),
        ("b", "sustained", False),
    ]
    a, b = (row.samples.at_s for row in rows[:2])
    assert {first < second for first, second in zip(a, b, strict=True)} == {True, False}
    assert all(max(a[i], b[i]) < min(a[i + 1], b[i + 1]) for i in range(len(a) - 1))
    assert rows[2].samples.launches > 1000


def test_a_short_kernels_time_does_not_depend_on_what_ran_before(measure):
    gpu = ScriptedGpu()
    gpu.stale_us = 0.35
    assert median(measure(lambda: doubling_case(doubler(3)), gpu)[0]) == pytest.approx(3, rel=0.002)


def test_sustained_gives_the_throughput_of_a_clock_that_swings(measure):
    gpu = ScriptedGpu(clock=lambda gpu: 1980.0 if len(gpu.timed) % 5 < 3 else 990.0)
    (row,) = measure(lambda: doubling_case(doubler(1000), n=1 << 15), gpu, regime="sustained")
    assert median(row) == pytest.approx(1400, rel=0.02)


def test_an_in_place_kernel_is_timed_on_its_given_data_or_the_row_says_not(measure):
    def build():
        x = dm.fill(4096)
        is_sorted = []

        def sort(x):
            launch(lambda gpu: 20 if is_sorted.pop() else 100, lambda: (is_sorted.append(x[0] == x.min()), x.sort()))

        return dm.Case(sort, (x,), updates=(x,), reference=np.sort)

    (cold,), (warm,) = measure(build), measure(build, cache="warm")
    assert (median(cold), cold.check.verdict) == (pytest.approx(100, rel=0.002), "passed")
    assert "in-place" not in codes(cold)
    assert "in-place" in codes(warm)


def test_gated_variants_do_not_start_on_the_copies_that_another_has_just_read(measure):
    visits = []

    def run(x, out):
        visits.append(x.ctypes.data)
        doubler(25)(x, out)

    (row, _) = measure(lambda: doubling_case({"a": run, "b": run}, n=1024), timer="gated")
    timed = visits[2 * row.copies + 200 : 2 * row.copies + 600]
    assert row.samples.launches_each % row.copies
    assert all(len(set(timed[i : i + row.copies])) == row.copies for i in range(len(timed) - row.copies))
