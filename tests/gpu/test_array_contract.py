"""What `timing` and `checking` rely on, asked alike of the scripted arrays and of CuPy's and PyTorch's."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from dualmode.dtypes import dtype_of
from dualmode.gpu.protocol import ALIGNMENT, GUARD_BYTES, Guard
from tests.scripted.arrays import NumpyArrays

NAN, INF = math.nan, math.inf


def counted(elements, wrong, nans, zeros, worst_error, first_wrong=None, result_there=None, reference_there=None):
    return locals()


def counts_of(found):
    return {name: getattr(found, name) for name in counted(*[0] * 5)}


@pytest.fixture(params=["scripted", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "torch"))])
def side(request):
    """`put` takes values to the side's memory, and `get` brings them back."""
    if (library := request.param) == "scripted":
        arrays, upload, get = NumpyArrays(), np.array, np.array
    elif library == "cupy":
        arrays, upload, get = (
            request.getfixturevalue("arrays"),
            request.getfixturevalue("cp").asarray,
            lambda a: a.get(),
        )
    else:
        torch = request.getfixturevalue("torch")
        arrays, upload, get = (
            request.getfixturevalue("arrays"),
            lambda a: torch.tensor(a).cuda(),
            lambda a: a.cpu().numpy(),
        )

    def put(values, dtype="float32"):
        return upload(np.array(values, dtype))

    def random(shape, dtype="float32", fill="uniform", seed=1):
        return arrays.random(shape, dtype_of(dtype), fill, seed, library)

    return SimpleNamespace(arrays=arrays, put=put, get=get, random=random)


def test_a_layout_is_in_bytes_and_only_an_array_has_one(side):
    base = side.random((4, 6), "float16")
    whole, view = side.arrays.layout(base), side.arrays.layout(base[1:, ::2].T)
    assert (view.shape, view.strides, view.itemsize, view.dtype.name) == ((3, 3), (4, 12), 2, "float16")
    assert view.address - whole.address == 12
    assert [side.arrays.layout(value) for value in (1.0, [1.0], "text", None)] == [None] * 4
    assert side.arrays.tied([base, base]) == [False, False]


