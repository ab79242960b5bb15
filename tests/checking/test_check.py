import numpy as np
import pytest

import dualmode as dm
from tests.checking.kernels import caught, kernel, put
from tests.scripted.gpu import launch
from tests.timing.cases import codes, doubler, doubling_case


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (lambda x, out: None, "output-unwritten"),
        (lambda x, out: put(out, 2 * x[:-1], slice(-1)), "output-unwritten"),
        (lambda x, out: put(out, 0), "all-zeros"),
        (lambda x, out: put(out, np.where(x > 0.99, np.nan, 2 * x)), "nan"),
        (lambda x, out: put(out, 2.001 * x), "wrong-result"),
        (lambda x, out: (put(out, 2 * x), put(x, 0, 0)), "input-overwritten"),
    ],
)
def test_a_wrong_result_is_named_and_gets_no_time(measure, body, code):
    assert caught(measure(lambda: doubling_case(kernel(body)))) == code


def test_zeros_are_wrong_however_small_the_true_values_are(measure):
    case = lambda: doubling_case(kernel(lambda x, out: put(out, 0)), reference=lambda x: 1e-30 * x)  # noqa: E731
    assert caught(measure(case)) == "all-zeros"


@pytest.mark.parametrize("function", [lambda x: 2 * x, lambda x: x / np.abs(x).max()], ids=["linear", "normalising"])
def test_a_cached_answer_is_caught(measure, function):
    memo = {}
    run = kernel(lambda x, out: put(out, memo.setdefault("answer", function(x))))
    assert caught(measure(lambda: doubling_case(run, reference=function))) == "cached-answer"


def test_an_unwritten_integer_is_caught_where_the_poison_is_the_right_value(measure):
    def build():
        run = kernel(lambda x, out: put(out, -1, slice(1, None)))
        return dm.Case(run, (dm.fill(4096, "int32"),), (np.empty(8, "int32"),), reference=lambda x: np.full(8, -1))

    assert caught(measure(build)) == "output-unwritten"


def test_without_a_reference_it_is_unchecked_but_must_still_write(measure):
    assert measure(lambda: doubling_case(reference=None))[0].check.verdict == "unchecked"
    partly = kernel(lambda x, out: put(out, 1, slice(9)))
    assert caught(measure(lambda: doubling_case(partly, reference=None))) == "output-unwritten"
    assert codes(measure(lambda: doubling_case(kernel(lambda x, out: put(out, np.nan)), reference=None))[0]) == ["nan"]


def test_bytes_that_happen_to_equal_the_poisons_are_not_unwritten(measure):
    def build():
        x = dm.fill(4096, "int8")
        return dm.Case(kernel(lambda x, out: put(out, x)), (x,), (np.empty_like(x),))

    assert measure(build)[0].status == "ok"


def test_under_zeros_the_check_uses_random_data(measure):
    seen = []
    spy = kernel(lambda x, out: (seen.append(x.any()), put(out, 2 * x)))
    assert measure(lambda: doubling_case(spy), fill="zeros")[0].check.verdict == "passed"
    assert seen[-1]
    assert not any(seen[:200])
    assert (
        caught(measure(lambda: doubling_case(kernel(lambda x, out: put(out, 3 * x))), fill="zeros")) == "wrong-result"
    )


@pytest.mark.parametrize("cache", ["cold", "warm"])
def test_an_update_in_place_is_checked_as_one_launch(measure, cache):
    def build(factor):
        x, y = dm.fill(4096), dm.fill(4096)
        run = kernel(lambda x, y: put(y, y + factor * x))
        return dm.Case(run, (x, y), updates=(y,), reference=lambda x, y: x + y)

    assert measure(lambda: build(1), cache=cache)[0].check.verdict == "passed"
    assert caught(measure(lambda: build(2), cache=cache)) == "wrong-result"


def test_a_returned_result_is_checked(measure):
    def run(x):
        out = np.empty_like(x)
        doubler()(x, out)
        return out

    assert measure(lambda: dm.Case(run, (dm.fill(4096),), reference=lambda x: 2 * x))[0].check.verdict == "passed"
    assert caught(measure(lambda: dm.Case(run, (dm.fill(4096),), reference=lambda x: x[:7]))) == "wrong-shape"
    assert caught(measure(lambda: dm.Case(run, (dm.fill(4096),), reference=lambda x: (x, x)))) == "wrong-shape"


def test_the_reference_gets_wider_types_or_else_says_so(measure):
    seen = set()
    measure(lambda: doubling_case(reference=lambda x: seen.add(x.dtype.name) or 2 * x))
    assert seen == {"float32", "float64"}
    (row,) = measure(lambda: doubling_case(reference=lambda x: np.multiply(x, 2, dtype="float32", casting="safe")))
    assert (row.check.verdict, codes(row)) == ("passed", ["reference-precision"])


def test_a_digest_stands_for_the_result(measure):
    options = {"digest": lambda out: out[::64], "reference": lambda x: 2 * x[::64]}
    assert measure(lambda: doubling_case(**options))[0].check.verdict == "passed"
    assert caught(measure(lambda: doubling_case(kernel(lambda x, out: put(out, x)), **options))) == "wrong-result"


