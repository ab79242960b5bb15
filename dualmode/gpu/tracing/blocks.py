"""The records of a traced batch, sorted into its blocks by the stamps that stand round each of them."""

from bisect import bisect_left
from collections.abc import Sequence

from dualmode.gpu.protocol import Activity, TraceUnavailableError

_STAMP = "dualmode_stamp"
_OWN = {_STAMP, "dualmode_gate", "dualmode_evict", "dualmode_empty"}


def by_block(records: Sequence[Activity], replayed: Sequence[bool], stamped_us: float) -> list[list[Activity]]:
    """Each block's activities in the order of their starts, in microseconds from the first stamp.

    `stamped_us` is the GPU's own time from the first stamp to the last, and sets the unit: once torch.profiler has run,
    CUPTI counts in the ticks of the CPU's counter. Of a `replayed` block, only the graph's own nodes count, since
    PyTorch sets the random number generator with two kernels before it.
    """
    ordered = sorted(records, key=lambda record: record.start)
    stamps = [record.start for record in ordered if record.operation.name == _STAMP]
    if len(stamps) != 2 * len(replayed) or not stamped_us > 0 or any(r.end < r.start or not r.start for r in ordered):
        raise TraceUnavailableError("CUPTI's records are incomplete", "Check that no other profiler is running.")
    origin, scale = stamps[0], stamped_us / (stamps[-1] - stamps[0])
    blocks: list[list[Activity]] = [[] for _ in replayed]
    for start, end, operation, in_graph in ordered:
        index, inside = divmod(bisect_left(stamps, start), 2)
        if inside and operation.name not in _OWN and (in_graph or not replayed[index]):
            blocks[index].append(Activity((start - origin) * scale, (end - origin) * scale, operation, in_graph))
    return blocks
