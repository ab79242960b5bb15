"""Every timed block of every row, in one frame."""

from collections.abc import Sequence

import pandas as pd

from dualmode.report.frames.cases import SAMPLE_COLUMNS
from dualmode.results.join import Row
from dualmode.statistics import outliers


def sample_frame(rows: Sequence[Row], cases: pd.DataFrame) -> pd.DataFrame:
    """Indexed by the row's position, and led by the columns of `cases` that tell rows apart."""
    positions, blocks = [], []
    for position, row in enumerate(rows):
        if samples := row.samples:
            flagged = set(outliers(samples.time_us))
            for index, values in enumerate(zip(samples.time_us, samples.at_s, samples.clock_mhz, strict=False)):
                positions.append(position)
                blocks.append((*values, samples.launches_each, index in flagged))
    frame = pd.DataFrame(blocks, columns=list(SAMPLE_COLUMNS)).astype(SAMPLE_COLUMNS)
    names = list(cases.columns)
    identity = cases[[*names[: names.index("status")], "regime"]].iloc[positions]
    return identity.assign(**{str(name): column.to_numpy() for name, column in frame.items()})
