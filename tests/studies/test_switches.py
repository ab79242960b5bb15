import math
import random

import pytest

from dualmode.runs.records import TracedKernel, Work
from dualmode.studies.switches import SwitchPoints, switch_points
from tests.results.runs import published
from tests.studies.groups import group, timed


def row(m, n, k, tflops, kernels="a", axes=None, moved=None, **fields):
    params, work = {"m": m, "n": n, "k": k, "dtype": "fp16", **(axes or {})}, Work(flops=2 * m * n * k, bytes=moved)
    return timed("gemm", params, work.flops / tflops / 1e6, work, kernels=tuple(kernels.split()), **fields)


def square(size, *args, **kwargs):
    return row(size, size, size, *args, **kwargs)


def analyse(*rows):
    return switch_points(group(*rows))


SWEEP = [square(1024, 300), square(2048, 600, "b"), square(2112, 400, "b"), square(2176, 560, "c reduce")]


def test_m_n_and_k_that_move_together_are_one_sweep():
    (sweep,) = analyse(*reversed(SWEEP)).sweeps
    assert (sweep.title, sweep.axis) == ("gemm", "m = n = k")
    assert [(row.axes["m"], round(row.tflops)) for row in sweep.rows] == [
        (1024, 300),
        (2048, 600),
        (2112, 400),
        (2176, 560),
    ]


def test_a_switch_is_where_the_kernel_names_change():
    (sweep,) = analyse(*SWEEP).sweeps
    assert [(step.sizes, step.after.kernel_names) for step in sweep.switches] == [
        ((1024, 2048), ("b",)),
        ((2112, 2176), ("c", "reduce")),
    ]


def test_a_size_without_kernel_names_is_no_switch():
    (sweep,) = analyse(square(64, 1), square(128, 2, ""), square(192, 3), square(256, 4, "b")).sweeps
    assert [switch.sizes for switch in sweep.switches] == [(192, 256)]


def test_a_cliff_gives_the_drop_and_no_cause_that_the_rows_do_not_show():
    (cliff,) = analyse(*SWEEP).sweeps[0].cliffs
    assert cliff.drop_pct == pytest.approx(100 / 3)
    assert (cliff.sizes, tuple(map(round, cliff.rates)), cliff.causes) == ((2048, 2112), (600, 400), ())


def causes(*rows):
    return {cliff.sizes[1]: cliff.causes for _, cliff, _ in analyse(*rows).cliffs}


def test_alignment_is_blamed_unless_the_next_aligned_size_is_as_slow():
    start = square(512, 300), square(1024, 600)
    assert causes(*start, square(1028, 100), square(1032, 590)) == {1028: ("not a multiple of 8",)}
    assert causes(*start, square(1032, 300), square(1040, 590)) == {1032: ("not a multiple of 16",)}
    assert causes(*start, square(1028, 100), square(1032, 101)) == {1028: ()}
    assert causes(square(511, 300), square(1023, 600), square(1025, 100)) == {1025: ()}


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("nvjet_sm90_hsh_128x64", "cutlass_75_tensorop_f16_align1", "falls back to a kernel for sm_75"),
        ("sm90_xmma_gemm", "sm80_xmma_gemm", "falls back to a kernel for sm_80"),
        ("sm80_xmma_gemm", "sm90_xmma_gemm", "another kernel runs"),
        ("prism90", "prism64", "another kernel runs"),
    ],
)
def test_a_change_of_kernel_is_a_cause(before, after, cause):
    assert causes(square(512, 300, before), square(1024, 600, before), square(2048, 300, after)) == {2048: (cause,)}


@pytest.mark.parametrize(("cache", "blamed"), [("warm", True), ("cold", False)])
def test_warm_arrays_that_outgrow_the_l2_are_a_cause(cache, blamed):
    rates = ((1 << 22, 6000), (1 << 24, 8000), (1 << 27, 4000))
    rows = (timed("copy", {"n": n}, n / gbps / 1e3, Work(bytes=n, input_bytes=n), cache=cache) for n, gbps in rates)
    assert causes(*rows) == {1 << 27: ("the arrays (134 MB) no longer stay in the 62.9 MB L2 cache",) * blamed}


def test_a_falling_clock_is_a_cause_if_it_explains_half_of_the_fall():
    start = square(1024, 300), square(2048, 600)
    assert causes(*start, square(4096, 500, clock_mhz=1700.0)) == {
        4096: ("the SM clock falls from 1,980 to 1,700 MHz",)
    }
    assert causes(*start, square(4096, 300, clock_mhz=1700.0)) == {4096: ()}


