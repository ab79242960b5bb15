"""Results that differ from run to run, and variants that have only a baseline."""

import numpy as np
import pytest

import dualmode as dm
from tests.checking.kernels import case_of, caught, kernel, normal, put, warnings_of, writing
from tests.timing.cases import codes, doubling_case

X = normal(64, 256)


def dropout(x, scale=1.25, draw=np.random.random):
    return x * np.float32(scale) * (draw(x.shape) > 0.2)


def own_dropout(x, scale=1.25):
    return dropout(x, scale, np.random.default_rng().random)


def noisy(share, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: (2 * x * (1 + share * rng.uniform(-1, 1, x.shape))).astype(x.dtype)


def test_a_random_kernel_is_checked_with_the_references_numbers(measure):
    (row,) = measure(case_of(dropout, dropout, X))
    assert (row.check.verdict, warnings_of(row), codes(row)) == ("passed", [], ["random"])
    rows = measure(case_of(lambda x: dropout(x, 1.2), dropout, X))
    assert caught(rows) == "wrong-result"
    assert "same random numbers" in rows[0].notes[0].evidence


@pytest.mark.parametrize("reference", [dropout, own_dropout])
@pytest.mark.parametrize(("scale", "code"), [(1.25, "random"), (1, "random-differs")])
def test_a_kernel_with_random_numbers_of_its_own_cannot_be_checked(measure, reference, scale, code):
    (row,) = measure(case_of(lambda x: own_dropout(x, scale), reference, X))
    assert (row.check.verdict, warnings_of(row)) == ("unchecked", [code])


def test_a_random_result_does_not_excuse_another(measure):
    def build():
        run = kernel(lambda x, a, b: (put(a, own_dropout(x)), put(b, 3 * x)))
        return dm.Case(run, (X,), (X.copy(), X.copy()), reference=lambda x: (dropout(x), 2 * x))

    rows = measure(build)
    assert caught(rows) == "wrong-result"
    assert "result 2" in rows[0].notes[0].evidence


def test_a_random_kernel_without_a_reference_gets_no_warning(measure):
    assert warnings_of(measure(case_of(dropout, None, X))[0]) == []
    assert warnings_of(measure(lambda: doubling_case(writing(own_dropout, name="curand"), reference=None))[0]) == []


@pytest.mark.parametrize("options", [{"reference": None}, {"tolerance": 0.5}], ids=["no reference", "loose tolerance"])
@pytest.mark.parametrize(("share", "warnings"), [(1e-6, []), (1e-2, ["unrepeatable"])])
def test_runs_that_differ_by_more_than_rounding_get_a_warning(measure, options, share, warnings):
    assert warnings_of(measure(lambda: doubling_case(writing(noisy(share)), **options))[0]) == warnings


def test_a_wrong_result_that_also_differs_between_runs_says_both(measure):
    (row,) = measure(lambda: doubling_case(writing(noisy(0.1))))
    assert (row.status, codes(row)) == ("wrong", ["wrong-result", "unrepeatable"])


def test_adding_to_an_integer_output_without_a_reference_is_a_warning(measure):
    def build():
        return dm.Case(kernel(lambda x, out: put(out, out + x)), (dm.fill(64, "int32"),), (np.zeros(64, "int32"),))

    assert warnings_of(measure(build)[0]) == ["reads-output"]


@pytest.mark.parametrize("baseline", [None, "close"])
def test_without_a_reference_a_variant_is_held_against_the_baseline(measure, baseline):
    functions = {"plain": lambda x: x / 3, "close": lambda x: x * np.float32(1 / 3), "off": lambda x: x / 3.03}
    rows = measure(case_of(functions, None, X), baseline=baseline)
    assert [(row.check.verdict, warnings_of(row)) for row in rows] == [
        ("unchecked", []),
        ("unchecked", []),
        ("unchecked", ["differs-from-baseline"]),
    ]
    assert f"baseline {baseline or 'plain'}" in rows[2].notes[0].evidence
    assert "constant factor of 0.990" in rows[2].notes[0].evidence


def test_random_variants_are_held_against_the_baseline_where_they_can_be(measure):
    functions = {"base": dropout, "same": dropout, "own": own_dropout}
    base, same, own = measure(case_of(functions, None, X))
    assert (codes(base), codes(same), "differs-from-baseline" in codes(own)) == ([], [], False)


def test_variants_that_update_in_place_are_compared_after_one_call(measure):
    def adding(amount):
        return kernel(lambda x: put(x, x + amount), us=10)

    def build():
        x = dm.fill(4096)
        return dm.Case({"a": adding(1), "b": adding(1), "c": adding(2)}, (x,), updates=(x,))

    assert ["differs-from-baseline" in codes(row) for row in measure(build)] == [False, False, True]
