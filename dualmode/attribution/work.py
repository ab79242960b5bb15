"""What one call of an operator had to do, from its arguments and from the kernels that it launched."""

import re
from collections.abc import Sequence
from functools import lru_cache

from dualmode.attribution.flops import arithmetic, count_flops
from dualmode.attribution.tensors import OperatorUse, TensorSpec, tensors_in
from dualmode.attribution.traffic import count_bytes
from dualmode.runs.steps import Movement, OperatorCall

_ELEMENTWISE = re.compile(r"elementwise_kernel|^cupy_\w+__")
_REDUCING = re.compile(r"\breduce_kernel<|^cupy_(sum|mean|max|min|prod)\b")
# By the name of a kernel or of a copy, in the spelling of any profiler. The first match counts.
_MOVING: tuple[tuple[Movement, re.Pattern[str]], ...] = (
    ("transfer", re.compile(r"^memcpy (HtoD|DtoH|Host-to-Device|Device-to-Host)")),
    ("layout", re.compile(r"nchwToNhwc|nhwcToNchw|ncdhwToNdhwc|ndhwcToNcdhw|tensorTransformGeneric")),
    ("cast", re.compile(r"float16_copy_kernel|float8_copy_kernel|direct_copy_kernel.*LoadWithCast")),
    (
        "copy",
        re.compile(
            r"^memcpy( DtoD| Device-to-Device|\d+(_post)?$)|direct_copy_kernel|CatArrayBatchedCopy|^cupy_copy__"
        ),
    ),
)
_COPYING = ("copy", "_foreach_copy", "clone", "_to_copy", "contiguous", "to")


def is_fusable(kernel: str) -> bool:
    """An elementwise kernel or a plain reduction, which a compiler can join with its neighbours."""
    return bool(_ELEMENTWISE.search(kernel) or _REDUCING.search(kernel))


@lru_cache(maxsize=4096)
def kernel_movement(kernel: str) -> Movement | None:
    return next((movement for movement, pattern in _MOVING if pattern.search(kernel)), None)


def operator_call(
    site: int, use: OperatorUse | None, kernels: Sequence[str], visit: int = 0, sources: tuple[int, ...] | None = None
) -> OperatorCall:
    """`kernels` names its kernels, copies and memsets. A transfer has no bytes, since DRAM is not its roof."""
    movements = list(map(kernel_movement, kernels))
    sparse = use is not None and use.results is not None and any(tensor.dtype is None for tensor in use.inputs)
    if use is None or sparse or "transfer" in movements:
        return OperatorCall(site=site, visit=visit, sources=sources)
    flops = count_flops(use)
    moved = count_bytes(use, elementwise=all(_ELEMENTWISE.search(name) or kernel_movement(name) for name in kernels))
    return OperatorCall(
        site=site,
        visit=visit,
        flops=flops,
        bytes=(moved and float(moved.read + moved.written)) or None,
        written_bytes=(moved and float(moved.written)) or None,
        math=arithmetic(use, kernels) if flops else None,
        movement=_movement(use) if use.short in _COPYING and use.name.startswith("aten::") else None,
        sources=sources,
    )


def _movement(use: OperatorUse) -> Movement | None:
    """The arguments tell a cast from a copy more surely than a kernel's name does."""
    tensors = [head for each in (*use.arguments, use.results) if (head := next(tensors_in(each), None))]
    if len(tensors) < 2 or not (tensors[0].dtype and tensors[1].dtype):
        return None
    if tensors[0].dtype != tensors[1].dtype:
        return "cast"
    orders = [_axis_order(tensor) for tensor in tensors[:2]]
    shared = set(orders[0]) & set(orders[1])
    first, second = ([axis for axis in order if axis in shared] for order in orders)
    return "copy" if first == second else "layout"


def _axis_order(tensor: TensorSpec) -> list[int]:
    """Counted from the last axis, the one with the longest stride first."""
    axes = zip(reversed(tensor.shape), reversed(tensor.strides or ()), strict=False)
    strides = {axis: stride for axis, (length, stride) in enumerate(axes) if length > 1 and stride}
    return sorted(strides, key=lambda axis: -strides[axis])
