"""How a result differs from its reference."""

import math
from dataclasses import dataclass
from typing import NamedTuple


class ErrorSums(NamedTuple):
    """Over the pairs in which both are finite, without a mask's sentinels, in units of the reference's scale.

    A size is an element of the reference, an error is the result less that, and a gap is the error without its sign.
    `products` are of error and size, and `wrong_squares` the part of `gap_squares` that the wrong elements make.
    """

    pairs: float
    sizes: float
    size_squares: float
    size_fourths: float
    errors: float
    gaps: float
    gap_squares: float
    wrong_squares: float
    products: float


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """An element's error is as in `Check.error`; equal infinities and NaNs are no error.

    `nans` and `zeros` count the result's own elements, and `not_finite` those whose reference is finite.
    `scale` is the reference's root mean square, and `largest` its largest finite size.
    """

    elements: int
    wrong: int
    unequal: int
    nans: int
    zeros: int
    not_finite: int
    worst_error: float
    worst_finite_error: float
    scale: float
    largest: float
    sums: ErrorSums
    first_wrong: tuple[int, ...] | None = None
    result_there: float | None = None
    reference_there: float | None = None

    @property
    def rms_error(self) -> float:
        """The root mean square of the errors, over the reference's."""
        return math.sqrt(_ratio(self.sums.gap_squares, self.sums.size_squares))

    @property
    def mean_error(self) -> float:
        """The mean gap over the mean size."""
        return _ratio(self.sums.gaps, self.sums.sizes)

    @property
    def bias(self) -> float:
        """The factor that best takes the reference to the result, less 1."""
        return self.sums.products / self.sums.size_squares if self.sums.size_squares else 0.0

    @property
    def effective_elements(self) -> float:
        """How many elements carry the root mean square: all of them if they are equally large."""
        return max(1.0, _ratio(self.sums.size_squares * self.sums.size_squares, self.sums.size_fourths))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.inf if part else 0.0
