"""How far rounding alone can take a result from the right answer.

Independent roundings add up like a random walk, so four times a yardstick leaves room for sixteen roundings where the
yardstick has one. The yardstick is the largest of one rounding at the working precision, the reference's own error,
and the effect of rounding the inputs another way.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from dualmode.dtypes import DType
from dualmode.gpu.mismatch import Mismatch
from dualmode.runs.steps import Math

ROOM = 4
RMS_OF_ONE_ROUNDING = 0.425  # in unit roundoffs, for values that are spread over the powers of two

UNIT_ROUNDOFF = {
    "fp64": 2.0**-53,
    "fp32": 2.0**-24,
    "fp16": 2.0**-11,
    "bf16": 2.0**-8,
    "fp8": 2.0**-4,
    "fp8_e5m2": 2.0**-3,
}
UNIT_ROUNDOFF |= {"complex64": UNIT_ROUNDOFF["fp32"], "complex128": UNIT_ROUNDOFF["fp64"]}
# Sums run in fp32 and fp64, so one step of theirs stands for 65,536 additions or more, and for fast exponentials.
# No kernel computes in 8 bits, but tensor cores add fp8 products in fewer bits than fp32 has.
_STEP = UNIT_ROUNDOFF | {"fp64": 2.0**-36, "fp32": 2.0**-16, "fp8": 2.0**-7, "fp8_e5m2": 2.0**-7}
_STEP |= {"complex64": _STEP["fp32"], "complex128": _STEP["fp64"]}
# tf32 is cut off by some kernels and not rounded, which doubles its error.
_STEP_BY_MATH: dict[Math | None, float] = {"tf32": 2.0**-10, "fp16-acc16": 2.0**-7}
_STEP_BY_MATH |= {"fp16": _STEP["fp16"], "bf16": _STEP["bf16"], "fp8": _STEP["fp8"]}

_WORST_STEPS = 2.5  # the worst of millions of elements has all its roundings at their largest
_BIAS_STEPS = 2  # roundings cancel in a factor common to all elements, but for those of a constant or of one sum
_DRIFT = 4  # in a long sum of nearly equal terms, the roundings all go one way
_MEAN_STEPS = 1.25  # the mean gap that sixteen roundings make
_JITTER_WEIGHT = 0.5  # a jitter of up to one step is 1.4 roundings, and a product has two factors
_MOST_CROSSINGS = 1 / 3  # cutting off in place of rounding changes half of the elements
_TELLS_NOTHING = 0.25
_GROSS = 0.05


def working_step(types: Iterable[DType | None], maths: Iterable[Math | None]) -> float:
    """The error of one step at the coarsest of these precisions. It is 0 for integers."""
    steps = [_STEP[dtype.short] for dtype in types if dtype and dtype.floating]
    return max([0.0, *steps, *(_STEP_BY_MATH.get(math_, 0.0) for math_ in maths)])


def is_rounded_finely(dtype: DType) -> bool:
    """In the other types, the smallest error can move a value to the next one, which is far away."""
    return dtype.floating and dtype.itemsize > 1


@dataclass(frozen=True, kw_only=True)
class Limits:
    """An element is wrong above the error `worst`, unless its gap is within `floor`.

    The others limit the figures of a `Mismatch` that have those names. `unequal` is a share of its elements.
    An element whose error is above `jump` needs a reason of its own.
    """

    worst: float
    floor: float = 0.0
    rms: float = math.inf
    bias: float = math.inf
    mean: float = math.inf
    unequal: float = 1.0
    not_finite: int = 0
    jump: float = math.inf

    def admit(self, found: Mismatch) -> bool:
        """A figure from few elements is less certain, and gets more room."""
        chance = 1 / math.sqrt(found.effective_elements)
        underflow = self.floor / found.scale if found.scale and self.rms < math.inf else 0
        expected_unequal = self.unequal * found.elements
        return (
            not found.wrong
            and found.not_finite <= self.not_finite
            and found.unequal <= expected_unequal + 3 * math.sqrt(expected_unequal)
            and (found.unequal <= 1 or found.mean_error <= self.mean * (1 + 3 / math.sqrt(found.unequal)))
            and (not found.scale or found.rms_error <= self.rms * (1 + 2 * chance) + underflow)
            and (not found.bias or abs(found.bias) <= self.bias + ROOM * chance * found.rms_error + underflow)
        )

    @property
    def conclusive(self) -> bool:
        """Whether a plainly wrong result would fail."""
        return min(self.rms, self.unequal, ROOM * self.mean) <= _TELLS_NOTHING

    def only_gross(self, own: Mismatch | None) -> "Limits":
        """On extreme inputs, approximations and the reference's own overflows are to be expected."""
        return Limits(
            worst=math.inf,
            floor=self.floor,
            rms=max(_GROSS, 2 * self.rms),
            mean=max(_GROSS, 2 * self.mean) if self.floor else math.inf,
            unequal=min(1.0, max(_GROSS, 2 * self.unequal)),
            not_finite=2 * own.not_finite if own else 0,
        )


def limits_for(dtype: DType, step: float, own: Mismatch | None = None, jittered: Sequence[Mismatch] = ()) -> Limits:
    """For a result of `dtype` that is worked out in steps with an error of `step`."""
    runs = [*([own] if own else []), *jittered]
    if is_rounded_finely(dtype):
        measured = max([own.rms_error if own else 0.0, *(_JITTER_WEIGHT * run.rms_error for run in jittered)])
        drift = step * _DRIFT if step <= _STEP["fp32"] else step
        rms = ROOM * max(RMS_OF_ONE_ROUNDING * drift, measured)
        return Limits(
            worst=ROOM * max([_WORST_STEPS * step, *(run.worst_finite_error for run in runs)]),
            floor=dtype.tiny,
            rms=rms,
            bias=_BIAS_STEPS * max(drift, measured),
            jump=max(_TELLS_NOTHING, ROOM * _WORST_STEPS * step, _WORST_STEPS * rms),
        )

    def twice(figure: Callable[[Mismatch], float]) -> float:
        return 2 * max([0.0, *map(figure, runs)])

    unequal, mean = twice(lambda run: run.unequal / max(1, run.elements)), twice(lambda run: run.mean_error)
    if dtype.itemsize > 1 or dtype.short == "bool" or not step:
        # Indices, counts and masks differ only as far as the reference shows that they can.
        return Limits(worst=math.inf if unequal else 0.0, unequal=unequal, mean=mean, jump=0.0)
    # An error before quantising moves a share of the elements by a whole step, and the mean gap stays what it was.
    near = ROOM * _WORST_STEPS * step + 2 * UNIT_ROUNDOFF.get(dtype.short, 0.0)
    return Limits(
        jump=max(_TELLS_NOTHING, near),
        worst=max(near, twice(lambda run: run.worst_finite_error)),
        floor=dtype.tiny or 1.0,
        bias=_BIAS_STEPS * step + twice(lambda run: abs(run.bias)),
        mean=max(_MEAN_STEPS * step, mean),
        unequal=max(_MOST_CROSSINGS, unequal),
    )
