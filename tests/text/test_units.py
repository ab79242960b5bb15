import pandas as pd
import pytest

from dualmode.text import units


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((1.4412,), "1.44 µs"),
        ((0.8123,), "0.812 µs"),
        ((184.04, 183.8, 184.3), "184.0 µs"),
        ((184.04, 178.0, 190.0), "184 µs"),
        ((24.437, 20.0, 29.0), "24 µs"),
        ((1.44123, 1.44122, 1.44124), "1.441 µs"),
        ((1.44123, 1.44123, 1.44123), "1.441 µs"),
        ((999.7,), "1.00 ms"),
        ((9.996,), "10.0 µs"),
        ((2_500_000.0,), "2.50 s"),
        ((0.0,), "0 µs"),
    ],
)
def test_a_time_is_scaled_and_has_the_digits_its_interval_supports(arguments, text):
    assert units.format_time(*arguments) == text


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0 B"), (512, "512 B"), (5376, "5.38 kB"), (268_442_624, "268 MB"), (999_999, "1.00 MB")]
)
def test_bytes_count_in_thousands(count, text):
    assert units.format_bytes(count) == text


@pytest.mark.parametrize(("value", "text"), [(4373.2, "4,373"), (0.012, "0.0120"), (1.2e-9, "1.20e-09"), (-3, "-3.00")])
def test_numbers_keep_whole_units(value, text):
    assert units.format_number(value) == text


@pytest.mark.parametrize(
    ("value", "text"), [(77.65, "78%"), (1.24, "1.2%"), (0.001, "<0.1%"), (0, "0%"), (9.97, "10%")]
)
def test_a_small_share_does_not_read_as_none(value, text):
    assert units.format_percent(value) == text


@pytest.mark.parametrize(
    ("ratio", "text"),
    [(0.9996, "1.000×"), (1.0004, "1.000×"), (0.38462, "0.385×"), (0.05, "0.05000×"), (12.345, "12.35×")],
)
def test_speedups_near_one_read_alike(ratio, text):
    assert units.format_speedup(ratio, ratio * 0.9999, ratio * 1.0001) == text


def test_the_margin_is_the_longer_arm():
    assert units.format_margin(100.0, 99.9, 100.5) == "±0.5%"
    assert units.format_margin(100.0, 99.98, 100.03) == "±0.03%"
    assert units.format_margin(100.0, 100.0, 100.0) == "±0.01%"


@pytest.mark.parametrize("missing", [None, float("nan"), float("inf"), pd.NA])
def test_missing_is_empty(missing):
    formats = (units.format_time, units.format_bytes, units.format_percent, units.format_number, units.format_speedup)
    assert {function(missing) for function in formats} == {""}
    assert units.format_margin(1.0, missing, missing) == ""
