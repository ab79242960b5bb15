import numpy as np
import pytest

import dualmode as dm
from tests.scripted import gpu as scripted
from tests.scripted.gpu import launch


@pytest.fixture(autouse=True)
def scripted_gpu(monkeypatch):
    for module in ("api.timing", "workloads.fill"):
        monkeypatch.setattr(f"dualmode.{module}.open_gpu", scripted.open_gpu)


def scale(x, factor):
    launch(50 * factor, lambda: np.multiply(x, factor, out=x))

    assert all(callable(getattr(dm, name)) for name in dm.__all__ if name != "__version__")


def test_one_line_times_a_callable_and_leaves_its_arrays_alone():
    x = np.ones(4096, "float32")
    results = dm.bench(scale, x, 0.5, reference=lambda x, factor: x * factor)
    assert results.time_us == pytest.approx(25, rel=0.002)
    results = dm.bench(scale, x, 2, reference=lambda x, factor: x * factor)
    assert results.to_frame()[["workload", "cache", "check"]].values.tolist() == [["scale", "cold", "passed"]]
    assert "µs" in repr(results)
    assert "<table" in results._repr_html_()
    assert (x == 1).all()


def test_a_dict_of_callables_is_compared():
    frame = dm.bench(
        {"old": lambda: launch(101), "new": lambda: launch(100)}, threshold=0.005, baseline="new"
    ).to_frame()
    assert (frame["verdict"][0], frame["speedup"][0]) == ("slower", pytest.approx(100 / 101, rel=0.001))


def test_a_wrong_result_raises():
    with pytest.raises(dm.MeasurementError, match="wrong-result"):
        dm.bench(scale, np.ones(4096, "float32"), 2, reference=lambda x, factor: x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dm.bench(scale, dim=0), "functools.partial"),
        (lambda: dm.bench(scale, timer="events"), "Valid: auto"),
        (lambda: dm.bench(dm.Case(scale), 1), "pass it alone"),
        (lambda: dm.bench(dm.workload(scale)), "Call it"),
        (lambda: dm.bench(np.ones(3)), "takes a callable"),
        (lambda: dm.profile(scale, tool="nvprof"), "Valid: ncu"),
        (lambda: dm.fill(2.5), "whole number"),
        (lambda: dm.fill(2, "flaot32"), "Valid: float64"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(dm.UsageError, match=message):
        call()
