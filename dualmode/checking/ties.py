"""Indices from a sort, a top-k or an argmax. Any order is right among keys that are equal."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dualmode.checking.values import layout_of, summary
from dualmode.gpu.protocol import Array, Arrays

_MOST_ELEMENTS = 1 << 28
_KEY_ERRORS = 8  # two keys, each with up to four times the reference's error


class Keys(NamedTuple):
    """Keys that were computed come twice: `own` are at the working precision, and show how close counts as equal.

    `guessed` keys are an input that the reference may have selected from, perhaps after steps that keep its order.
    """

    array: Array
    own: Array | None = None
    step: float = 0.0
    guessed: bool = False


def differ_only_in_ties(arrays: Arrays, result: Array, expected: Array, keys: Keys) -> bool | None:
    """None if `expected` cannot be indices into `keys`."""
    shape, wanted = layout_of(arrays, keys.array).shape, layout_of(arrays, expected).shape
    if not 1 < math.prod(shape) <= _MOST_ELEMENTS or not any(_arrangements(shape, wanted)):
        return None
    got, want = (arrays.to_host(array).astype(np.int64) for array in (result, expected))
    values, gap = arrays.to_host(keys.array), _Gap()
    if values.dtype.kind == "c" or (keys.guessed and values.min() == values.max()):
        return None
    if values.dtype.kind == "f" and keys.guessed:
        gap = _Gap(keys.step * summary(arrays, keys.array).scale)
    elif values.dtype.kind == "f" and keys.own is not None and layout_of(arrays, keys.own).shape == shape:
        dtype = layout_of(arrays, keys.own).dtype
        gap = _gap_between(arrays.to_host(keys.own), values, dtype.tiny if dtype else 0)
    views = [
        _View(values.reshape(as_keys), got.reshape(as_indices), want.reshape(as_indices))
        for as_keys, as_indices in _arrangements(shape, wanted)
    ]
    views = [view for view in views if view.fits and (not keys.guessed or view.picks_extremes)]
    views = [view for view in views if not _repeats(view.want)] or views  # only pooling picks one key twice
    return any(view.ties(gap, keys.step) for view in views) if views else None


class _Gap(NamedTuple):
    """A key's error. That of logits is the same for all, and that of probabilities is in proportion."""

    absolute: float = 0.0
    relative: float = math.inf
    tiny: float = 0.0

    def at(self, keys: Any) -> Any:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.fmin(self.absolute, self.relative * np.abs(keys)) + self.tiny


class _View(NamedTuple):
    """The indices run along axis 1."""

    keys: Any
    got: Any
    want: Any

    @property
    def fits(self) -> bool:
        return bool(self.want.min() >= 0 and self.want.max() < self.keys.shape[1])

    @property
    def picks_extremes(self) -> bool:
        """A count can point at a zero by chance, but hardly at the first."""
        if (count := self.want.shape[1]) == 1:
            return any(np.array_equal(self.want, find(self.keys, 1, keepdims=True)) for find in (np.argmax, np.argmin))
        if count > self.keys.shape[1] or _repeats(self.want):
            return False
        picked, ordered = np.sort(np.take_along_axis(self.keys, self.want, 1), 1), np.sort(self.keys, 1)
        return np.array_equal(picked, ordered[:, :count]) or np.array_equal(picked, ordered[:, -count:])

    def ties(self, gap: _Gap, step: float) -> bool:
        keys, got, want = self
        if got.min() < 0 or got.max() >= keys.shape[1] or (_repeats(got) and not _repeats(want)):
            return False
        picked, right = (np.take_along_axis(keys, indices, 1) for indices in (got, want))
        if keys.dtype.kind != "f":
            return bool((picked == right).all())
        return bool(np.isclose(picked, right, rtol=4 * step, atol=_KEY_ERRORS * gap.at(right), equal_nan=True).all())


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


def _gap_between(own: Any, keys: Any, tiny: float) -> _Gap:
    with np.errstate(all="ignore"):
        gaps = np.abs(own - keys)
        counted = np.isfinite(gaps) & (np.abs(keys) < 1e4) & (gaps > tiny)
        absolute, relative = (float(np.max(each, where=counted, initial=0)) for each in (gaps, gaps / np.abs(keys)))
    return _Gap(absolute, relative, tiny)


def _repeats(indices: Any) -> bool:
    return bool((np.diff(np.sort(indices, 1), axis=1) == 0).any())
