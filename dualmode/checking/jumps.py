"""Elements that are far off because rounding took them across a threshold: a ReLU's, a router's or a bin's.

That the reference has such elements excuses no others. Each must itself move that far when the inputs move a little.
"""

from typing import Any

import numpy as np

from dualmode.checking.expected import Expected
from dualmode.checking.reference import Jitter
from dualmode.checking.yardstick import ROOM
from dualmode.gpu.protocol import Array, Arrays

# One of two opposite jitters crosses a threshold that is one rounding away at least three times in four.
_PAIRS, _STEPS = 6, 4
_MISSED = 0.002


def unexplained(arrays: Arrays, result: Array, number: int, far: Any, expected: Expected, step: float) -> Array | None:
    """The result with only those of its `far` elements that nothing explains, and the right values in the others."""
    got, want = arrays.to_host(result), arrays.to_host(expected.best.values[number])
    want = want.reshape(got.shape)
    if far.size != got.size:  # it has a complex number's two parts
        far = far.any(-1)
    places = np.flatnonzero(far)

    def gaps(values: Any) -> Any:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.abs(values.reshape(-1)[places] * 1.0 - want.reshape(-1)[places])

    needed, open_ = gaps(got) / ROOM, np.ones(len(places), bool)
    jitters = [Jitter(sign * _STEPS * step, seed) for seed in range(_PAIRS if step else 0) for sign in (1, -1)]
    for values in expected.other_answers(jitters):
        open_ &= ~(gaps(arrays.to_host(values[number])) >= needed)
        if open_.sum() <= _MISSED * len(places):
            return None
    explained = places[~open_]
    got.flat[explained] = want.flat[explained]
    return arrays.clone(got)
