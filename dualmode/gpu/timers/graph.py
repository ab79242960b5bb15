"""A block of launches as a CUDA graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cupy

from dualmode.gpu.protocol import Contents, Enqueue
from dualmode.gpu.timers.capture import plain_graph
from dualmode.gpu.timers.graph_contents import contents_so_far
from dualmode.gpu.timers.torch_graph import needs_torch_graph, torch_graph
from dualmode.runs.settings import Timer


@dataclass(frozen=True)
class GraphBlock:
    enqueue: Enqueue
    launches: int
    contents: Contents | None
    timer: Timer = "graph"
    evicts: bool = False


@contextmanager
def graph_block(
    stream: Any, aside: Any, launch: Enqueue, launches: int, inspect: int, trial: Enqueue
) -> Iterator[GraphBlock]:
    """It runs on `stream`, which is current. `aside` is a non-blocking stream, for PyTorch's sake.

    The graph keeps using memory that the callable freed, so that memory comes from pools that live as long as it does.
    """
    pool = cupy.cuda.MemoryPool()
    contents = None

    def work() -> None:
        nonlocal contents
        with cupy.cuda.using_allocator(pool.malloc):
            for done in range(1, launches + 1):
                launch()
                if done == inspect:
                    contents = contents_so_far(cupy.cuda.get_current_stream().ptr)

    with_torch = needs_torch_graph(stream, aside, trial)
    with torch_graph(aside, work) if with_torch else plain_graph(stream.ptr, work) as enqueue:
        yield GraphBlock(enqueue, launches, contents)