def test_random_values_follow_their_seed_and_distribution(side):
    first, again, other = (side.get(side.random((1 << 16,), fill="normal", seed=seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.02
    assert first.std() == pytest.approx(1, rel=0.02)
    assert not side.get(side.random((9,), fill="zeros")).any()


@pytest.mark.parametrize(("dtype", "low", "high"), [("float32", -1, 1), ("int8", -127, 127), ("uint8", 0, 127)])
def test_uniform_values_fill_their_types_range(side, dtype, low, high):
    values = side.get(side.random((1 << 16,), dtype))
    assert (values.min(), values.max()) == pytest.approx((low, high), abs=0.01)


def test_refilling_a_view_leaves_the_rest(side):
    base = side.put(np.full(64, 5))
    side.arrays.refill(base[::2], "uniform", 3)
    values = side.get(base)
    assert (abs(values[::2]) <= 1).all()
    assert (values[1::2] == 5).all()


def test_copies_keep_values_strides_alignment_and_overlap(side):
    base, layout = side.random((64, 48)), side.arrays.layout
    views = [base[1:, 1::2], base.T, base[5]]
    sets = side.arrays.replicate(views, 5).sets
    for copies in sets:
        for view, copy in zip(views, copies, strict=True):
            old, new = layout(view), layout(copy)
            assert (new.strides, new.address % ALIGNMENT) == (old.strides, old.address % ALIGNMENT)
            assert new.address - layout(copies[1]).address == old.address - layout(base).address
            assert side.arrays.same(copy, view)
    assert len({layout(base).address, *(layout(copies[1]).address for copies in sets)}) == 6


def test_restoring_gives_the_named_arrays_copies_the_originals_present_values(side):
    originals = [side.put([1, 2]), side.put([3, 4])]
    replicas = side.arrays.replicate(originals, 3)
    for original in originals:
        side.arrays.assign(original, side.put([8, 9]))
    replicas.restore([1])
    assert [[side.get(copy).tolist() for copy in copies] for copies in replicas.sets] == [[[1, 2], [8, 9]]] * 3


@pytest.mark.parametrize(
    ("dtype", "wider"),
    [("float16", "float32"), ("float32", "float64"), ("float64", "float64"), ("int8", "int64"), ("int32", "int32")],
)
def test_promoting_copies_into_the_next_precision(side, dtype, wider):
    original = side.put([1, -2, 3], dtype)
    promoted = side.arrays.promote(original)
    side.arrays.poison(original, 0)
    assert (side.get(promoted).dtype.name, side.get(promoted).tolist()) == (wider, [1, -2, 3])


def test_a_clone_is_dense_and_independent_and_may_come_from_the_host(side):
    base = side.put([1, 2, 3, 4])
    clone = side.arrays.clone(base[::2])
    side.arrays.poison(base, 0)
    assert (side.get(clone).tolist(), side.arrays.layout(clone).strides) == ([1, 3], (4,))
    assert side.arrays.same(side.arrays.clone(np.array([1, 3], "float32")), clone)
    assert side.arrays.layout(side.arrays.clone(2.5)).shape == ()


def test_assigning_scales_reverses_and_converts(side):
    target = side.put(np.zeros((2, 2)), "float16")
    side.arrays.assign(target, side.put([[1, 2], [3, 4]]), scale=-0.5, reverse=True)
    assert side.get(target).tolist() == [[-2, -1.5], [-1, -0.5]]


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "complex64"])
def test_poison_is_counted_in_elements(side, dtype):
    base = side.put(np.ones(10), dtype)
    side.arrays.poison(base[::3], 0xA5)
    assert [side.arrays.count_poison(base, byte) for byte in (0xA5, 0xFF)] == [4, 0]


def test_sameness_is_of_bits(side):
    assert side.arrays.same(side.put([NAN, 1]), side.put([NAN, 1]))
    assert not side.arrays.same(side.put([0.0, 1]), side.put([-0.0, 1]))


@pytest.mark.parametrize(
    ("got", "want", "floor", "expected"),
    [
        ([1, NAN, INF, 0], [1, NAN, INF, 0], 0, counted(4, 0, 1, 1, 0.0)),
        ([1, 1, 3, 5], [1, 1, 1, 1], 0, counted(4, 2, 0, 0, 2.0, (2,), 3.0, 1.0)),
        ([1, 1.25], [1, 1], 0.25, counted(2, 0, 0, 0, 0.0)),
        ([1, INF], [1, 1], 0, counted(2, 1, 0, 0, INF, (1,), INF, 1.0)),
        ([1, 1], [1, -INF], 0, counted(2, 1, 0, 0, INF, (1,), 1.0, -INF)),
        ([0, 0.5], [0, 0], 0, counted(2, 1, 0, 1, INF, (1,), 0.5, 0.0)),
        # A mask's -1e9 is left out of the scale, unless there is nothing else.
        ([-1e9, -1e9, 1, 1.5], [-1e9, -1e9, 1, 1], 0, counted(4, 1, 0, 0, 0.25, (3,), 1.5, 1.0)),
        ([-1e9], [-2e9], 0, counted(1, 1, 0, 0, 0.25, (0,), -1e9, -2e9)),
    ],
)
def test_a_difference_is_relative_to_the_element_and_the_references_scale(side, got, want, floor, expected):
    assert counts_of(side.arrays.difference(side.put(got), side.put(want, "float64"), 1e-4, floor)) == expected


def test_a_nan_where_a_number_belongs_is_wrong(side):
    found = side.arrays.difference(side.put([1, NAN]), side.put([1, 1]), 1e-4, 0)
    assert (found.wrong, found.nans, found.worst_error, found.first_wrong) == (1, 1, INF, (1,))


def test_the_first_wrong_element_is_the_first_in_the_results_memory(side):
    got = np.ones((50, 30))
    got[7, 11], got[8, 2] = 3, 2
    found = side.arrays.difference(side.put(got).T, side.put(np.ones((30, 50)), "float64"), 1e-4, 0)
    assert counts_of(found) == counted(1500, 2, 0, 0, 1.0, (11, 7), 3.0, 1.0)


def test_a_checksum_follows_every_byte_of_its_span_and_saved_bytes_come_back(side):
    base = side.put(np.arange(70_000) % 251, "uint8")
    start = side.arrays.layout(base).address
    spans = [(start + 3, start + 9), (start + 11, start + 69_990)]
    before, saved = side.arrays.checksums(spans), side.arrays.save(spans)
    for position, changed in {2: [0, 0], 3: [1, 0], 9: [0, 0], 11: [0, 1], 500: [0, 1], 69_989: [0, 1]}.items():
        base[position] += 1
        assert [int(now != then) for now, then in zip(side.arrays.checksums(spans), before, strict=True)] == changed
        for each in saved:
            each.restore()
        assert side.arrays.checksums(spans) == before


def test_a_held_array_is_itself_and_nothing_else_is_held(side):
    array = side.random((4, 6))[1:]
    assert side.arrays.layout(side.arrays.hold(array).contents) == side.arrays.layout(array)
    assert [side.arrays.hold(value) for value in (1.0, [array], None)] == [None] * 3


def test_windows_lie_between_two_true_copies(side):
    table = side.put(np.arange(4096))
    copies = [side.get(only) for (only,) in side.arrays.replicate([table], 5, {0: 2}).sets]
    assert [np.array_equal(copy, side.get(table)) for copy in copies] == [True, False, False, False, True]
    assert [copy[0] for copy in copies] == [0, 1024, 2048, 3072, 0]


def test_the_errors_as_a_whole_leave_out_what_is_not_finite(side):
    want = np.linspace(-3, 5, 10_001)
    got = 1.25 * want
    got[:2] = NAN, INF
    found = side.arrays.difference(side.put(got, "float64"), side.put(want, "float64"), 0.1, 0)
    assert (found.rms_error, found.mean_error, found.bias) == pytest.approx((0.25, 0.25, 0.25))
    assert (found.not_finite, found.unequal, found.largest, found.sums.pairs) == (2, np.sum(got != want), 5, 9999)
    assert found.scale == pytest.approx(np.sqrt(np.mean(want**2)))
    assert found.worst_finite_error == pytest.approx(1.25 / (5 + found.scale))
    assert found.effective_elements == pytest.approx(np.sum(want[2:] ** 2) ** 2 / np.sum(want[2:] ** 4))


def test_the_wrong_elements_have_the_results_indices(side):
    got = np.ones((5, 3, 2))
    got[4, 1, 0] = 2
    marks = side.arrays.wrong_elements(side.put(got)[1:].swapaxes(0, 2), side.put(np.ones((2, 3, 4))), 1e-4, 0)
    assert np.argwhere(marks).tolist() == [[0, 1, 3]]


def test_a_jitter_is_small_follows_its_seed_and_keeps_special_values(side):
    values = np.array([0, 1, -1, INF, *np.linspace(-8, 8, 1000)], "float32")
    first, again = side.put(values), side.put(values)
    for array in (first, again):
        side.arrays.jitter(array, 0.01, 3)
    moved = side.arrays.to_host(first)
    assert side.arrays.same(first, again)
    assert (moved[:4].tolist(), abs(moved[4:]).max() <= 8) == ([0, 1, -1, INF], True)
    assert 0.009 < abs(moved[4:] / values[4:] - 1).max() < 0.0101


def test_assigning_can_drop_the_signs(side):
    target = side.put([0, 0])
    side.arrays.assign(target, side.put([-1, 2]), scale=-4, least=1)
    assert side.get(target).tolist() == [-8, -12]


def test_margins_touch_the_outer_copies_and_keep_their_paint(side):
    replicas = side.arrays.replicate([side.put(np.ones(1001), "float16")], 3)
    ((members, before, after),) = replicas.margins
    first, last = (side.arrays.layout(replicas.sets[copy][0]).span for copy in (0, -1))
    assert (members, before, after) == ((0,), (first[0] - GUARD_BYTES, first[0]), (last[1], last[1] + GUARD_BYTES))
    guards = [Guard(before, 1), Guard(after, 2)]
    side.arrays.paint(guards)
    replicas.restore([0])
    side.arrays.paint([Guard((after[0] + 5, after[0] + 8), 9)])
    assert side.arrays.count_repainted(guards) == [0, 3]
    assert side.get(replicas.sets[-1][0]).tolist() == [1] * 1001


def test_an_infinity_is_right_only_beyond_the_types_range(side):
    got = side.put([INF, -INF, INF, INF], "float16")
    found = side.arrays.difference(got, side.put([7e4, -1e9, -7e4, 6e4]), 0.01, 0)
    assert (found.wrong, found.not_finite, found.first_wrong) == (2, 2, (2,))
