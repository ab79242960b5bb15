import io

import pandas as pd
import pytest

from dualmode.studies.switches import switch_points


def row(m, n, k, tflops, kernels="a", margin=0.002, variant="default", status="ok", timer="graph", **axes):
    time_us = 2 * m * n * k / tflops / 1e6
    return {
        "workload": "gemm",
        "variant": variant,
        "m": m,
        "n": n,
        "k": k,
        "dtype": "fp16",
        **axes,
        "status": status,
        "time_us": time_us,
        "time_ci_low_us": time_us * (1 - margin),
        "time_ci_high_us": time_us * (1 + margin),
        "timer": timer,
        "regime": "burst",
        "cache": "cold",
        "tflops": tflops,
        "kernels": kernels,
    }


def square(size, *args, **kwargs):
    return row(size, size, size, *args, **kwargs)


def analyse(*rows):
    return switch_points(pd.DataFrame(rows))


SWEEP = [square(1024, 300), square(2048, 600, "b"), square(2112, 400, "b"), square(2176, 560, "c + reduce")]


def test_m_n_and_k_that_move_together_are_one_sweep():
    (sweep,) = analyse(*reversed(SWEEP)).sweeps
    assert sweep.axes == ("m", "n", "k")
    assert [(point.size, point.rate) for point in sweep.points] == [(1024, 300), (2048, 600), (2112, 400), (2176, 560)]
    assert sweep.description == "gemm, m = n = k from 1024 to 2176 in 4 sizes: 2 kernel changes, 1 cliff."


def test_a_switch_is_where_the_kernel_names_change():
    (sweep,) = analyse(*SWEEP).sweeps
    assert [(s.before.size, s.after.size, s.after.kernels) for s in sweep.switches] == [
        (1024, 2048, "b"),
        (2112, 2176, "c + reduce"),
    ]
    assert sweep.switches[0].description == "Between m = n = k = 1024 and 2048 the kernel changes from a to b."


def test_a_size_without_kernel_names_is_no_switch():
    (sweep,) = analyse(square(64, 1), square(128, 2, None), square(192, 3), square(256, 4, "b")).sweeps
    assert [switch.after.size for switch in sweep.switches] == [256]
    (nameless,) = switch_points(pd.DataFrame(SWEEP).drop(columns="kernels")).sweeps
    assert "no kernel names" in nameless.description


def test_a_cliff_gives_the_drop_and_whether_the_kernel_changed():
    (cliff,) = analyse(*SWEEP).sweeps[0].cliffs
    assert cliff.drop_pct == pytest.approx(100 / 3)
    assert cliff.description == (
        "From m = n = k = 2048 to 2112 throughput falls by 33%, from 600 to 400 TFLOP/s, with the same kernel."
    )


@pytest.mark.parametrize(
    "after",
    [
        square(3072, 550),
        square(3072, 500, margin=0.2),
        square(3072, 400, margin=float("nan")),
        square(3072, 400, timer="sync"),
    ],
    ids=["small", "inside the interval", "no interval", "other timer"],
)
def test_a_drop_that_is_small_or_uncertain_is_no_cliff(after):
    assert analyse(square(1024, 300), square(2048, 600), after).sweeps[0].cliffs == ()


def test_padding_needs_less_time_and_not_just_more_throughput():
    (padding,) = analyse(*SWEEP).paddings
    assert (padding.shape, padding.padded) == ((2112,) * 3, (2176,) * 3)
    assert padding.description == (
        "gemm: pad m×n×k from 2112×2112×2112 to 2176×2176×2176, which measured 22% less time (36.8 µs against 47.1 µs)."
    )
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
        row(m, 64, 64, rate, f"{dtype}-{variant}", variant=variant, dtype=dtype)
        for m in (1000, 1024, 1100)
        for dtype, variant, rate in (("fp16", "x", 100), ("fp32", "x", 10), ("fp16", "y", 50))
    ]
    result = analyse(*rows)
    assert [sweep.context.title for sweep in result.sweeps] == [
        "gemm (x, dtype=fp16)",
        "gemm (x, dtype=fp32)",
        "gemm (y, dtype=fp16)",
    ]
    assert not result.paddings
    assert not any(sweep.switches or sweep.cliffs for sweep in result.sweeps)


def test_an_axis_that_leaves_the_work_alone_is_no_size():
    result = analyse(*(square(4096, rate, f"s{stages}", stages=stages) for stages, rate in ((4, 3), (5, 9), (6, 2))))
    assert (result.sweeps, result.paddings) == ((), ())


def test_rows_without_a_right_result_and_repeats_are_left_out():
    (sweep,) = analyse(*SWEEP, square(1536, 1, status="wrong"), square(1024, 310)).sweeps
    assert [point.rate for point in sweep.points] == [300, 600, 400, 560]


def test_a_bandwidth_sweep_beside_another_workload_reads_back_from_csv():
    copies = [
        {"workload": "copy", "variant": "default", "n": n, "status": "ok", "gbps": gbps}
        | dict.fromkeys(("time_us", "time_ci_low_us", "time_ci_high_us"), n / gbps)
        for n, gbps in ((1 << 20, 6000), (1 << 22, 8000), (1 << 24, 4000))
    ]
    frame = pd.read_csv(io.StringIO(pd.DataFrame([*SWEEP, *copies]).to_csv(index=False)))
    gemm, copy = switch_points(frame).sweeps
    assert (gemm.unit, len(gemm.switches), copy.unit, copy.axes) == ("TFLOP/s", 2, "GB/s", ("n",))
    assert [(cliff.after.size, cliff.drop_pct) for cliff in copy.cliffs] == [(1 << 24, 50)]


def test_a_frame_without_timed_rows_has_no_switch_points():
    for frame in (pd.DataFrame(), pd.DataFrame(SWEEP).iloc[:0], pd.DataFrame(SWEEP).assign(time_us=None)):
        assert switch_points(frame).sweeps == ()


def test_a_sweep_that_memory_binds_throughout_is_read_in_bandwidth():
    frame = pd.DataFrame(SWEEP).assign(gbps=[1000, 2000, 3000, 4000])
    assert switch_points(frame.assign(bound="memory")).sweeps[0].unit == "GB/s"
    assert switch_points(frame.assign(bound=["memory", "compute", "compute", None])).sweeps[0].unit == "TFLOP/s"


def test_nullable_columns_give_the_same_answer():
    frame = pd.DataFrame([*SWEEP, {"workload": "other", "status": "failed"}])
    assert switch_points(frame.convert_dtypes()) == analyse(*SWEEP)


def test_the_shorthand_column_of_report_csv_is_no_axis():
    rows = [{**row(m, 64, 64, 100), "size": 64 if m == 64 else None} for m in (32, 64, 128)]
    frame = pd.DataFrame(rows)
    frame.insert(2, "size", frame.pop("size"))
    (sweep,) = switch_points(frame).sweeps
    assert (sweep.axes, len(sweep.points)) == (("m",), 3)


def test_four_sizes_may_move_together():
    (sweep,) = analyse(*(square(size, 100, depth=size) for size in (1, 2, 3))).sweeps
    assert sweep.axes == ("m", "n", "k", "depth")
