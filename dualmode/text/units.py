"""Numbers for people: scaled units, and no more digits than the measurement supports. Missing gives ""."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeGuard

from dualmode.errors import UsageError
from dualmode.text.escaping import quoted

Scale = Sequence[tuple[float, str]]
TIME_US: Scale = ((1.0, "µs"), (1e3, "ms"), (1e6, "s"))
BYTES: Scale = ((1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB"))
JOULES: Scale = ((1e-6, "µJ"), (1e-3, "mJ"), (1.0, "J"))

_DEFAULT_DIGITS = 3
# Two processes differ by more than a part in 10,000, however tight one run's interval is.
_MOST_DIGITS = 4
_FEWEST_DIGITS = 2


def known(value: object) -> TypeGuard[float]:
    """Whether this is a finite number, and so not None, NaN or pandas' NA."""
    return isinstance(value, (float, int)) and math.isfinite(value)


def supported_digits(value: float | None, low: float | None, high: float | None) -> int:
    """Significant digits up to and including the first one that the interval puts in doubt."""
    if not (known(low) and known(high) and known(value)) or value == 0:
        return _DEFAULT_DIGITS
    if high <= low:
        return _MOST_DIGITS
    digits = _exponent(value) - _exponent((high - low) / 2) + 1
    return max(_FEWEST_DIGITS, min(_MOST_DIGITS, digits))


def format_number(value: float | None, digits: int = _DEFAULT_DIGITS) -> str:
    """`digits` significant digits, but whole units are never rounded away: 4,373, 184, 1.44, 0.0120."""
    if not known(value):
        return ""
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    decimals = digits - 1 - int(scientific.partition("e")[2])
    return scientific if decimals > digits + 3 else f"{value:,.{decimals if decimals > 0 else 0}f}"


def format_scaled(value: float | None, scale: Scale, digits: int = _DEFAULT_DIGITS) -> str:
    if not known(value):
        return ""
    size, unit = _unit_for(float(f"{value:.{digits - 1}e}"), scale)
    return f"{format_number(value / size, digits)} {unit}"


@lru_cache(maxsize=1 << 16, typed=True)  # a report shows each of its times in several places
def format_time(time_us: float | None, low_us: float | None = None, high_us: float | None = None) -> str:
    """With an interval, the digits follow its width."""
    return format_scaled(time_us, TIME_US, supported_digits(time_us, low_us, high_us))


def format_duration_ns(duration_ns: float | None) -> str:
    return format_time(duration_ns / 1e3) if known(duration_ns) else ""


def format_bytes(count: float | None) -> str:
    """In powers of 1,000, as Nsight and bandwidth figures count them."""
    return f"{count:.0f} B" if known(count) and abs(count) < 999.5 else format_scaled(count, BYTES)


def format_percent(percent: float | None) -> str:
    """Whole points, with a decimal below 10% so that a small share does not read as none."""
    if not known(percent):
        return ""
    if 0 < percent < 0.05:
        return "<0.1%"
    return f"{percent:.1f}%" if 0 < abs(percent) < 9.95 else f"{percent + 0.0:,.0f}%"


def format_margin(value: float | None, low: float | None, high: float | None) -> str:
    """The interval's longer arm as a share of the value: ±0.3%."""
    if not (known(value) and known(low) and known(high)) or value == 0:
        return ""
    percent = 100 * max(high - value, value - low) / abs(value)
    return f"±{max(percent, 0.01):.2f}%" if percent < 0.095 else f"±{format_percent(percent)}"


def format_speedup(ratio: float | None, low: float | None = None, high: float | None = None) -> str:
    """Ratios just below 1 get the decimals of those just above, so that 0.9996 and 1.0004 read alike."""
    if not known(ratio):
        return ""
    digits = supported_digits(ratio, low, high)
    return f"{ratio:.{min(digits, _MOST_DIGITS - 1)}f}×" if 0.1 <= ratio < 1 else f"{format_number(ratio, digits)}×"


def format_whole(value: float) -> str:
    return f"{value:,.0f}"


def _unit_for(value: float, scale: Scale) -> tuple[float, str]:
    for step in reversed(scale):
        if abs(value) >= step[0]:
            break
    return step


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def format_extent(size: tuple[int, int, int] | None) -> str | None:
    """A grid or a block, as the CSV files have it."""
    return size and "x".join(map(str, size))


def parse_percent(text: str) -> float:
    """Both "5%" and "5" are 0.05."""
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise UsageError(f"{quoted(text)} is not a percentage above 0. Write it as 5% or 0.5%.")
    return value / 100