def test_a_finding_that_only_the_slower_size_has_is_a_cause():
    def launched(n, blocks, time_us):
        kernel = TracedKernel(
            name="k", launches=1, time_us=time_us, grid=(blocks, 1, 1), block=(256, 1, 1), registers=32
        )
        return timed("sum", {"n": n}, time_us, Work(bytes=n * 1e6), traced=(kernel,), kernels=("k",))

    rows = launched(128, 4096, 32.0), launched(256, 8192, 64.0), launched(512, 16, 1500.0)
    assert causes(*rows) == {512: (group(*rows).rows[2].lead.finding.subject,)}
    assert group(*rows).rows[2].lead.bottleneck == "small-grid"


@pytest.mark.parametrize(
    "after",
    [
        square(3072, 550),
        square(3072, 500, noise=0.3),
        square(3072, 400, count=3),
        square(3072, 400, timer="sync"),
    ],
    ids=["small", "inside the interval", "no interval", "other timer"],
)
def test_a_drop_that_is_small_or_uncertain_is_no_cliff(after):
    assert analyse(square(1024, 300), square(2048, 600), after).sweeps[0].cliffs == ()


def test_padding_needs_less_time_and_not_just_more_throughput():
    (padding,) = analyse(*SWEEP).paddings
    assert (padding.shape, padding.padded) == ((2112,) * 3, (2176,) * 3)
    assert padding.saving_pct == pytest.approx(21.9, abs=0.1)
    assert analyse(square(2112, 400), square(2176, 430)).paddings == ()


def test_padding_takes_the_fastest_nearby_shape_that_is_no_smaller_on_any_side():
    odd = row(4095, 4093, 1000, 100)
    shapes = [
        row(4096, 4096, 1000, 500),
        row(4096, 4096, 1024, 600),
        row(4096, 4088, 1024, 900),
        row(8192, 4096, 1000, 9e3),
    ]
    assert [p.padded for p in analyse(odd, *shapes).paddings if p.shape == (4095, 4093, 1000)] == [(4096, 4096, 1024)]


def test_other_axes_and_variants_are_never_mixed():
    rows = [
        row(m, 64, 64, rate, f"{dtype}-{variant}", {"dtype": dtype}, variant=variant)
        for m in (1000, 1024, 1100)
        for dtype, variant, rate in (("fp16", "x", 100), ("fp32", "x", 10), ("fp16", "y", 50))
    ]
    result = analyse(*rows)
    assert [sweep.title for sweep in result.sweeps] == [
        "gemm (x, dtype=fp16)",
        "gemm (x, dtype=fp32)",
        "gemm (y, dtype=fp16)",
    ]
    assert not result.paddings
    assert not any(sweep.switches or sweep.cliffs for sweep in result.sweeps)


def test_an_axis_that_leaves_the_work_alone_is_no_size():
    result = analyse(
        *(square(4096, rate, f"s{stages}", {"stages": stages}) for stages, rate in ((4, 3), (5, 9), (6, 2)))
    )
    assert (result.sweeps, result.paddings) == ((), ())


def test_an_axis_that_lessens_the_work_is_no_size():
    rows = (timed("conv", {"groups": groups}, 100 / groups**0.5, Work(flops=1e9 / groups)) for groups in (1, 4, 32))
    assert analyse(*rows) == SwitchPoints()


def test_square_tiles_are_no_size():
    rates = ((32, 100), (64, 50), (128, 400))
    assert analyse(*(square(512, rate, axes={"BLOCK_M": t, "BLOCK_N": t}) for t, rate in rates)) == SwitchPoints()


@pytest.mark.parametrize(("axis", "sizes"), [("n", (2, 4, 5, 8)), ("batch", (32, 64, 65, 128)), ("n", (50, 100, 101))])
def test_alignment_is_not_blamed_on_a_count_or_without_an_aligned_size(axis, sizes):
    rows = (timed("k", {axis: n}, n * (1 + n % 2), Work(flops=n * 1e6)) for n in sizes)
    assert causes(*rows) == {sizes[2]: ()}


def test_rows_without_a_right_result_and_repeats_are_left_out():
    (sweep,) = analyse(*SWEEP, square(1536, 1, status="wrong"), square(1024, 310)).sweeps
    assert [round(row.tflops) for row in sweep.rows] == [300, 600, 400, 560]


