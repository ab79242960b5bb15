"""What a graph holds: its operations, its kernels' names, and the addresses that they are given."""

import ctypes
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from dualmode.gpu.arrays.libraries import older_allocations
from dualmode.gpu.driver import call, cu
from dualmode.gpu.layout import holds_any
from dualmode.gpu.protocol import Contents
from dualmode.text.kernel_names import demangle

_NODE = cu.CUgraphNodeType
_KERNEL, _MEMCPY, _MEMSET = (getattr(_NODE, f"CU_GRAPH_NODE_TYPE_{kind}") for kind in ("KERNEL", "MEMCPY", "MEMSET"))
_NESTED = (_NODE.CU_GRAPH_NODE_TYPE_GRAPH, _NODE.CU_GRAPH_NODE_TYPE_CONDITIONAL)
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2  # CU_LAUNCH_PARAM_*


def contents_so_far(stream: int) -> Contents:
    """Of the graph that `stream` is being captured in."""
    graph = call(cu.cuStreamGetCaptureInfo, stream)[2]
    count = call(cu.cuGraphGetNodes, graph, 0)[1]
    nodes = [
        (node, call(cu.cuGraphNodeGetType, node))
        for node in (call(cu.cuGraphGetNodes, graph, count)[0] if count else ())
    ]
    operations = sum(kind in (_KERNEL, _MEMCPY, _MEMSET, *_NESTED) for _, kind in nodes)
    if any(kind in _NESTED for _, kind in nodes):
        return Contents(operations)
    try:
        kernels = [call(cu.cuGraphKernelNodeGetParams, node) for node, kind in nodes if kind == _KERNEL]
        names = tuple(map(_name, kernels))
        words = {word for kernel, name in zip(kernels, names, strict=True) for word in _words(kernel, name)}
        for node, kind in nodes:
            words.update(_moved(node, kind))
    except RuntimeError:  # a driver before CUDA 12.4 tells neither
        return Contents(operations)
    addresses = tuple(sorted(words))
    return Contents(
        operations, names, addresses, tuple(s for s in older_allocations(stream) if holds_any(s, addresses))
    )


def _name(kernel: Any) -> str:
    symbol = call(cu.cuFuncGetName, kernel.func) if int(kernel.func) else call(cu.cuKernelGetName, kernel.kern)
    return str(demangle(symbol.decode(errors="replace")))  # a plain str, which a record can store


def _words(kernel: Any, name: str) -> Iterator[int]:
    """Every aligned 64-bit word of its parameters, so also the pointers inside structures and TMA descriptors."""
    for address, size in _parameters(kernel, name):
        yield from memoryview(ctypes.string_at(address, size // 8 * 8)).cast("Q")


def _parameters(kernel: Any, name: str) -> list[tuple[int, int]]:
    """Where each lies and its size. A library may pass them all in one buffer instead."""
    if pointers := int(kernel.kernelParams):
        sizes = _parameter_sizes(int(kernel.func), int(kernel.kern), name)
        return list(zip((ctypes.c_uint64 * len(sizes)).from_address(pointers), sizes, strict=True))
    options, at = {}, int(kernel.extra)
    while at and (key := ctypes.c_uint64.from_address(at).value):
        options[key], at = ctypes.c_uint64.from_address(at + 8).value, at + 16
    return [(options[_BUFFER_POINTER], ctypes.c_size_t.from_address(options[_BUFFER_SIZE]).value)] if options else []


@lru_cache(maxsize=4096)
def _parameter_sizes(function: int, kernel: int, name: str) -> tuple[int, ...]:
    """`name` is in the key because a handle is used again once its module is unloaded."""
    ask = cu.cuFuncGetParamInfo if function else cu.cuKernelGetParamInfo
    sizes: list[int] = []
    while (answer := ask(function or kernel, len(sizes)))[0] == cu.CUresult.CUDA_SUCCESS:
        sizes.append(answer[2])
    return tuple(sizes)


def _moved(node: Any, kind: Any) -> tuple[int, ...]:
    if kind == _MEMCPY:
        copy = call(cu.cuGraphMemcpyNodeGetParams, node)
        return int(copy.srcDevice), int(copy.dstDevice)
    return (int(call(cu.cuGraphMemsetNodeGetParams, node).dst),) if kind == _MEMSET else ()
