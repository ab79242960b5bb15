"""Arithmetic on readings, in which NaN is a value that is missing."""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualmode.text.units import format_percent

Values = NDArray[Any]


def known(values: Values) -> Values:
    return np.asarray(~np.isnan(values))


def first(*choices: Values | float) -> Values:
    """For each launch, the first choice that is known."""
    return np.asarray(reduce(_either, choices))


def _either(found: Values | float, other: Values | float) -> Values | float:
    if getattr(found, "ndim", 0) or getattr(other, "ndim", 0):
        return np.where(np.isnan(found), other, found)
    return float(other if math.isnan(found) else found)  # a finding takes a hundred of these


def largest(*choices: Values | float) -> Values:
    """For each launch, the largest choice that is known."""
    return np.asarray(reduce(np.fmax, choices))


def total(*parts: Values) -> Values:
    """The sum of the parts that are known, or NaN where none is."""
    return np.where(known(largest(*parts)), np.nansum(parts, axis=0), np.nan)


def ratio(above: Values | float, below: Values | float) -> Values:
    return np.asarray(above / np.where(np.asarray(below) > 0, below, np.nan))


def percent(value: Values) -> str:
    """One launch's reading for a message."""
    return format_percent(float(value))


def scalar(value: Values) -> float | None:
    """One launch's reading for a record."""
    return None if np.isnan(value) else float(value)
