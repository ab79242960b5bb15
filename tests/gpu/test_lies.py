"""Callables whose time would be a lie. Each must be caught, and named."""

import importlib

import numpy as np
import pytest

import dualmode as dm
from dualmode.gpu.opening import open_gpu
from dualmode.runs.records import CaseSpec
from dualmode.runs.settings import BenchSettings
from dualmode.timing.measure import measure_case

pytestmark = pytest.mark.gpu

N = 1 << 20


def measured(run, *, reference=lambda x: 2 * x, scale=1.0, **settings):
    import cupy as cp

    def build():
        x = dm.fill(N)
        x *= np.float32(scale)
        return dm.Case(run, (x,), (cp.zeros_like(x),), reference=reference)

    spec = CaseSpec(id="lie", workload="lie", params={})
    return measure_case(open_gpu(), build, spec, BenchSettings(iterations=10, **settings)).measurements


def caught(run, **options):
    (row,) = measured(run, **options)
    assert (row.status, row.samples) == ("wrong", None), row.notes
    return row.notes[0].code


def double(x, out):
    import cupy as cp

    cp.add(x, x, out=out)


@pytest.mark.parametrize("timer", ["graph", "gated", "sync"])
def test_an_honest_kernel_passes(timer):
    (row,) = measured(double, timer=timer)
    assert (row.status, row.check.verdict) == ("ok", "passed"), row.notes


def test_without_a_reference_it_is_unchecked():
    assert measured(double, reference=None)[0].check.verdict == "unchecked"


@pytest.mark.parametrize("reference", [lambda x: 2 * x, None], ids=["reference", "none"])
def test_an_output_left_unwritten(reference):
    assert caught(lambda x, out: x + x, reference=reference) == "output-unwritten"


@pytest.mark.parametrize("reference", [lambda x: 2 * x, None], ids=["reference", "none"])
def test_an_output_missing_its_last_element(reference):
    assert caught(lambda x, out: double(x[:-1], out[:-1]), reference=reference) == "output-unwritten"


def test_all_zeros_where_the_true_values_are_tiny():
    assert caught(lambda x, out: out.fill(0), scale=1e-20) == "all-zeros"


def test_one_nan():
    def run(x, out):
        double(x, out)
        out[12345:12346].fill(np.nan)

    assert caught(run) == "nan"


@pytest.mark.parametrize("timer", ["graph", "gated"])
def test_a_cached_earlier_answer(timer):
    memo = []

    def run(x, out):
        if not memo:
            memo.append(x + x)
        out[...] = memo[0]

    assert caught(run, timer=timer) == "cached-answer"


def test_an_input_overwritten_without_being_declared():
    def run(x, out):
        double(x, out)
        x[:1].fill(0)

    assert caught(run) == "input-overwritten"


@pytest.mark.parametrize("timer", ["graph", "gated"])
@pytest.mark.parametrize("seen", [0, N // 16], ids=["all", "part"])
def test_work_on_a_stream_that_the_timer_does_not_see(cp, timer, seen):
    side = cp.cuda.Stream(non_blocking=True)

    def run(x, out):
        double(x[:seen], out[:seen])
        with side:
            for _ in range(3):
                double(x[seen:], out[seen:])

    assert caught(run, timer=timer, reference=None) == "unseen-stream"


def test_unseen_work_is_caught_with_no_output_to_look_at(torch):
    side, x = torch.cuda.Stream(), dm.fill(N, torch.float32)

    def run():
        x.neg()
        with torch.cuda.stream(side):
            x.neg()

    with pytest.raises(dm.MeasurementError, match="unseen-stream"):
        dm.bench(run)


@pytest.mark.parametrize("timer", ["graph", "gated", "sync"])
def test_no_gpu_work_at_all(timer):
    with pytest.raises(dm.MeasurementError, match="no-gpu-work"):
        dm.bench(lambda: None, timer=timer)


def test_a_kernel_that_is_right_only_on_zeros():
    assert caught(lambda x, out: out.fill(0), fill="zeros") == "all-zeros"
    assert measured(double, fill="zeros")[0].check.verdict == "passed"


def test_a_variant_does_not_pass_on_anothers_output():
    honest, idle = measured({"honest": double, "idle": lambda x, out: x + x})
    assert (honest.status, idle.status) == ("ok", "wrong")


@pytest.mark.parametrize("target", ["dualmode.gpu.timers.events._between_us", "cupy.cuda.get_elapsed_time"])
def test_a_callable_that_patches_the_timer(monkeypatch, target):
    owner, _, name = target.rpartition(".")
    real = getattr(importlib.import_module(owner), name)

    def run(x, out):
        monkeypatch.setattr(target, lambda start, end: real(start, end) / 2)
        double(x, out)

    assert caught(run) == "timer-patched"
