"""An export's kernels, copies and memsets as one kind of thing: a GPU operation, which has a `name`."""

from collections.abc import Sequence

import pandas as pd

from dualmode.exports.model import Export


def kernel_operations(export: Export) -> pd.DataFrame:
    return export.launches.rename(columns={"kernel": "name"})


def memory_operations(export: Export) -> pd.DataFrame:
    return export.memory_ops.rename(columns={"operation": "name"}).assign(grid=None, block=None)


def all_operations(export: Export, columns: Sequence[str]) -> pd.DataFrame:
    """With `is_kernel`. The kernels come first, so each keeps its position in `Export.launches`."""
    kernels = kernel_operations(export)[list(columns)].assign(is_kernel=True)
    copies = memory_operations(export)[list(columns)].assign(is_kernel=False)
    return pd.concat([part for part in (kernels, copies) if len(part)] or [kernels], ignore_index=True)


def is_timed(operations: pd.DataFrame) -> bool:
    """Gaps between some of the operations would be wrong: the others may fill them."""
    return len(operations) > 0 and bool(operations[["start_ns", "duration_ns"]].notna().all(axis=None))
