"""What has kept a GPU busy when each operation starts. Any time between its end and that start is an idle gap."""

import numpy as np
from numpy.typing import NDArray

from dualmode.statistics import Floats

FIRST = -1


def last_to_end(ends: Floats, devices: Floats | NDArray[np.intp]) -> NDArray[np.intp]:
    """For operations in the order of their starts: the position of the earlier one on the same GPU that ends last.

    A GPU's first operation gets `FIRST`.
    """
    found = np.full(len(ends), FIRST, np.intp)
    for device in set(devices.tolist()):
        own = np.flatnonzero(devices == device)
        leads = ends[own] == np.maximum.accumulate(ends[own])
        found[own[1:]] = np.maximum.accumulate(np.where(leads, own, FIRST))[:-1]
    return found
