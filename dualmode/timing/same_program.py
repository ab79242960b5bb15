"""Whether a graph holds the kernels that a plain call launches. Some libraries take another path under capture."""

from collections import Counter

from dualmode.gpu.protocol import Block, Enqueue, Gpu, TraceUnavailableError
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count
from dualmode.timing.launches import TracedBlock


def eager_kernels(gpu: Gpu, call: Enqueue) -> Counter[str] | None:
    """None where there is no trace, or where two calls in a row differ."""
    try:
        with gpu.record(call, 1, "sync") as block:
            first, second = (TracedBlock(run.activities, 1).kernel_counts() for run in gpu.trace([block, block]))
    except TraceUnavailableError:
        return None
    return first if first == second else None


def difference(block: Block, eager: Counter[str] | None) -> str | None:
    if eager is None or block.contents is None or block.contents.kernels is None:
        return None
    captured = Counter(block.contents.kernels)
    expected = Counter({name: count * block.launches for name, count in eager.items()})
    if captured == expected:
        return None
    example = next(iter(captured - expected or expected - captured))
    kernels = format_count(round(captured.total() / block.launches), "kernel")
    which = f"{'more' if captured[example] > expected[example] else 'fewer'} of {short_name(example)}"
    return f"under capture it launches other kernels ({kernels} against {eager.total():,} in a plain call; {which})"
