"""Results that jump where an input crosses a threshold, and other places where one element must not excuse another."""

import numpy as np
import pytest

import dualmode as dm
from tests.checking.kernels import case_of, caught, kernel, normal, passes, put, warnings_of
from tests.scripted.gpu import launch

EDGES = np.linspace(-3, 3, 33)


def spoilt(function, where, change):
    def run(*arrays):
        out = np.array(function(*arrays))
        out[where] = change(out[where])
        return out

    return run


def counts(x):
    return (x > 0.3).sum(1)


def histogram(x):
    return np.histogram(x, EDGES)[0]


def bins(x):
    return np.searchsorted(EDGES, x)


def fake_quantise(x):
    return np.rint(x * x.dtype.type(7.3)) / x.dtype.type(7.3)


def select(x):
    return np.where(x * x.dtype.type(1.1) > 0.5, x, -x)


@pytest.mark.parametrize(
    ("reference", "where", "change"),
    [
        (counts, np.s_[:], lambda v: 2 * v),
        (histogram, 16, lambda v: 0),
        (lambda x: x.argmax(1), 5, lambda v: 10**6),
        (bins, np.s_[-1, -32:], lambda v: 0),
        (fake_quantise, np.s_[-1, -32:], lambda v: 0),
        (select, np.s_[-1, -32:], lambda v: 0),
    ],
    ids=["counts", "histogram", "argmax", "bins", "fake-quantisation", "select"],
)
def test_elements_near_a_threshold_excuse_no_others(measure, reference, where, change):
    x = normal(64, 512, dtype="float16")
    assert passes(measure(case_of(reference, reference, x)))
    assert caught(measure(case_of(spoilt(reference, where, change), reference, x))) == "wrong-result"


@pytest.mark.parametrize("reference", [fake_quantise, select])
def test_a_threshold_may_be_crossed_by_rounding_another_way(measure, reference):
    def in_fp32(x):
        return reference(x.astype("float32")).astype("float16")

    assert passes(measure(case_of(in_fp32, reference, normal(256, 512, dtype="float16"))))


def test_a_long_sum_of_equal_terms_may_drift(measure):
    x = np.full((4, 4096), 0.1, "float32")
    assert passes(measure(case_of(lambda x: x.cumsum(1)[:, -1], lambda x: x.sum(1), x)))


def test_a_masks_huge_values_excuse_no_other_element(measure):
    def masked(x):
        return np.where(np.tri(64, dtype=bool), x, np.finfo("float32").min)

    assert passes(measure(case_of(masked, masked, normal(64, 64))))
    assert caught(measure(case_of(lambda x: masked(1.01 * x), masked, normal(64, 64)))) == "wrong-result"


@pytest.mark.parametrize(("rate", "right"), [(1e-3, True), (0, False), (-1e-3, False)])
def test_an_update_is_judged_by_what_it_changes(measure, rate, right):
    def build():
        weights, gradient = normal(4096), normal(4096, dtype="float16", seed=1)
        run = kernel(lambda w, g: put(w, w - np.float32(rate) * g.astype("float32")))
        return dm.Case(run, (weights, gradient), updates=(weights,), reference=lambda w, g: w - 1e-3 * g)

    rows = measure(build)
    assert passes(rows) if right else caught(rows) == "wrong-result"


def test_a_result_in_a_narrower_type_than_the_references_gets_a_warning(measure):
    def run(x):
        out = np.empty(x.shape, "float16")
        launch(100, lambda: put(out, 2 * x))
        return out

    (row,) = measure(lambda: dm.Case(run, (normal(4096),), reference=lambda x: 2 * x))
    assert warnings_of(row) == ["narrower-type"]
