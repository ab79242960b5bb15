"""An operator's FLOPs, and the arithmetic in which its kernels did them.

PyTorch's own count is used where there is one. The formulas here are for the operators that it lacks or miscounts, and
for traces, which are read without PyTorch. Like it, they count only matrix products, convolutions and attention.
"""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from dualmode.attribution.tensors import OperatorUse, TensorSpec
from dualmode.runs.steps import MATH_OF_DTYPE, Math

# The position of the left factor; the right one follows it.
_PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "_int_mm", "_scaled_mm"), 0),
    **dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv", "_addmm_activation"), 1),
}
# The positions of the query and of is_causal.
_ATTENTION = {
    "_scaled_dot_product_flash_attention": (0, 4),
    "_scaled_dot_product_efficient_attention": (0, 6),
    "_scaled_dot_product_cudnn_attention": (0, 6),
    "_scaled_dot_product_flash_attention_backward": (1, 11),
    "_scaled_dot_product_efficient_attention_backward": (1, 11),
    "_scaled_dot_product_cudnn_attention_backward": (1, 14),
}
# PyTorch counts a weight's gradient as if there were no groups, and takes these attentions' sequence for their heads.
_MISCOUNTED = re.compile(r"convolution_backward|_(flash|efficient)_attention_(forward|backward)")
_BACKWARD_ATTENTION = 2.5  # five products for the forward pass's two, since it computes the scores again
_MATH: dict[str, Math] = {**MATH_OF_DTYPE, "fp8_e5m2": "fp8"}
_ON_TENSOR_CORES: dict[Math, Math] = {"fp32": "tf32", "fp64": "fp64-tensor"}
_TENSOR_KERNEL = re.compile(r"tf32|tensorop|tensor\d+x|[sd]1688|[sd]884|nvjet|wmma|wgmma|fmha_cutlass")


def has_formula(name: str) -> bool:
    return name.startswith("aten::") and name.removeprefix("aten::").removesuffix("_") in _FORMULAS


def torchs_count(use: OperatorUse) -> float | None:
    return None if _MISCOUNTED.fullmatch(use.short) else use.flops


def count_flops(use: OperatorUse) -> float | None:
    """A causal mask lets a kernel skip the scores above the diagonal, which PyTorch counts."""
    try:
        flops = torchs_count(use) or (_FORMULAS[use.short](use) if has_formula(use.name) else None)
        return (flops and flops * (_unmasked_share(use) if use.short in _ATTENTION else 1)) or None
    except (AttributeError, IndexError, TypeError, ValueError, ZeroDivisionError):  # a trace lacks some arguments
        return None


def arithmetic(use: OperatorUse, kernels: Iterable[str]) -> Math | None:
    """By the factors' type, which autocast has settled by now. The kernel's name tells tf32 from fp32."""
    factor = use.arguments[_PRODUCTS[use.short]] if use.short in _PRODUCTS else next(iter(use.inputs), None)
    plain = _MATH.get(factor.dtype.short) if isinstance(factor, TensorSpec) and factor.dtype else None
    return _ON_TENSOR_CORES[plain] if plain in _ON_TENSOR_CORES and any(map(_TENSOR_KERNEL.search, kernels)) else plain


def result_shapes(use: OperatorUse) -> list[tuple[int, ...]] | None:
    """For an operator with a formula, whose results a trace does not hold."""
    arguments: Any = use.arguments
    if use.short in _PRODUCTS:
        left, right = (tensor.shape for tensor in arguments[_PRODUCTS[use.short] :][:2])
        return [(*left[use.short == "addbmm" : -1], *right[-1:] * (len(right) > 1))]
    if use.short in _ATTENTION:
        query, key, value = _query_key_value(use)
        return [query, key, value] if use.short.endswith("backward") else [(*query[:-1], value[-1])]
    if use.short == "convolution":
        return [_convolved(use)]
    if use.short == "convolution_backward":
        return [tensor.shape for tensor, wanted in zip(arguments[1:3], arguments[10], strict=False) if wanted]
    return None


def _product(use: OperatorUse) -> float:
    arguments: Any = use.arguments
    left, right = arguments[_PRODUCTS[use.short] :][:2]
    return float(2 * left.size * (right.shape[-1] if len(right.shape) > 1 else 1))


def _query_key_value(use: OperatorUse) -> list[tuple[int, ...]]:
    arguments: Any = use.arguments
    return [tensor.shape for tensor in arguments[_ATTENTION[use.short][0] :][:3]]


def _attention(use: OperatorUse) -> float:
    query, key, value = _query_key_value(use)
    flops = 2.0 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])
    return flops * _BACKWARD_ATTENTION if use.short.endswith("backward") else flops


def _unmasked_share(use: OperatorUse) -> float:
    causal = use.arguments[_ATTENTION[use.short][1]]
    if causal is None:
        raise ValueError
    rows, columns = (shape[-2] for shape in _query_key_value(use)[:2])
    if not causal:
        return 1.0
    side = min(rows, columns)
    # Flash attention's mask ends in the bottom right corner, and the others' begins in the top left.
    whole = (columns - side) * side if "flash" in use.short else (rows - side) * side
    return (side * (side + 1) / 2 + whole) / (rows * columns)


def _convolved(use: OperatorUse) -> tuple[int, ...]:
    arguments: Any = use.arguments
    image, weight, _, *steps, transposed, extra, groups = arguments
    axes = len(image.shape) - 2
    each = (list(values) * axes if len(values) == 1 else values for values in (*steps, extra))
    lengths = [
        (length - 1) * stride - 2 * pad + gap * (window - 1) + more + 1
        if transposed
        else (length + 2 * pad - gap * (window - 1) - 1) // stride + 1
        for length, window, stride, pad, gap, more in zip(image.shape[2:], weight.shape[2:], *each, strict=True)
    ]
    return (image.shape[0], weight.shape[1] * groups if transposed else weight.shape[0], *lengths)


def _convolution(use: OperatorUse) -> float:
    arguments: Any = use.arguments
    image, weight, transposed = arguments[0], arguments[1], arguments[6]
    return _sliding(image.shape if transposed else _convolved(use), weight)


def _convolution_backward(use: OperatorUse) -> float:
    arguments: Any = use.arguments
    gradient, image, weight = arguments[:3]
    return _sliding((image if arguments[7] else gradient).shape, weight) * sum(map(bool, arguments[10][:2]))


def _sliding(places: tuple[int, ...], weight: TensorSpec) -> float:
    return 2.0 * places[0] * math.prod(places[2:]) * weight.size


_FORMULAS: dict[str, Callable[[OperatorUse], float]] = {
    **dict.fromkeys(_PRODUCTS, _product),
    **dict.fromkeys(_ATTENTION, _attention),
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
}
