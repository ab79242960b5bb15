"""The protocol's arrays, on NumPy."""

import zlib

import numpy as np

from dualmode.dtypes import find_dtype
from dualmode.gpu.layout import Layout, copy_offsets, overlapping_groups
from dualmode.gpu.protocol import ALIGNMENT, Handle, Mismatch

PROMOTED = {"float16": "float32", "float32": "float64", "int8": "int64"}


def bytes_at(address, size):
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(type("Memory", (), {"__array_interface__": interface})())


def bits(array):
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(-1, array.itemsize)


def pool_for(group, whole):
    """Its rows are whole copies, each at the original's offset from ALIGNMENT."""
    pitch = ((group.end - group.start) // ALIGNMENT + 1) * ALIGNMENT
    memory = np.zeros(whole * pitch + ALIGNMENT, np.uint8)
    skew = (group.start - memory.ctypes.data) % ALIGNMENT
    return memory[skew : skew + whole * pitch].reshape(whole, pitch)


class Replicas:
    def __init__(self, arrays, layouts, copies, windows):
        self.originals = arrays
        self.groups = overlapping_groups(layouts)
        self.pools = [pool_for(group, min(windows.get(i, copies) for i in group.members)) for group in self.groups]
        self.sets = [[None] * len(arrays) for _ in range(copies)]
        for group, pool in zip(self.groups, self.pools, strict=True):
            for i in group.members:
                offset, model = layouts[i].address - group.start, arrays[i]
                for copy, origin in enumerate(copy_offsets(pool.shape[1], copies, len(pool), ALIGNMENT)):
                    self.sets[copy][i] = np.ndarray(model.shape, model.dtype, pool, origin + offset, model.strides)
        self.restore(range(len(arrays)))

    def restore(self, indices):
        for group, pool in zip(self.groups, self.pools, strict=True):
            if set(indices) & set(group.members):
                pool[:, : group.end - group.start] = bytes_at(group.start, group.end - group.start)


class SavedBytes:
    def __init__(self, start, end):
        self.memory = bytes_at(start, end - start)
        self.update()

    def update(self):
        self.values = self.memory.copy()

    def restore(self):
        self.memory[:] = self.values


class NumpyArrays:
    def layout(self, value):
        if not isinstance(value, np.ndarray):
            return None
        return Layout(value.ctypes.data, value.shape, value.strides, value.itemsize, find_dtype(value.dtype))

    def tied(self, arrays):
        return [False] * len(arrays)

    def hold(self, value):
        return Handle(value) if isinstance(value, np.ndarray) else None

    def flat_buffers(self, arrays):
        return []

    def checksums(self, spans):
        return [zlib.crc32(bytes_at(start, end - start)) for start, end in spans]

    def save(self, spans):
        return [SavedBytes(*span) for span in spans]

    def random(self, shape, dtype, fill, seed, library):
        array = np.empty(shape, dtype.name)
        self.refill(array, fill, seed)
        return array

    def refill(self, array, fill, seed):
        rng = np.random.default_rng(seed)
        values = {"uniform": rng.uniform(-1, 1, array.shape), "normal": rng.normal(size=array.shape), "zeros": 0}[fill]
        if array.dtype.kind != "f":
            values = np.rint(np.clip(values * (32 if fill == "normal" else 127), -127, 127))
        array[...] = np.abs(values) if array.dtype.kind == "u" else values

    def replicate(self, arrays, copies, windows=None):
        return Replicas(arrays, [self.layout(array) for array in arrays], copies, windows or {})

    def promote(self, array):
        return array.astype(PROMOTED.get(array.dtype.name, array.dtype))

    def clone(self, value):
        return np.array(value)

    def assign(self, target, source, scale=1.0, reverse=False):
        target[...] = scale * (np.flip(source) if reverse else source)

    def poison(self, array, byte):
        array[...] = np.full(array.itemsize, byte, np.uint8).view(array.dtype)[0]

    def count_poison(self, array, byte):
        return int((bits(array) == byte).all(axis=1).sum())

    def same(self, first, second):
        return np.array_equal(bits(first), bits(second))

    def difference(self, result, reference, tolerance, floor):
        with np.errstate(all="ignore"):
            got, want = np.atleast_1d(result).astype(float), np.atleast_1d(reference).astype(float)
            finite = want[np.isfinite(want)]
            largest = np.abs(finite).max(initial=0)
            if largest >= 1e4 and (ordinary := finite[np.abs(finite) <= 0.99 * largest]).any():
                finite = ordinary
            scale = np.sqrt(np.mean(finite**2)) if finite.size else 0
            gap = np.abs(got - want)
            error = np.nan_to_num(gap / (np.abs(want) + scale), nan=np.inf, posinf=np.inf)
            error[(got == want) | (np.isnan(got) & np.isnan(want)) | (gap <= floor)] = 0
        wrong = np.argwhere(error > tolerance)
        where = tuple(map(int, wrong[(wrong @ np.abs(got.strides)).argmin()])) if len(wrong) else None
        there = (where, float(got[where]), float(want[where])) if where else ()
        counts = (got.size, len(wrong), int(np.isnan(got).sum()), int((got == 0).sum()))
        return Mismatch(*counts, float(error.max(initial=0)), *there)
