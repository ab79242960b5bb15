"""The right result of a GEMM, and how far rounding may move it.

The reference works on the row-major arrays alone. It knows nothing of the leading dimensions that the kernels get.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from dualmode.gpu.opening import open_gpu
from dualmode.gpu.protocol import Array
from dualmode.suite.matmul import Problem

FOLD = 64
"""A large result is checked through weighted sums of this many neighbours. Every element is in one, the reference
costs 1/64 of the product, and one wrong element moves its sum by 1/8 of a typical sum, well above the tolerance."""
_CHUNK = 16 * FOLD


@dataclass(frozen=True)
class _Rounding:
    """The error of a sum of k products is at most `fixed + walk * √k + drift * k`, in units of a typical result.

    Rounding to nearest makes a random walk, whose worst element among millions is near 2√k unit roundoffs. Tensor cores
    cut their fp32 sums towards zero instead, which drifts by up to one unit in the last place for each instruction.
    """

    fixed: float = 0.0
    walk: float = 0.0
    drift: float = 0.0


_SUMS = {
    "fp64": _Rounding(walk=8 * 2.0**-53),  # twice fp32's share, since the reference rounds as much
    "fp32": _Rounding(walk=4 * 2.0**-24),
    "tf32": _Rounding(fixed=8 * 2.0**-11, drift=2.0**-24),  # both inputs are cut to 11 bits
    "fp16": _Rounding(walk=4 * 2.0**-24, drift=2.0**-25),
    "bf16": _Rounding(walk=4 * 2.0**-24, drift=2.0**-25),
    "fp16-acc16": _Rounding(walk=3 * 2.0**-11),
    "fp8": _Rounding(fixed=2.0**-7),  # fp8 tensor cores keep fewer bits than fp32 in their partial sums
    "int8": _Rounding(),
}
# Eight unit roundoffs, since cuBLAS may split k and add the parts in the output's type. fp8, never split, gets 3.
_OUTPUTS = {"fp64": 2.0**-50, "fp32": 2.0**-21, "fp16": 2.0**-8, "bf16": 2.0**-5, "fp8": 3 / 16, "int32": 0.0}


def tolerance_for(problem: Problem, folded: bool) -> float:
    rounding = _SUMS[problem.dtype]
    sums = rounding.fixed + rounding.walk * math.sqrt(problem.k) + rounding.drift * problem.k
    shorter, longer = sorted((problem.m, problem.n))
    compared = problem.batch * shorter * (math.ceil(longer / FOLD) if folded else longer)
    # Errors are measured against the results' own size, and a handful of results can all be small by chance.
    return min(0.5, _OUTPUTS[problem.output] + sums * math.pow(1000, 1 / compared))


@dataclass(frozen=True)
class Reference:
    """In fp64, which is exact for int8."""

    problem: Problem

    def whole(self, a: Array, b: Array, c: Array | None = None) -> Array:
        left, right = self._factors(_double(a), _double(b))
        return self._finish(left @ _transposed(right), None if c is None else _double(c))

    def digest(self, c: Array) -> Array:
        return _fold(_transposed(c) if self.problem.m > self.problem.n else c)

    def folded(self, a: Array, b: Array, c: Array | None = None) -> Array:
        """The digest of the product, without the product: folding is linear, so one factor can be folded first."""
        import numpy as np

        left, right = self._factors(a, b)
        longer, shorter = (right, left) if self.problem.m > self.problem.n else (left, right)
        sums = _fold(longer)
        product = np.concatenate([sums @ _transposed(chunk) for chunk in _chunks(shorter)], axis=-1)
        return self._finish(product, None if c is None else self.digest(c))

    def _factors(self, a: Array, b: Array) -> tuple[Array, Array]:
        """Of shapes (n, k) and (m, k)."""
        return _transposed(b) if self.problem.transb == "T" else b, a if self.problem.transa == "T" else _transposed(a)

    def _finish(self, product: Array, c: Array | None) -> Array:
        scaled = product if self.problem.scale == 1 else self.problem.scale * product
        return scaled if c is None else scaled + self.problem.beta * c


def _fold(matrix: Array) -> Array:
    """Each row is a weighted sum of FOLD rows. The weights differ, so that rows in the wrong order show."""
    import numpy as np

    rng = np.random.default_rng(0)
    weights = rng.permutation(np.arange(FOLD, 2 * FOLD)) * rng.choice([-1.0, 1.0], FOLD) / FOLD
    blocks = np.kron(np.eye(_CHUNK // FOLD), weights)
    on_device: dict[int, Array] = {}
    parts = []
    for chunk in _chunks(matrix):
        rows = chunk.shape[-2]
        if rows not in on_device:
            on_device[rows] = open_gpu().arrays.clone(blocks[: math.ceil(rows / FOLD), :rows].copy())
        parts.append(on_device[rows] @ chunk)
    return np.concatenate(parts, axis=-2)


def _chunks(matrix: Array) -> Iterator[Array]:
    arrays = open_gpu().arrays
    for start in range(0, matrix.shape[-2], _CHUNK):
        yield _double(arrays.promote(matrix[..., start : start + _CHUNK, :]))


def _double(array: Array) -> Array:
    return array.astype("float64", copy=False)


def _transposed(array: Array) -> Array:
    return array.swapaxes(-1, -2)
