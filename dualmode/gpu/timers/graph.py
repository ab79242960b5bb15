"""A block of launches as a CUDA graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cupy

from dualmode.gpu.driver import call, cu
from dualmode.gpu.protocol import INSPECTED_LAUNCHES, Enqueue
from dualmode.gpu.timers.capture import plain_graph
from dualmode.gpu.timers.torch_graph import needs_torch_graph, torch_graph
from dualmode.runs.settings import Timer
from dualmode.text.kernel_names import demangle

_NODE = cu.CUgraphNodeType
_OPERATIONS = {
    _NODE.CU_GRAPH_NODE_TYPE_KERNEL: "kernel",
    _NODE.CU_GRAPH_NODE_TYPE_MEMCPY: "memcpy",
    _NODE.CU_GRAPH_NODE_TYPE_MEMSET: "memset",
    _NODE.CU_GRAPH_NODE_TYPE_GRAPH: "graph",
    _NODE.CU_GRAPH_NODE_TYPE_CONDITIONAL: "conditional",
}


@dataclass(frozen=True)
class GraphBlock:
    enqueue: Enqueue
    launches: int
    operations: int | None
    kernels: tuple[str, ...]
    timer: Timer = "graph"


@contextmanager
def graph_block(stream: Any, aside: Any, launch: Enqueue, launches: int) -> Iterator[GraphBlock]:
    """It runs on `stream`, which is current. `aside` is a non-blocking stream, for PyTorch's sake.

    The graph keeps using memory that the callable freed, so that memory comes from pools that live as long as it does.
    """
    pool = cupy.cuda.MemoryPool()
    contents: tuple[int | None, tuple[str, ...]] = (None, ())

    def work() -> None:
        nonlocal contents
        with cupy.cuda.using_allocator(pool.malloc):
            for _ in range(launches):
                launch()
        if launches <= INSPECTED_LAUNCHES:
            contents = _inspect_capture(cupy.cuda.get_current_stream().ptr)

    with_torch = needs_torch_graph(stream, aside, launch)
    with torch_graph(aside, work) if with_torch else plain_graph(stream.ptr, work) as enqueue:
        yield GraphBlock(enqueue, launches, *contents)


def _inspect_capture(stream: int) -> tuple[int, tuple[str, ...]]:
    """The count of operations that a capturing stream has taken so far, and its distinct kernels."""
    graph = call(cu.cuStreamGetCaptureInfo, stream)[2]
    count = call(cu.cuGraphGetNodes, graph, 0)[1]
    nodes = call(cu.cuGraphGetNodes, graph, count)[0] if count else []
    kinds = [(node, _OPERATIONS.get(call(cu.cuGraphNodeGetType, node))) for node in nodes]
    names = (_kernel_name(node) for node, kind in kinds if kind == "kernel")
    return sum(kind is not None for _, kind in kinds), tuple(dict.fromkeys(filter(None, names)))


def _kernel_name(node: Any) -> str | None:
    """None on a driver before CUDA 12.3."""
    try:
        params = call(cu.cuGraphKernelNodeGetParams, node)
        symbol = call(cu.cuFuncGetName, params.func) if int(params.func) else call(cu.cuKernelGetName, params.kern)
    except RuntimeError:
        return None
    return str(demangle(symbol.decode(errors="replace")))  # a plain str, which a record can store
