"""The least bytes that an operator must read and write: each distinct element of its inputs and results, once."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from dualmode.attribution.flops import has_formula, result_shapes, torchs_count
from dualmode.attribution.tensors import OperatorUse, TensorSpec, tensors_in
from dualmode.dtypes import dtype_of

# Of their first argument, these read only the size.
_SIZED_BY_FIRST = re.compile(
    r"copy|fill|zero|normal|uniform|bernoulli|random|exponential|new_\w+|\w+_like|_foreach_(copy|zero)"
)
# From their first argument, these read as much as they return.
_GATHERING = re.compile(
    r"embedding|index_select|gather|index|_unsafe_index|take"
    r"|(slice|select|narrow|diagonal)_copy|_?upsample_nearest(_exact)?\dd"
)
# To their first argument, these write as much as they are given.
_SCATTERING = re.compile(r"_?index_(put|put_impl|add|copy|reduce)|scatter(_add|_reduce)?|put")
# These touch a part that their arguments' sizes do not give, or spend their time on arithmetic that is not counted.
_UNKNOWN = re.compile(
    r"nll_loss.*|.*embedding_bag.*|masked_(select|scatter)|index_fill|.*grid_sampler.*|searchsorted|trace"
    r"|.*(linalg|fft|rnn|lstm|gru|cdist|attention|conv|mm|sparse|transformer).*"
)
_UPDATED_STATISTICS = re.compile(r"_fused_(adamw?|sgd|adagrad)")
_COMPARING = re.compile(r"eq|ne|lt|le|gt|ge|logical_\w+|is(nan|inf|finite)")
_SAME_SIZE = re.compile(r"_?(log_)?softmax(_backward_data)?|native_(layer|group|batch)_norm|cudnn_batch_norm|cumsum")
# Inductor names a kernel after the operators in it. With these, it touches only a part of an argument.
_FUSED = re.compile(r"triton::triton_(poi|per|red)_(?!.*(embedding|index|gather|scatter|slice|select|nll_loss|split))")


class Bytes(NamedTuple):
    read: int
    written: int


def count_bytes(use: OperatorUse, elementwise: bool) -> Bytes | None:
    """None where the arguments do not tell. `elementwise` is what the kernel's name says."""
    try:
        if _FUSED.match(use.name):
            return Bytes(_total(use.inputs), _total(tensors_in([use.arguments[at] for at in use.filled])))
        if not (torchs_count(use) or has_formula(use.name)) and (
            _UNKNOWN.fullmatch(use.short) or "aten::" not in use.name
        ):
            return None
        return _count(use, elementwise)
    except (AttributeError, IndexError, TypeError, ValueError):  # a trace lacks some arguments
        return None


def _count(use: OperatorUse, elementwise: bool) -> Bytes | None:
    first, others = list(tensors_in(use.arguments[:1])), list(tensors_in(use.arguments[1:]))
    positions = (0,) if use.results is None and use.name.endswith("_") else (*use.changed, *use.filled)
    if _UPDATED_STATISTICS.fullmatch(use.short):
        positions = tuple(at for at in positions if at != 1)  # the gradients are written only when they are scaled
    changed = list(tensors_in([use.arguments[at] for at in positions]))
    if _SCATTERING.fullmatch(use.short) and 0 in positions:
        count = _scattered(use)
        read = _total(tensor if tensor.size <= count else TensorSpec((count,), None, tensor.dtype) for tensor in others)
        return Bytes(read, _total([TensorSpec((count,), None, first[0].dtype)]))
    results = use.results if use.results is not None else [] if changed else _guessed_results(use, elementwise)
    if results is None:
        return None
    written = _total([*changed, *results])
    if _GATHERING.fullmatch(use.short):
        return Bytes(_total(others) + min(written, _total(first)), written)
    return Bytes(_total(others if _SIZED_BY_FIRST.fullmatch(use.short) else use.inputs), written)


def _scattered(use: OperatorUse) -> int:
    """How many elements it writes. Raises ValueError for a mask, of which only the values tell."""
    arguments: Any = use.arguments
    if use.short.startswith("scatter"):
        return int(arguments[2].size)
    if "index_put" not in use.short:
        return max(tensor.size for tensor in tensors_in(arguments[1:]))
    indices = list(tensors_in(arguments[1]))
    if not all(index.dtype and index.dtype.itemsize > 1 for index in indices):
        raise ValueError
    whole = (length for length, index in zip_longest(arguments[0].shape, arguments[1]) if index is None)
    return math.prod(_broadcast(indices)) * math.prod(whole)


def _broadcast(tensors: Sequence[TensorSpec]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(tensor.shape for tensor in tensors))


def _guessed_results(use: OperatorUse, elementwise: bool) -> Sequence[TensorSpec] | None:
    tensors = [tensor for tensor in use.inputs if tensor.shape] or use.inputs
    if has_formula(use.name):
        return [TensorSpec(shape, None, tensors[0].dtype) for shape in result_shapes(use) or ()]
    if use.short == "cat" or (use.short.startswith("_foreach_") and not use.short.endswith(("norm", "max"))):
        return [tensor._replace(strides=None, address=None) for tensor in tensors_in(use.arguments[0])]
    if _SAME_SIZE.fullmatch(use.short):
        return [TensorSpec(tensors[0].shape, None, tensors[0].dtype)]
    if not elementwise or _GATHERING.fullmatch(use.short):
        return None
    types = [tensor.dtype for tensor in tensors if tensor.dtype]
    widest = max(types, key=lambda dtype: (dtype.floating, dtype.itemsize))
    return [TensorSpec(_broadcast(tensors), None, dtype_of("bool") if _COMPARING.fullmatch(use.short) else widest)]


def _total(tensors: Iterable[TensorSpec]) -> int:
    """`x * x` reads x once. Raises ValueError for a tensor of unknown type."""
    distinct = {t if t.address is not None else number: t.nbytes for number, t in enumerate(tensors) if not t.on_host}
    sizes = [size for size in distinct.values() if size is not None]
    if len(sizes) < len(distinct):
        raise ValueError
    return sum(sizes)
