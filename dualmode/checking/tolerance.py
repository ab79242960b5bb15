"""How far a result may be from its reference, as a share of |reference| + the reference's root mean square."""

from collections.abc import Iterable

from dualmode.dtypes import DType
from dualmode.runs.records import Math

# A few roundings of the 16- and 8-bit types (5, 4, 1 and 1 epsilons). Sums run in fp32 and fp64, so theirs allow for
# the error of thousands of additions instead. Losing one of 4,096 terms is an error of about 0.04.
_BY_TYPE = {
    "fp64": 1e-10,
    "complex128": 1e-10,
    "fp32": 1e-4,
    "complex64": 1e-4,
    "fp16": 5e-3,
    "bf16": 3e-2,
    "fp8": 0.125,
    "fp8_e5m2": 0.25,
}
_BY_MATH: dict[Math | None, float] = {"tf32": _BY_TYPE["fp16"], "fp16-acc16": 5e-2}


def default_tolerance(result: DType | None, inputs: Iterable[DType | None], math: Math | None) -> float:
    """The coarsest type decides, since a kernel may round to its inputs' type on the way (but not to 8 bits)."""
    if result is not None and not result.floating:
        return 0.0
    of_inputs = [min(_BY_TYPE[dtype.short], _BY_TYPE["bf16"]) for dtype in inputs if dtype and dtype.floating]
    return max(_BY_TYPE[result.short if result else "fp32"], _BY_MATH.get(math, 0.0), *of_inputs)
