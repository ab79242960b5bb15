"""What things cost on a GPU, for the estimates that are made with counters and without."""

import numpy as np

from dualmode.diagnosis.values import Values

LAUNCH_NS = 2000
"""Starting a grid and seeing it end takes about this long on every recent GPU, whatever the kernel does."""
LAUNCH_LIMIT = "the fixed cost of a launch"
BLOCK_CYCLES = 1.2
"""An H200 starts one block in this many cycles, on all its SMs together."""
WAVE_CYCLES = 1250
"""A wave of blocks that load and store once lasts this long on an H200, however little each moves."""
MMA_SYNC_RATE = 0.6
"""On Hopper, what a kernel on mma.sync reaches of wgmma's rate in practice. The hardware's limit is two thirds."""
FED_TENSOR = 0.85
"""What a well-pipelined kernel keeps busy of the tensor pipe."""
TENSOR_EFFICIENCY, LIBRARY_TENSOR_EFFICIENCY = 0.45, 0.7
"""Of the tf32 rate, what a tiled kernel of one's own reaches, and what cuBLAS does."""

_TENSOR_RATES = {7.0: 8, 7.5: 4, 8.0: 8, 9.0: 8, 10.0: 16, 10.3: 16}


def tensor_rate(capability: Values | float) -> Values:
    """The tensor cores' rate over the fp32 pipe's: in tf32 where that is worth having, and otherwise in fp16.

    Cards of one capability differ (hardware/cards.py), so this is the lower rate: 2 for those that GeForce shares.
    """
    return np.select([np.asarray(capability) == each for each in _TENSOR_RATES], list(_TENSOR_RATES.values()), 2)
