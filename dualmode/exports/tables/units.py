"""The units that Nsight prints, as factors to base units: ns, bytes, and rates per second."""

import re
from functools import lru_cache

import numpy as np

from dualmode.statistics import Floats

_NANOSECONDS = {
    name: factor
    for factor, names in {
        1.0: "ns nsec nsecs nsecond nseconds nanosecond nanoseconds",
        1e3: "us µs μs âµs î¼s usec usecs usecond useconds microsecond microseconds",
        1e6: "ms msec msecs msecond mseconds millisecond milliseconds",
        1e9: "s sec secs second seconds",
        60e9: "min minute minutes",
    }.items()
    for name in names.split()
}
_PREFIXED = re.compile(r"([KkMGTP])(i?)(?:B|(?i:bytes?|hz|cycles?|inst|sectors?|requests?|bit|flop|op))")
_COUNTED = {"ns", "nsec", "nsecond", "b", "byte", "cycle", "inst", "sector", "request", "thread", "block", "count"}


def is_time(unit: str) -> bool:
    return unit.lower() in _NANOSECONDS


def is_counted(unit: str) -> bool:
    """Whether Nsight prints this unit in whole numbers or hundredths, so that three digits after a mark are a group."""
    return unit.lower() in _COUNTED


@lru_cache(maxsize=1024)
def factor(unit: str) -> float:
    """What turns a value in `unit` into the base unit. Both tools mean 1,000 by K, and 1,024 only by Ki."""
    above, _, below = unit.strip().partition("/")
    if above == "%":  # ncu prints 2,614 %/byte as 2.614 %/Kbyte
        return _multiple(below)
    per = _NANOSECONDS[below.lower()] / 1e9 if is_time(below) else _multiple(below)
    return (_NANOSECONDS.get(above.lower()) or _multiple(above)) / per


def scaled(values: Floats, factors: Floats | float) -> Floats:
    """The product without binary residue: 13.31 µs is 13310 ns, not 13310.000000000002."""
    product = values * factors
    whole = np.rint(product)
    return np.where(np.abs(product - whole) <= 5e-16 * np.abs(product), whole, product)


def _multiple(unit: str) -> float:
    match = _PREFIXED.fullmatch(unit)
    return float((1024 if match[2] else 1000) ** ("KMGTP".index(match[1].upper()) + 1)) if match else 1.0
