"""Any callable gets a timer that can time it."""

import ctypes

import numpy as np
import pytest

import dualmode as dm
from dualmode.suite.axpy import axpy

pytestmark = pytest.mark.gpu


def row(*args, **options):
    (only,) = dm.bench(*args, **{"max_time": 0.2, **options}).to_frame().to_dict("records")
    return only


@pytest.mark.parametrize("timer", ["graph", "gated", "sync"])
def test_each_timer_measures_a_known_duration(spin, timer):
    result = row(lambda: spin(100), timer=timer)
    assert result["timer"] == timer
    assert 100 < result["time_us"] < 105
    assert result["iterations"] >= 200
    assert 200 < result["sm_clock_mhz"] < 4000


def test_rotation_makes_a_cached_kernel_slower():
    cold, warm = (dm.bench(axpy(n=1 << 20), cache=cache).to_frame()["time_us"].min() for cache in ("cold", "warm"))
    assert cold > 1.3 * warm


def test_cupys_matmul_falls_back_to_gated_launches(cp):
    a, b = dm.fill((512, 512)), dm.fill((512, 512))
    result = row(lambda a, b: a @ b, a, b, reference=cp.matmul)
    assert (result["timer"], result["cache"], result["check"]) == ("gated", "cold", "passed")
    assert "timer-fallback" in result["notes"]


@pytest.mark.timeout(60)
def test_a_host_read_falls_back_to_synchronised_timing_without_hanging(cp):
    x = dm.fill(1 << 16)
    result = row(lambda x: float(x.max()), x, reference=lambda x: x.max())
    assert (result["timer"], result["check"]) == ("sync", "passed")
    assert "launch-gaps" in result["notes"]


def test_a_timer_that_cannot_time_it_says_why(cp):
    with pytest.raises(dm.MeasurementError, match="cannot be captured"):
        dm.bench(lambda: cp.cuda.runtime.deviceSynchronize(), timer="graph")


def test_work_on_the_default_stream_is_timed(cp, spin):
    def on_default_stream():
        with cp.cuda.Stream.null:
            spin(100)

    assert 100 < row(on_default_stream)["time_us"] < 110


@pytest.mark.parametrize("timer", ["graph", "gated"])
def test_a_side_stream_that_is_joined_again_is_timed(cp, spin, timer):
    side = cp.cuda.Stream(non_blocking=True)

    def forked():
        main = cp.cuda.get_current_stream()
        side.wait_event(main.record())
        with side:
            spin(100)
        spin(20)
        main.wait_event(side.record())

    assert 100 < row(forked, timer=timer)["time_us"] < 115


def test_a_callable_that_frees_device_memory_does_not_hang(cp, spin):
    def allocates():
        pointer = cp.cuda.runtime.malloc(1 << 20)
        cp.cuda.runtime.memsetAsync(pointer, 0, 1 << 20, cp.cuda.get_current_stream().ptr)
        cp.cuda.runtime.free(pointer)

    assert row(allocates)["timer"] == "sync"


def test_an_in_place_callable_on_a_strided_view_leaves_the_callers_array_alone(cp):
    matrix = dm.fill((256, 512))
    before, seen = matrix.get(), set()

    def double(x):
        seen.add(x.strides)
        x *= 2

    for cache in ("cold", "warm"):
        assert row(double, matrix[:, ::2], reference=lambda x: 2 * x, cache=cache)["check"] == "passed"
    assert seen == {(2048, 8)}
    assert np.array_equal(matrix.get(), before)


def test_a_short_kernel_is_launch_bound_and_near_the_floor(cp):
    empty = cp.RawKernel('extern "C" __global__ void empty(float*) {}', "empty")
    result = row(lambda x: empty((1,), (1,), (x,)), dm.fill(1 << 10))
    assert result["host_launch_us"] > result["time_us"]
    assert all(code in result["notes"] for code in ("launch-bound", "timer-floor"))
    assert result["cache"] == "cold"


def test_pytorch_allocates_under_the_graph(torch):
    scores = dm.fill((512, 1024), torch.bfloat16)
    result = row(torch.softmax, scores, -1, reference=torch.softmax)
    assert (result["timer"], result["cache"], result["check"]) == ("graph", "cold", "passed")


def test_pytorchs_random_numbers_work_before_and_after_a_broken_capture(torch):
    x = dm.fill(1 << 20, torch.float32)
    assert row(torch.nn.functional.dropout, x)["timer"] == "graph"
    assert row(lambda x: torch.nn.functional.dropout(x).sum().item(), x)["timer"] == "sync"
    assert torch.rand(8, device="cuda").std() > 0
    assert row(torch.nn.functional.dropout, x)["timer"] == "graph"


def test_a_training_step_and_a_backward_pass_alone(torch):
    layer = torch.nn.Linear(1024, 1024, device="cuda")
    x = dm.fill((1024, 1024), torch.float32)
    step = row(lambda x: layer(x).square().sum().backward(), x)
    loss = layer(x).square().sum()
    backward = row(lambda loss: loss.backward(retain_graph=True), loss)
    assert (step["timer"], backward["cache"]) == ("graph", "cold")
    assert 0.25 * step["time_us"] < backward["time_us"] < 2 * step["time_us"]
    assert layer.weight.grad is None


def test_a_step_with_dropout_beside_a_live_graph_on_the_default_stream(torch):
    layer = torch.nn.Linear(256, 256, device="cuda")
    x = dm.fill((256, 256), torch.float32)
    earlier = layer(x).sum()
    assert row(lambda x: torch.nn.functional.dropout(layer(x)).sum().backward(), x)["timer"] == "gated"
    earlier.backward()
    assert torch.rand(8, device="cuda").std() > 0


def test_an_array_that_a_closure_returns_is_not_poisoned(torch):
    state = torch.zeros(1024, device="cuda")
    row(lambda: state.mul_(1))
    assert not state.any()


def test_variants_get_a_paired_speedup(spin):
    frame = dm.bench({"slow": lambda: spin(100), "fast": lambda: spin(50)}).to_frame()
    assert frame["verdict"].iloc[1] == "faster"
    assert 1.9 < frame["speedup"].iloc[1] < 2.0


def test_a_short_kernels_time_does_not_depend_on_earlier_work_on_the_default_stream(cp):
    times = []
    for n in (1 << 14, 1 << 20, 1 << 26, 1 << 20, 1 << 26, 1 << 20):
        case = axpy(n=n)
        case.run["float4"](*case.inputs, *case.outputs)
        frame = dm.bench(axpy(n=1 << 16)).to_frame()
        times.append(frame["time_us"].min())
        assert "shared-gpu" not in frame["notes"].to_string()
    assert max(times) < 1.05 * min(times), times


def test_an_unchecked_launch_on_the_default_stream_leaves_no_error_for_pytorch(torch):
    x = dm.fill(1 << 24, torch.float32)
    runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.partition('.')[0]}")

    def clear(x):
        runtime.cudaMemsetAsync(ctypes.c_void_p(x.data_ptr()), 0, ctypes.c_size_t(x.nbytes), None)

    result = row(clear, x, reference=torch.zeros_like)
    assert (result["timer"], result["check"]) == ("gated", "passed")