def test_the_users_tolerance_wins(measure):
    (row,) = measure(lambda: doubling_case(kernel(lambda x, out: put(out, 2.001 * x)), tolerance=1e-3))
    assert row.check.tolerance == 1e-3
    assert 1e-4 < row.check.error < 1e-3


def test_a_reference_that_raises_fails_the_row(measure):
    (row,) = measure(lambda: doubling_case(reference=lambda x: x.no_such_method()))
    assert (row.status, row.samples) == ("failed", None)
    assert "no_such_method" in row.notes[0].evidence


def test_no_variant_passes_on_anothers_output(measure):
    rows = measure(lambda: doubling_case({"honest": doubler(), "idle": kernel(lambda x, out: None)}))
    assert [row.status for row in rows] == ["ok", "wrong"]


@pytest.mark.parametrize("timer", ["graph", "gated"])
@pytest.mark.parametrize("us", [80, 100])
def test_a_buffer_that_variants_share_and_return_is_poisoned_and_given_back(measure, timer, us):
    out = np.zeros(4096, "float32")

    def filling(part):
        return lambda x: launch(us, lambda out=out: put(out, 2 * x[part], part)) or out

    run = {"whole": filling(slice(None)), "tenth": filling(slice(400))}
    rows = measure(lambda: dm.Case(run, (dm.fill(4096),), reference=lambda x: 2 * x), timer=timer)
    assert [row.status for row in rows] == ["ok", "wrong"]
    assert not out.any()


def test_an_argument_that_already_holds_the_answer_does_not_pass_for_one(measure):
    def build():
        x = dm.fill(4096)
        run = lambda x, out: launch(10, lambda: put(out, 2 * x[:400], slice(400))) or out  # noqa: E731
        return dm.Case(run, (x, 2 * x), updates="any", reference=lambda x, out: 2 * x)

    assert caught(measure(build)) == "wrong-result"


def test_an_output_between_the_rows_of_an_input_is_poisoned(measure):
    def build():
        buffer = dm.fill((64, 128))
        run = {"honest": doubler(), "idle": kernel(lambda x, out: None)}
        return dm.Case(run, (buffer[:, :64],), (buffer[:, 64:],), reference=lambda x: 2 * x)

    assert [row.status for row in measure(build)] == ["ok", "wrong"]


def test_lack_of_memory_in_the_second_pass_keeps_a_wrong_verdict(measure):
    def reference(x):
        if np.abs(x).max() < 0.6:
            raise MemoryError
        return 2 * x

    run = {"right": doubler(), "wrong": kernel(lambda x, out: put(out, 3 * x))}
    right, wrong = measure(lambda: doubling_case(run, reference=reference))
    assert (right.check.verdict, codes(right), wrong.status) == ("passed", ["check-cut-short"], "wrong")


def test_a_masks_sentinel_does_not_excuse_the_other_values(measure):
    def masking(value):
        run = kernel(lambda x, out: put(out, np.where(np.arange(x.size) % 2, value(x), -1e9)))
        return lambda: doubling_case(run, reference=lambda x: np.where(np.arange(x.size) % 2, x / 8, -1e9))

    assert measure(masking(lambda x: x / 8))[0].check.verdict == "passed"
    assert caught(measure(masking(lambda x: x / 7))) == "wrong-result"


def test_a_kernel_that_relies_on_a_triangle_passes(measure):
    def build():
        lower, b = np.tril(dm.fill((64, 64), "float64")) + 8 * np.eye(64), dm.fill(64, "float64")
        run = kernel(lambda a, b, out: put(out, np.linalg.solve(np.tril(a), b)))
        return dm.Case(run, (lower, b), (np.empty_like(b),), reference=np.linalg.solve)

    assert measure(build)[0].check.verdict == "passed"


def test_inputs_that_depend_on_each_other_can_be_left_as_they_are(measure):
    def build(**options):
        x = dm.fill(4096)
        x /= np.linalg.norm(x)
        return dm.Case(kernel(put_copy), (x,), (np.empty_like(x),), reference=lambda x: x**3 / (x @ x), **options)

    def put_copy(x, out):
        put(out, x**3)

    assert "vary_inputs=False" in measure(build)[0].notes[0].advice
    assert measure(lambda: build(vary_inputs=False))[0].check.verdict == "passed"


def test_a_saved_statistic_that_the_reference_works_out_anew_is_recognised(measure):
    def build():
        x = dm.fill(4096)
        run = kernel(lambda x, scale, out: put(out, x * x * scale))
        inputs = (x, np.array([1 / x.max()]))
        return dm.Case(run, inputs, (np.empty_like(x),), reference=lambda x, _: x * x / x.max())

    (row,) = measure(build)
    assert (row.check.verdict, codes(row)) == ("passed", ["inputs-depend"])


def test_a_cached_answer_to_integers_is_caught_or_said_to_be_untested(measure):
    def build(function):
        x = dm.fill(4096, "int64")
        answer = function(x)
        return dm.Case(kernel(lambda x, out: put(out, answer[:])), (x,), (np.empty_like(x),), reference=function)

    assert caught(measure(lambda: build(np.cumsum))) == "cached-answer"
    assert "cache-untested" in codes(measure(lambda: build(np.sort))[0])
