"""Indices from a sort, a top-k or an argmax. Any order is right among keys that are equal."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dualmode.checking.values import layout_of
from dualmode.gpu.protocol import Array, Arrays

_MOST_ELEMENTS = 1 << 28
_KEY_ERRORS = 8  # two keys, each with up to four times the reference's error


def differ_only_in_ties(
    arrays: Arrays, result: Array, expected: Array, keys: Array, own_keys: Array | None = None, step: float = 0.0
) -> bool | None:
    """None if `expected` cannot be indices into `keys`.

    Keys that were computed come twice: `own_keys` are at the working precision, and show how close counts as equal.
    """
    shape, wanted = layout_of(arrays, keys).shape, layout_of(arrays, expected).shape
    if not 1 < math.prod(shape) <= _MOST_ELEMENTS or not any(_arrangements(shape, wanted)):
        return None
    got, want, values = (arrays.to_host(array) for array in (result, expected, keys))
    gap = 0.0
    if own_keys is not None and layout_of(arrays, own_keys).shape == shape and values.dtype.kind == "f":
        gap = _KEY_ERRORS * _largest_gap(arrays.to_host(own_keys), values)
    verdicts = [
        _same_keys(values.reshape(as_keys), got.reshape(as_indices), want.reshape(as_indices), gap, step)
        for as_keys, as_indices in _arrangements(shape, wanted)
    ]
    return any(verdicts) if any(verdict is not None for verdict in verdicts) else None


def _arrangements(keys: tuple[int, ...], indices: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], ...]]:
    """Both as (before, along, after): along one axis, or along all the last ones as pooling counts them."""
    count: int = math.prod(indices)
    for axis in range(len(keys)):
        for start in sorted({axis + 1, len(keys)}):
            before, after = keys[:axis], keys[start:]
            ends = indices[:axis] == before and indices[len(indices) - len(after) :] == after
            outer, inner = math.prod(before), math.prod(after)
            if ends and count and not count % (outer * inner):
                yield (outer, -1, inner), (outer, count // (outer * inner), inner)


def _largest_gap(first: Any, second: Any) -> float:
    with np.errstate(invalid="ignore"):
        gaps = np.abs(first - second)
    return float(np.max(gaps, where=np.isfinite(gaps) & (np.abs(second) < 1e4), initial=0))


def _same_keys(keys: Any, got: Any, want: Any, gap: float, step: float) -> bool | None:
    got, want, length = got.astype(np.int64), want.astype(np.int64), keys.shape[1]
    if want.min() < 0 or want.max() >= length or keys.min() == keys.max():
        return None
    if got.min() < 0 or got.max() >= length or (_repeats(got) and not _repeats(want)):
        return False
    picked, right = (np.take_along_axis(keys, indices, 1) for indices in (got, want))
    if keys.dtype.kind != "f":
        return bool((picked == right).all())
    return bool(np.isclose(picked, right, rtol=4 * step, atol=gap, equal_nan=True).all())


def _repeats(indices: Any) -> bool:
    return bool((np.diff(np.sort(indices, 1), axis=1) == 0).any())
