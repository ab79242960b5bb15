import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualmode.errors import UsageError
from dualmode.workloads.axes.ranges import parse_series
from dualmode.workloads.axes.values import parse_value
from tests.workloads.sample_axes import GEMM, axis

N, ALPHA = axis("n", 1), axis("alpha", 1.0)
DTYPE, TRANSA = (next(a for a in GEMM.axes if a.name == name) for name in ("dtype", "transa"))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((text, 1 << 20) for text in ("1048576", "1_048_576", "1<<20", "1 << 20", "2^20", "2**20", "1M", "1024k")),
        *[("1e6", 10**6), ("1.5k", 1536), ("1Gi", 1 << 30), ("3*2^10", 3072), ("4096.0", 4096), ("-8", -8), ("0", 0)],
        ("9007199254740993", 2**53 + 1),
        ("2^63", 2**63),
    ],
)
def test_an_integer_has_many_spellings(text, value):
    parsed = parse_value(N, text)
    assert (parsed, type(parsed)) == (value, int)


@pytest.mark.parametrize(
    "text", ["", "abc", "1.5", "1e-3", "64kb", "1<<2*3", "2^64", "9^999999999", "1e999", "nan", "1 2"]
)
def test_what_is_not_a_whole_number_of_64_bits_is_refused(text):
    with pytest.raises(UsageError, match=r"whole number|64 bits"):
        parse_value(N, text)


def test_floats_and_booleans_take_their_axis_kind():
    assert [repr(parse_value(ALPHA, text)) for text in ("2", "-.5", "1e-3", "2^-2")] == ["2.0", "-0.5", "0.001", "0.25"]
    assert [parse_value(axis("bias", False), text) for text in ("True", "0", "yes", "OFF")] == [
        True,
        False,
        True,
        False,
    ]
    for wrong, text in ((ALPHA, "inf"), (ALPHA, "1e999"), (axis("bias", False), "maybe")):
        with pytest.raises(UsageError):
            parse_value(wrong, text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((text, "bf16") for text in ("torch.bfloat16", "bfloat16", "BF16")),
        *[("half", "fp16"), ("TF32", "tf32"), ("fp16_acc16", "fp16-acc16"), ("torch.float8_e4m3fn", "fp8")],
    ],
)
def test_any_spelling_of_a_dtype_matches_its_choice(text, value):
    assert parse_value(DTYPE, text) == value


@pytest.mark.parametrize("text", ["float8_e5m2", "torch.float8_e4m3fnuz", "uint8"])
def test_a_similar_dtype_is_not_taken_for_a_choice(text):
    with pytest.raises(UsageError, match="Valid: fp64, fp32, tf32"):
        parse_value(DTYPE, text)


@pytest.mark.parametrize(
    ("default", "value"), [("float32", "bfloat16"), ("fp32", "bf16"), ("torch.float32", "torch.bfloat16")]
)
def test_a_dtype_axis_without_choices_keeps_the_spelling_of_its_default(default, value):
    assert {parse_value(axis("dtype", default), text) for text in ("bf16", "torch.bfloat16")} == {value}
    assert parse_value(axis("dtype", default), "f32") == default


def test_a_misspelt_dtype_lists_the_valid_ones():
    with pytest.raises(UsageError, match=r"Did you mean float16\? Valid: float64, float32"):
        parse_value(axis("dtype", "float32"), "flaot16")


def test_a_word_that_is_also_a_type_does_not_make_a_dtype_axis():
    assert [parse_value(axis("buffering", "single"), text) for text in ("double", "triple")] == ["double", "triple"]


def test_a_transpose_may_be_a_flag():
    assert "".join(parse_value(TRANSA, text) for text in ("n", "0", "False", "t", "1", "TRUE")) == "NNNTTT"


def test_choices_that_differ_in_case_stay_apart_and_numbers_match_by_value():
    assert [parse_value(axis("mode", "a", choices=("a", "A")), text) for text in "aA"] == ["a", "A"]
    assert parse_value(axis("block", 256, choices=(256, 1024)), "1k") == 1024


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("2:6", (2, 3, 4, 5, 6)),
        ("64:256:+64", (64, 128, 192, 256)),
        ("64:250:64", (64, 128, 192)),
        ("64:512:x2", (64, 128, 256, 512)),
        ("1:1000:*10", (1, 10, 100, 1000)),
        ("1:999:x10", (1, 10, 100)),
        ("1:8:x1.5", (1, 2, 3, 5, 8)),
        ("1k:1<<12:x2, 100, 1024,", (1024, 2048, 4096, 100)),
        ("5:5", (5,)),
    ],
)
def test_ranges_include_their_end_and_mix_with_lists(text, values):
    assert parse_series(N, text).values == values


def test_a_float_range_does_not_drift():
    assert parse_series(ALPHA, "0:0.3:+0.1").values == (0.0, 0.1, 0.2, 0.3)


@given(st.integers(1, 4096), st.integers(2, 10), st.integers(1, 12), st.integers(0, 1))
def test_a_geometric_range_is_counted_exactly(start, factor, steps, short):
    series = parse_series(N, f"{start}:{start * factor**steps - short}:x{factor}")
    assert series.values == tuple(start * factor**i for i in range(steps + 1 - short))
    assert series.count == len(series.values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("8:2", "starts above its end"),
        ("2:8:+0", "step above 0"),
        ("2:8:x1", "factor above 1"),
        ("0:8:x2", "must start above 0"),
        ("2:8:+0.5", "whole numbers"),
        ("2:", "is not a range"),
        ("2:8:2:2", "is not a range"),
        ("", "has no value"),
        ("4,096", "without thousands separators"),
    ],
)
def test_a_bad_range_or_list_names_its_fault(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_series(N, text)


def test_text_keeps_its_colons_and_quoted_commas():
    assert parse_series(axis("layout", "a"), 'cuda:0,"1,2"').values == ("cuda:0", "1,2")