def test_a_sweep_that_declares_only_bytes_is_read_in_bandwidth():
    rates = ((1 << 20, 6000), (1 << 22, 8000), (1 << 24, 4000))
    (sweep,) = analyse(*(timed("copy", {"n": n}, n / gbps / 1e3, Work(bytes=n)) for n, gbps in rates)).sweeps
    assert [(cliff.sizes[1], round(cliff.drop_pct)) for cliff in sweep.cliffs] == [(1 << 24, 50)]
    assert sweep.cliffs[0].rates == pytest.approx((8000, 4000))


def test_a_group_without_timed_rows_has_no_switch_points():
    assert analyse(*(square(size, 1, status="failed") for size in (1, 2, 3))).sweeps == ()


@pytest.mark.parametrize(("bytes_a_flop", "unit"), [(1, "GB/s"), (0.01, "TFLOP/s")])
def test_a_cliff_is_in_the_unit_of_the_groups_table_and_chart(bytes_a_flop, unit):
    rows = [square(size, rate, moved=2 * size**3 * bytes_a_flop) for size, rate in ((64, 2), (128, 3), (256, 1))]
    assert group(*rows).rate_unit == unit
    assert analyse(*rows).sweeps[0].cliffs[0].rates[1] == group(*rows).rows[2].rate(unit)


def test_a_shorthand_is_no_axis():
    (sweep,) = analyse(*(row(m, 64, 64, 100) for m in (32, 64, 128))).sweeps
    assert (sweep.axis, len(sweep.rows)) == ("m", 3)


def test_four_sizes_may_move_together():
    (sweep,) = analyse(*(square(size, 100, axes={"depth": size}) for size in (1, 2, 3))).sweeps
    assert sweep.axis == "m = n = k = depth"


def test_the_recorded_sweep_has_the_cliffs_and_paddings_in_the_manual():
    found = switch_points(*published("gemm-sweep").groups)
    (sweep,) = found.sweeps
    assert (len(sweep.rows), len(sweep.switches), len(sweep.cliffs)) == (29, 28, 8)
    padded = {cliff.sizes[1]: padding.padded[0] for _, cliff, padding in found.cliffs}
    assert padded == {255: 256, 1023: 1024, 1025: 1536, 2047: 2048, 2049: 2560, 4095: 4096, 4100: 5120, 8191: 8192}
    assert {cliff.causes[0] for cliff in sweep.cliffs} == {"not a multiple of 8"}
    assert {padding.shape[0] for padding in found.other_paddings} == {100, 250, 500, 1000}


def along(times):
    rows = (timed("copy", {"n": n}, time_us, Work(bytes=n)) for n, time_us in times.items())
    return {padding.shape[0]: padding.padded[0] for padding in analyse(*rows).paddings}


def test_a_far_size_of_a_sweep_is_offered_if_it_saves_much_and_the_smallest_of_equals_is_taken():
    assert along({100: 9.0, 101: 30.0, 102: 30.0, 200: 12.2, 400: 12.0}) == {101: 200, 102: 200}
    assert along({100: 2.0, 1000: 1.9, 10_000: 1.85}) == {}


@pytest.mark.parametrize("largest", [40, 400])
def test_each_of_many_shapes_gets_the_padding_that_a_search_of_all_would_find(largest):
    rng = random.Random(largest)
    shapes = dict.fromkeys((rng.randint(8, largest), rng.randint(8, largest), rng.choice([64, 80])) for _ in range(400))
    times = {shape: rng.choice([10.0, 10.2, 11.0, 14.0]) for shape in shapes}
    rows = [timed("gemm", dict(zip("mnk", s, strict=True)), t, Work(flops=math.prod(s))) for s, t in times.items()]
    expected = {}
    for shape, time_us in times.items():
        near = [other for other in times if all(a <= b <= 1.25 * a for a, b in zip(shape, other, strict=True))]
        if times[best := min(near, key=times.get)] <= 0.97 * time_us:
            expected[shape] = best
    assert len(expected) > 50
    found = {padding.shape: padding.padded for padding in analyse(*rows).paddings}
    further = {shape: padded for shape, padded in found.items() if padded != expected.get(shape)}
    assert found.keys() >= expected.keys()
    for shape, padded in further.items():  # from beyond the reach, along a sweep
        assert min(b - a for a, b in zip(shape, padded, strict=True)) >= 0
        assert times[padded] <= min(0.9 * times[shape], 0.97 * times[expected.get(shape, shape)])
