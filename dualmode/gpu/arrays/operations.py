"""The protocol's arrays on CUDA. Every operation runs on CuPy's current stream."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import cupy
import numpy as np

from dualmode.dtypes import DType, dtype_of
from dualmode.errors import UsageError
from dualmode.gpu.arrays.libraries import LIBRARIES, Library, flat_buffers, hold, library_of, to_device
from dualmode.gpu.arrays.replicas import CudaReplicas, CudaSavedBytes, save
from dualmode.gpu.arrays.views import memory_order, reversed_layout, scalars, view_of
from dualmode.gpu.compile import load_cu
from dualmode.gpu.layout import Layout, Span
from dualmode.gpu.protocol import Array, Handle, Mismatch
from dualmode.runs.settings import Fill

_THREADS = 256
_BLOCKS_PER_SM = 16
_CHECKSUM_BYTES = 1 << 16  # for each block
_PROMOTED = {"fp8": "fp32", "fp8_e5m2": "fp32", "fp16": "fp32", "bf16": "fp32", "fp32": "fp64", "int8": "int64"}
_PROMOTED["complex64"] = "complex128"
_TOTALS = np.dtype(
    [("squares", "f8"), ("sentinel_squares", "f8")]
    + [(name, "u8") for name in ("largest", "finite", "sentinels", "wrong", "nans", "zeros")]
    + [("worst", "f8"), ("first_wrong_complement", "u8"), ("result_there", "f8"), ("reference_there", "f8")]
)


class CudaArrays:
    def __init__(self, index: int, sm_count: int) -> None:
        self._index = index
        self._kernels = load_cu("arrays.cu")
        self._max_blocks = _BLOCKS_PER_SM * sm_count

    def layout(self, value: object) -> Layout | None:
        owner = library_of(value)
        return owner.layout(value) if owner else None

    def tied(self, arrays: Sequence[Array]) -> list[bool]:
        history = any(getattr(array, "grad_fn", None) is not None for array in arrays)
        return [history and getattr(array, "requires_grad", False) for array in arrays]

    def hold(self, value: object) -> Handle | None:
        return hold(value, self._index)

    def flat_buffers(self, arrays: Sequence[Array]) -> list[Array]:
        return flat_buffers(arrays)

    def checksums(self, spans: Sequence[Span]) -> list[int]:
        if not spans:
            return []
        table = cupy.asarray(np.array([*spans, *[(0, 0)] * len(spans)], np.uint64))
        blocks = min(self._max_blocks, 1 + max(end - start for start, end in spans) // _CHECKSUM_BYTES)
        sums = table[len(spans) :]
        self._kernels.dualmode_checksum((len(spans), blocks), (_THREADS,), (np.uint64(table.data.ptr), sums))
        return list(sums.get().ravel()[: len(spans)].tolist())

    def save(self, spans: Sequence[Span]) -> list[CudaSavedBytes]:
        return save(spans)

    def random(self, shape: tuple[int, ...], dtype: DType, fill: Fill, seed: int, library: str) -> Array:
        array = LIBRARIES[library].empty(shape, dtype)
        self.refill(array, fill, seed)
        cupy.cuda.get_current_stream().synchronize()  # PyTorch may be on another stream
        return array

    def refill(self, array: Array, fill: Fill, seed: int) -> None:
        self._each("fill", [_scalars(array)], np.int32(get_args(Fill).index(fill)), np.uint64(seed % 2**64))

    def replicate(self, arrays: Sequence[Array], copies: int, windows: Mapping[int, int] | None = None) -> CudaReplicas:
        return CudaReplicas(arrays, [_owner(array) for array in arrays], copies, windows or {})

    def promote(self, array: Array) -> Array:
        dtype = _known_type(array)
        return self._copy(array, dtype_of(_PROMOTED.get(dtype.short, dtype.short)))

    def clone(self, value: object) -> Array:
        array = value if library_of(value) else to_device(value)
        return self._copy(array, _known_type(array))

    def assign(self, target: Array, source: Array, scale: float = 1.0, reverse: bool = False) -> None:
        origin = _owner(source).layout(source)
        self._each(
            "assign", [_scalars(target), scalars(reversed_layout(origin) if reverse else origin)], np.float64(scale)
        )

    def poison(self, array: Array, byte: int) -> None:
        layout = _scalars(array)
        self._each("poison", [layout], _repeated(byte, layout))

    def count_poison(self, array: Array, byte: int) -> int:
        layout, totals = _scalars(array), _new_totals()
        self._each("count_poison", [layout], _repeated(byte, layout), totals)
        return int(_read(totals)["wrong"]) * layout.itemsize // _owner(array).layout(array).itemsize

    def same(self, first: Array, second: Array) -> bool:
        totals = _new_totals()
        self._each("count_unequal", [_scalars(first), _scalars(second)], totals)
        return not _read(totals)["wrong"]

    def difference(self, result: Array, reference: Array, tolerance: float, floor: float) -> Mismatch:
        _known_type(result)
        got, want, totals = _scalars(result), _scalars(reference), _new_totals()
        if [n for n in got.shape if n != 1] != [n for n in want.shape if n != 1]:
            raise UsageError("One of the result and the reference is complex, and the other is not.")
        want = _with_shape(want, got.shape)
        self._each("largest", [want], totals)
        self._each("scale", [want], totals)
        self._each("compare", [got, want], np.float64(tolerance), np.float64(floor), totals)
        found = _read(totals)
        counts = (got.size, int(found["wrong"]), int(found["nans"]), int(found["zeros"]), float(found["worst"]))
        if not found["wrong"]:
            return Mismatch(*counts)
        order, flat = memory_order(got), 2**64 - 1 - int(found["first_wrong_complement"])
        self._kernels.dualmode_sample((1,), (1,), (view_of(got, order), view_of(want, order), np.int64(flat), totals))
        found = _read(totals)
        index = dict(zip(order, np.unravel_index(flat, [got.shape[axis] for axis in order]), strict=True))
        where = tuple(int(index[axis]) for axis in range(len(got.shape)))
        return Mismatch(*counts, where, float(found["result_there"]), float(found["reference_there"]))

    def _copy(self, array: Array, dtype: DType) -> Array:
        """In the original's order of axes, so that a column-major matrix stays one."""
        order = memory_order(_owner(array).layout(array))
        copy = _owner(array).empty(tuple(array.shape[axis] for axis in order), dtype)
        if order != sorted(order):
            back = tuple(order.index(axis) for axis in range(len(order)))
            copy = copy.transpose(back) if isinstance(copy, cupy.ndarray) else copy.permute(back)
        self.assign(copy, array)
        return copy.requires_grad_() if getattr(array, "requires_grad", False) else copy

    def _each(self, kernel: str, layouts: list[Layout], *args: object) -> None:
        """A kernel over the elements of arrays of one shape."""
        count, order = layouts[0].size, memory_order(layouts[0])
        if count:
            blocks = min(self._max_blocks, -(-count // _THREADS))
            views = [view_of(layout, order) for layout in layouts]
            self._kernels[f"dualmode_{kernel}"]((blocks,), (_THREADS,), (*views, np.int64(count), *args))


def _owner(array: Array) -> Library:
    owner = library_of(array)
    assert owner
    return owner


def _scalars(array: Array) -> Layout:
    return scalars(_owner(array).layout(array))


def _known_type(array: Array) -> DType:
    if (dtype := _owner(array).layout(array).dtype) is None:
        raise UsageError(f"dualmode cannot compute with arrays of {array.dtype}. Give the case a digest= for them.")
    return dtype


def _with_shape(layout: Layout, shape: tuple[int, ...]) -> Layout:
    """For shapes that differ only in axes of length 1."""
    strides = iter(stride for length, stride in zip(layout.shape, layout.strides, strict=True) if length != 1)
    matched = tuple(0 if length == 1 else next(strides) for length in shape)
    return Layout(layout.address, shape, matched, layout.itemsize, layout.dtype)


def _repeated(byte: int, layout: Layout) -> np.uint64:
    return np.uint64(int.from_bytes(bytes([byte]) * layout.itemsize))


def _new_totals() -> Array:
    return cupy.zeros(_TOTALS.itemsize, np.uint8)


def _read(totals: Array) -> Any:
    return totals.get().view(_TOTALS)[0]
