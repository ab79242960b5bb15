"""The protocol's arrays, on NumPy."""

import zlib
from contextlib import nullcontext

import numpy as np

from dualmode.dtypes import find_dtype
from dualmode.gpu.layout import Layout, copy_offsets, overlapping_groups
from dualmode.gpu.mismatch import ErrorSums, Mismatch
from dualmode.gpu.protocol import ALIGNMENT, GUARD_BYTES, Handle, Observed

PROMOTED = {"float16": "float32", "float32": "float64", "int8": "int64"}


def bytes_at(address, size):
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(type("Memory", (), {"__array_interface__": interface})())


def bits(array):
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(-1, array.itemsize)


def pool_for(group, whole):
    """Its rows are whole copies, each at the original's offset from ALIGNMENT."""
    pitch = ((group.end - group.start) // ALIGNMENT + 1) * ALIGNMENT
    memory = np.zeros(whole * pitch + ALIGNMENT + 2 * GUARD_BYTES, np.uint8)
    skew = GUARD_BYTES + (group.start - memory.ctypes.data) % ALIGNMENT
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
        self.margins = []
        for group, pool in zip(self.groups, self.pools, strict=True):
            start, end = pool.ctypes.data, pool[-1].ctypes.data + group.end - group.start
            self.margins.append((group.members, (start - GUARD_BYTES, start), (end, end + GUARD_BYTES)))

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


class Draws:
    """NumPy's global generator stands for PyTorch's."""

    def __init__(self):
        self.state = np.random.get_state()

    @property
    def moved(self):
        now = np.random.get_state()
        return now[2] != self.state[2] or not np.array_equal(now[1], self.state[1])

    def rewind(self):
        np.random.set_state(self.state)


def errors_of(result, reference, floor):
    """Also the two as floats, the scale, and which elements of the reference it counts."""
    got, want = (np.stack([a.real, a.imag], -1) if np.iscomplexobj(a) else a for a in (result, reference))
    got, want = np.atleast_1d(got).astype(float), np.atleast_1d(want).astype(float)
    want = want.reshape(got.shape)
    counted = np.isfinite(want)
    overflows = {"float16": 65000, "float32": 3.3e38}.get(np.asarray(result).dtype.name, np.inf)
    largest = np.abs(want[counted]).max(initial=0)
    if largest >= 1e4 and want[ordinary := counted & (np.abs(want) <= 0.99 * largest)].any():
        counted = ordinary
    scale = np.sqrt(np.mean(np.minimum(want[counted] ** 2, 1e290))) if counted.any() else 0
    want = np.where(np.isinf(got) & (got * want > 0) & (np.abs(want) > overflows), got, want)
    gap = np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, np.abs(got - want))
    error = np.nan_to_num(gap / (np.abs(want) + scale), nan=np.inf, posinf=np.inf)
    error[gap <= floor] = 0
    return error, gap, got, want, scale, counted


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

    def clone(self, value, dtype=None):
        return np.array(value, dtype and dtype.name)

    def to_host(self, array):
        return array.astype("float32" if array.dtype == "float16" else array.dtype)

    def assign(self, target, source, scale=1.0, reverse=False, least=None):
        values = source if least is None else least + np.abs(source)
        values = np.flip(values) if reverse else values
        target[...] = values if scale == 1 else scale * values.astype(float)

    def jitter(self, array, share, seed):
        values = array.astype(float)
        sizes, finite = np.abs(values), np.isfinite(values)
        moved = sizes * (1 + share * np.random.default_rng(seed).uniform(-1, 1, array.shape))
        moved = np.copysign(np.minimum(moved, sizes[finite].max(initial=0)), values)
        array[...] = np.where(finite & (sizes != 1), moved, values)

    def poison(self, array, byte):
        array[...] = np.full(array.itemsize, byte, np.uint8).view(array.dtype)[0]

    def count_poison(self, array, byte):
        return int((bits(array) == byte).all(axis=1).sum())

    def same(self, first, second):
        return np.array_equal(bits(first), bits(second))

    @np.errstate(all="ignore")
    def difference(self, result, reference, tolerance, floor):
        error, gap, got, want, scale, counted = errors_of(result, reference, floor)
        wrong, finite = np.argwhere(error > tolerance), np.isfinite(got) & np.isfinite(want)
        where = tuple(map(int, wrong[(wrong @ np.abs(got.strides)).argmin()])) if len(wrong) else None
        pairs = finite & counted
        size, miss = want[pairs] / (scale or 1), (got - want)[pairs] / (scale or 1)
        parts = [pairs, abs(size), size**2, size**4, miss, abs(miss), miss**2, miss[error[pairs] > tolerance] ** 2]
        return Mismatch(
            elements=got.size,
            wrong=len(wrong),
            unequal=int((gap != 0).sum()),
            nans=int(np.isnan(got).sum()),
            zeros=int((got == 0).sum()),
            not_finite=int((~finite & np.isfinite(want)).sum()),
            worst_error=float(error.max(initial=0)),
            worst_finite_error=float(error[finite].max(initial=0)),
            scale=float(scale),
            largest=float(np.abs(want[np.isfinite(want)]).max(initial=0)),
            sums=ErrorSums(*(float(part.sum()) for part in (*parts, miss * size))),
            first_wrong=where,
            result_there=float(got[where]) if where else None,
            reference_there=float(want[where]) if where else None,
        )

    @np.errstate(all="ignore")
    def wrong_elements(self, result, reference, tolerance, floor):
        return errors_of(result, reference, floor)[0] > tolerance

    def paint(self, guards):
        for (start, end), byte in guards:
            bytes_at(start, end - start)[:] = byte

    def count_repainted(self, guards):
        return [int((bytes_at(start, end - start) != byte).sum()) for (start, end), byte in guards]

    def guarding(self, byte, most_bytes):
        return nullcontext([])

    def observing(self, unset_marked=False):
        return nullcontext(Observed())

    def draws(self):
        return Draws()
