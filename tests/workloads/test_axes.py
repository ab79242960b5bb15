import subprocess
import sys

import pytest
from msgspec.structs import replace

from dualmode.errors import UsageError
from dualmode.runs.names import case_id
from dualmode.workloads.axes.expansion import expand_cases
from tests.workloads.sample_axes import AXPY, CUTLASS, GEMM, axis, columns, workload


def test_defaults_expand_in_axis_order_without_the_shorthand():
    small, large = expand_cases([CUTLASS]).cases
    assert list(small.params.items()) == [("m", 256), ("n", 256), ("k", 256), ("dtype", "fp16"), ("stages", 3)]
    assert (large.id, large.workload, large.label) == (case_id("cutlass", large.params), "cutlass", None)


def test_a_workload_without_axes_has_one_case():
    assert [case.params for case in expand_cases([workload("noop")]).cases] == [{}]


def test_overrides_are_crossed_and_two_for_one_axis_add_up():
    expansion = expand_cases([AXPY], ["n=8", "DType = half,f32", "n=8,4"])
    assert columns(expansion, "n", "dtype") == [(4, "float16"), (4, "float32"), (8, "float16"), (8, "float32")]


def test_a_shorthand_fills_only_the_axes_that_have_no_other_value():
    assert columns(expand_cases([GEMM], ["m=8", "size=64,32"]), *"mnk") == [(8, 32, 32), (8, 64, 64)]


def test_a_shorthand_with_nothing_to_set_makes_no_duplicates():
    assert columns(expand_cases([GEMM], ["m=1", "n=2", "k=3"]), *"mnk") == [(1, 2, 3)]
    (warning,) = expand_cases([GEMM], ["m=1", "n=2", "k=3", "size=1:1e9"]).warnings
    assert warning.startswith("-p size changes nothing for gemm")


def test_a_given_shorthand_outranks_an_axis_default_and_its_own_default_does_not():
    image = workload("image", axis("size", 64, sets=("h", "w")), axis("h", 8), axis("w", kind="int"))
    assert columns(expand_cases([image]), "h", "w") == [(8, 64)]
    assert columns(expand_cases([image], ["size=32"]), "h", "w") == [(32, 32)]


def test_an_axis_without_a_value_is_an_error():
    with pytest.raises(UsageError, match=r"scan has no value for n\. Give one with -p n=VALUE"):
        expand_cases([workload("scan", axis("n", kind="int"))])


def test_an_override_applies_to_the_workloads_that_have_the_axis():
    cases = expand_cases([GEMM, CUTLASS, GEMM], ["size=8192,64", "stages=4,2"]).cases
    assert [(case.workload, case.params["m"], case.params.get("stages")) for case in cases] == [
        (name, size, stages) for size in (64, 8192) for name, stages in (("gemm", None), ("cutlass", 4), ("cutlass", 2))
    ]


def test_small_problems_come_first():
    assert columns(expand_cases([GEMM], ["size=20,10", "batch=100,1"]), "m", "batch") == [
        (10, 1),
        (20, 1),
        (10, 100),
        (20, 100),
    ]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("szie=4", r"'szie' is not an axis of gemm or cutlass. Did you mean size\? Valid: size, m, n, k, .*stages"),
        ("dtype=bf61", r"dtype cannot be 'bf61'. Did you mean bf16\? Valid: fp64, fp32, tf32"),
        ("dtype=fp64", "for cutlass: dtype cannot be 'fp64'.*Valid: fp16, bf16"),
        ("size", "write AXIS=VALUE"),
        ("size=big", "size takes a whole number"),
    ],
)
def test_a_bad_override_says_what_is_valid(override, message):
    with pytest.raises(UsageError, match=message):
        expand_cases([GEMM, CUTLASS], [override])


def test_two_workloads_of_one_name_are_refused():
    with pytest.raises(UsageError, match="same name"):
        expand_cases([AXPY, replace(AXPY, target="/other.py:axpy")])


@pytest.mark.parametrize(
    ("overrides", "size"),
    [
        (["size=1:100001"], "100,001"),
        (["m=1:1e6", "n=1:1e6", "k=1"], "1,000,000,000,000"),
        (["size=1:2:x1.000000001"], "693,147,181"),
        (["size=1:1e900"], r"over 10\^18"),
    ],
)
def test_a_huge_sweep_is_refused_with_its_size_before_it_is_built(overrides, size):
    with pytest.raises(UsageError, match=f"has {size} cases and the limit is 100,000"):
        expand_cases([GEMM], overrides)


def test_expanding_needs_neither_numpy_nor_pandas():
    code = "import sys, dualmode.workloads.axes.expansion; assert not {'numpy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
