"""Each operator's FLOPs and bytes, against counts by hand."""

import pytest

from dualmode.attribution.building import Origin, StepBuilder
from dualmode.attribution.tensors import OperatorUse, TensorSpec
from dualmode.attribution.totals import step_work
from dualmode.attribution.work import operator_call
from dualmode.dtypes import dtype_of
from dualmode.runs.steps import KernelConfig, Site

ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4, f>()"


def t(*shape, dtype="bf16", strides=None, address=None):
    return TensorSpec(shape, strides, dtype_of(dtype), address=address)


def work(name, arguments, results=None, kernel=ELEMENTWISE, **more):
    return operator_call(
        0, OperatorUse(name if "::" in name else f"aten::{name}", arguments, results, **more), [kernel]
    )


@pytest.mark.parametrize(
    ("name", "arguments", "results", "changed", "expected"),
    [
        ("add", [t(8, 16), t(16)], [t(8, 16)], (), 2 * (128 + 16 + 128)),
        ("add", [t(8, 16), t(16, dtype="fp32")], None, (), 2 * 128 + 4 * 16 + 4 * 128),
        ("mul", [t(64, address=8), t(64, address=8)], [t(64, address=512)], (), 2 * 128),
        ("add_", [t(64), t(64)], [], (0,), 2 * 3 * 64),
        ("copy_", [t(64, dtype="fp32"), t(64)], [], (0,), 6 * 64),
        ("clone", [t(8, 4, 16, strides=(16, 0, 1))], [t(8, 4, 16)], (), 2 * (128 + 512)),
        ("embedding", [t(32000, 64), t(10, dtype="int64")], [t(10, 64)], (), 80 + 2 * 2 * 640),
        ("index_copy_", [t(4096, 64), 0, t(2, dtype="int64"), t(2, 64)], [], (0,), 16 + 2 * 2 * 128),
        ("index_put_", [t(90, 64), [t(9, dtype="int64")], t()], [], (0,), 72 + 2 + 2 * 9 * 64),
        ("index_put_", [t(90, 64), [None, t(2, dtype="int64")], t(1)], [], (0,), 16 + 2 + 2 * 90 * 2),
        ("index_put_", [t(90, 64), [t(90, dtype="bool")], t()], [], (0,), None),
        ("scatter_", [t(9000), 0, t(10, dtype="int64"), t(9000)], [], (0,), 80 + 2 * 2 * 10),
        ("grid_sampler_2d", [t(1, 1, 999, 999), t(1, 2, 2, 2)], [t(1, 1, 2, 2)], (), None),
        ("mm", [TensorSpec(()), t(64, 64)], [t(64, 64)], (), None),
        ("zeros_like", [t(64)], [t(64)], (), 128),
        ("_foreach_mul_", [[t(10), t(20)], 0.5], [], (0,), 2 * 2 * 30),
        ("nll_loss_forward", [t(8, 32000), t(8, dtype="int64")], [t()], (), None),
        ("mine::paged_attention", [t(8, 64), t(9000, 64)], [t(8, 64)], (), None),
        ("triton::triton_poi_fused_add_0", [t(64), t(64)], None, (), 256),
        ("triton::triton_poi_fused_embedding_0", [t(32000, 64), t(64)], None, (), None),
        ("triton::matmul_kernel", [t(64, 64), t(64, 64)], None, (), None),
    ],
)
def test_bytes_are_the_distinct_elements_that_it_touches(name, arguments, results, changed, expected):
    assert work(name, arguments, results, changed=changed).bytes == expected


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("mm", [t(8, 16), t(16, 4)], 2 * 8 * 16 * 4),
        ("baddbmm", [t(3, 8, 4), t(3, 8, 16), t(3, 16, 4)], 2 * 3 * 8 * 16 * 4),
        ("mv", [t(8, 16), t(16)], 2 * 8 * 16),
        ("_scaled_dot_product_flash_attention", [t(2, 4, 64, 32)] * 3 + [0.0, False], 4 * 8 * 64 * 64 * 32),
        ("_scaled_dot_product_flash_attention", [t(2, 4, 64, 32)] * 3 + [0.0, True], 4 * 8 * 64 * 65 // 2 * 32),
        ("convolution", [t(2, 6, 9, 9), t(8, 3, 3, 3), None, [2, 2], [1], [1], False, [0], 2], 2 * 2 * 25 * 8 * 27),
        ("relu", [t(64)], None),
        ("mm", [None, None], None),
    ],
)
def test_flops_are_those_of_products_and_a_causal_mask_halves_them(name, arguments, expected):
    assert work(name, arguments).flops == expected


def test_pytorchs_count_is_taken_unless_it_is_known_to_be_wrong():
    depthwise = [t(1, 8, 5, 5), t(1, 8, 5, 5), t(8, 1, 3, 3), [8], [1], [1], [1], False, [0], 8, [True, True, False]]
    assert work("mine::product", [t(8, 8)], [t(8, 8)], flops=999).flops == 999
    assert work("convolution_backward", depthwise, flops=1e9).flops == 2 * 2 * 25 * 72
    assert work("_flash_attention_forward", [t(1, 64, 4, 32)] * 3, flops=999).flops is None


@pytest.mark.parametrize(
    ("dtype", "kernel", "math"),
    [
        ("bf16", "nvjet_sm90_tst_64x8", "bf16"),
        ("fp32", "sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize128x128x8_stage3_warpsize2x2x1_ffma", "fp32"),
        ("fp32", "sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n", "tf32"),
        ("fp32", "cutlass_80_tensorop_s1688gemm_128x256", "tf32"),
    ],
)
def test_the_arithmetic_is_that_of_the_kernel_that_ran(dtype, kernel, math):
    assert work("mm", [t(8, 8, dtype=dtype)] * 2, kernel=kernel).math == math


@pytest.mark.parametrize(
    ("source", "target", "movement"),
    [
        (t(8, 16, strides=(32, 1)), t(8, 16, strides=(16, 1)), "copy"),
        (t(8, 16, strides=(1, 8)), t(8, 16, strides=(16, 1)), "layout"),
        (t(8, 16, strides=(16, 1)), t(8, 16, strides=(16, 1), dtype="fp32"), "cast"),
    ],
)
def test_the_arguments_tell_a_copy_from_a_cast_and_a_change_of_layout(source, target, movement):
    assert work("_to_copy", [source], [target]).movement == movement


def test_a_step_has_no_work_where_much_of_its_time_has_none():
    def total(unknown_us):
        builder, use = StepBuilder(), OperatorUse("aten::mm", [t(8, 8)] * 2)
        builder.add(Origin(1, Site(op=use.name), use), KernelConfig("gemm"), (0, 100, 100, 0))
        builder.add(Origin(2, Site()), KernelConfig("mine"), (100, 100 + unknown_us, unknown_us, 0))
        return step_work(builder.finish())

    assert (total(2).flops, total(2).bytes, total(2).math, total(20)) == (1024, 384, "bf16", None)
