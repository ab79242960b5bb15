"""What a graph holds."""

import ctypes
from functools import cache
from typing import Any

from dualmode.gpu.driver import call, cu

_NODE = cu.CUgraphNodeType
_OPERATIONS = {
    _NODE.CU_GRAPH_NODE_TYPE_KERNEL: "kernel",
    _NODE.CU_GRAPH_NODE_TYPE_MEMCPY: "memcpy",
    _NODE.CU_GRAPH_NODE_TYPE_MEMSET: "memset",
    _NODE.CU_GRAPH_NODE_TYPE_GRAPH: "graph",
    _NODE.CU_GRAPH_NODE_TYPE_CONDITIONAL: "conditional",
}


def inspect_capture(stream: int) -> tuple[int, tuple[str, ...]]:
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
        return _demangled(
            call(cu.cuFuncGetName, params.func) if int(params.func) else call(cu.cuKernelGetName, params.kern)
        )
    except RuntimeError:
        return None


@cache
def _demangled(name: bytes) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    return bytes((name.startswith(b"_Z") and demangle(name, None, None, None)) or name).decode(errors="replace")
