import msgspec
import pytest

import dualmode as dm
from dualmode.runs.callers import Caller
from dualmode.runs.records import Telemetry
from tests.scripted.gpu import ScriptedGpu, launch
from tests.timing import cases
from tests.timing.cases import codes, doubler, doubling_case


def note(row, code):
    return str(cases.note(row, code))


def test_a_sinking_clock_is_drift(measure):
    (row,) = measure(gpu=ScriptedGpu(clock=lambda gpu: max(1500, 1980 - 6000 * gpu.time_s)), iterations=400)
    assert "clock-drift" in codes(row)


def test_a_throttle_reason_counts_only_while_the_clock_is_down(measure):
    hot = Telemetry(throttle_reasons=("software-thermal",))
    assert codes(measure(gpu=ScriptedGpu(telemetry=hot))[0]) == []
    (row,) = measure(gpu=ScriptedGpu(telemetry=hot, clock=lambda gpu: 1500))
    assert "software-thermal, and the SM clock was 1500 MHz" in note(row, "throttled")


def test_a_locked_clock_that_slips_gets_a_lower_one_proposed(measure):
    assert codes(measure(gpu=ScriptedGpu(clock=lambda gpu: 1500), expect_clock_mhz=1500)[0]) == []
    (row,) = measure(gpu=ScriptedGpu(clock=lambda gpu: 1410), expect_clock_mhz=1500)
    assert "was 1410 MHz, not the expected 1500 MHz. Lock the clock at 1395 MHz" in note(row, "clock-not-held")
    assert "The clock is not locked" in note(measure(expect_clock_mhz=1500)[0], "clock-not-held")


def test_another_process_is_reported(measure):
    (row,) = measure(gpu=ScriptedGpu(telemetry=Telemetry(other_processes=2)))
    assert "2 other processes" in note(row, "shared-gpu")


def test_work_that_nvml_does_not_list_is_found_by_the_time_that_it_takes(measure):
    gpu = ScriptedGpu()
    gpu.taken = lambda gpu: 0.5
    (row,) = measure(gpu=gpu)
    assert "took 50% of the GPU's time" in note(row, "shared-gpu")
    assert "another container" in note(row, "shared-gpu")


def test_a_listed_process_gets_the_share_that_it_takes(measure):
    gpu = ScriptedGpu(telemetry=Telemetry(other_processes=1))
    gpu.taken = lambda gpu: 0.13
    assert "1 other process had this GPU open, and other work took 13%" in note(measure(gpu=gpu)[0], "shared-gpu")


@pytest.mark.parametrize(("listed", "taken", "shared"), [(2, 0, False), (3, 0, True), (2, 0.5, True)])
def test_the_callers_own_processes_count_only_if_they_work(measure, listed, taken, shared):
    gpu = ScriptedGpu(telemetry=Telemetry(other_processes=listed))
    gpu.taken = lambda gpu: taken
    (row,) = measure(gpu=gpu, caller=Caller(keywords=True, idle_processes=2))
    assert ("shared-gpu" in [each.code for each in row.notes]) == shared


def test_a_single_interruption_is_not_a_shared_gpu(measure):
    gpu, shares = ScriptedGpu(), iter([0.3, 0.01])
    gpu.taken = lambda gpu: next(shares)
    (row,) = measure(gpu=gpu)
    assert "shared-gpu" not in [each.code for each in row.notes]
    assert list(shares) == []


def test_a_rotation_that_memory_cuts_short_is_not_called_cold(measure):
    (row,) = measure(gpu=ScriptedGpu(free_bytes=4 * 32768))
    assert (row.cache, row.copies) == ("partial", 2)
    assert "free memory for only 2 of the 8 copies" in note(row, "rotation-short")


def test_a_callable_without_arrays_is_warm_and_asking_for_warm_needs_no_note(measure):
    (row,) = measure(lambda: dm.Case(lambda: launch(100)))
    assert (row.cache, codes(row)) == ("warm", ["cache-warm"])
    (row,) = measure(cache="warm")
    assert (row.cache, row.copies, codes(row)) == ("warm", 1, [])


def test_a_time_near_an_empty_kernels_is_at_the_floor(measure):
    assert "timer-floor" in codes(measure(lambda: doubling_case(doubler(1.3)))[0])
    assert "timer-floor" not in codes(measure(lambda: doubling_case(doubler(3)))[0])


def test_a_slow_host_is_launch_bound(measure):
    gpu = ScriptedGpu()

    def run(x, out):
        gpu.rest(50e-6)
        doubler(10)(x, out)

    (row,) = measure(lambda: doubling_case(run), gpu)
    assert (codes(row), row.notes[0].level) == (["launch-bound"], "info")


def test_slow_first_calls_and_the_wait_after_a_loop_do_not_make_a_step_launch_bound(measure):
    class SlowToWake(ScriptedGpu):
        def synchronize(self):
            self.rest(200e-6)

    gpu, delays_s = SlowToWake(), iter([100e-6] * 8)

    def run(x, out):
        gpu.rest(next(delays_s, 0))
        doubler(100)(x, out)

    (row,) = measure(lambda: doubling_case(run), gpu)
    assert row.eager_time_us > 105 > row.host_launch_us
    assert codes(row) == []


def test_a_rate_above_the_peak_is_doubted(measure):
    class Hopper(ScriptedGpu):
        @property
        def device(self):
            return msgspec.structs.replace(super().device, name="NVIDIA H100 80GB HBM3")

    peak_flops_in_100_us = 256 * 132 * 1980e6 * 100e-6
    assert codes(measure(lambda: doubling_case(flops=0.99 * peak_flops_in_100_us), Hopper())[0]) == []
    (row,) = measure(lambda: doubling_case(flops=2 * peak_flops_in_100_us), Hopper())
    assert "200% of the GPU's compute peak" in note(row, "above-peak")
