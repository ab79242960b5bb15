"""Every built-in kernel against its reference. Only what the library is known to lack may be skipped."""

from dataclasses import replace
from functools import partial

import pytest

import dualmode as dm
from dualmode.gpu.opening import open_gpu
from dualmode.suite import matmul_case
from dualmode.suite.copy import copy
from dualmode.suite.cublas import cublas_gemm
from dualmode.suite.cutlass import cutlass, headers
from dualmode.suite.gemm import gemm
from dualmode.suite.gemm_kernels import gemm_kernels
from dualmode.suite.gemv import gemv
from dualmode.suite.matmul import ARITHMETIC, Problem, require_gpu
from dualmode.suite.wmma import wmma

pytestmark = pytest.mark.gpu

SHAPE = {"m": 272, "n": 400, "k": 208}
ODD = {"m": 131, "n": 77, "k": 45}
LAYOUTS = ["NN", "NT", "TN", "TT"]
CUTLASS = [
    {"out_dtype": "fp32", "tile": "256x128x32", "stages": 4},
    {"dtype": "bf16", "transa": "N", "transb": "T"},
    {"dtype": "tf32", "transa": "N"},
    {"dtype": "fp64", "transb": "T"},
    {"dtype": "fp32"},
    {"dtype": "int8"},
    {"dtype": "fp16-acc16", "tile": "64x64", "vector": 4},
    {**ODD, "stages": 2},
]
UNFIT = {"does not fit": {"tile": "256x128x64", "stages": 6}, "cannot compile": {"tile": "128x128x8"}}


def label(params):
    return ",".join(f"{name}={value}" for name, value in params.items())


def layout_of(letters):
    return {"transa": letters[0], "transb": letters[1]}


def supported(dtype):
    try:
        require_gpu(ARITHMETIC[dtype].compute_capability, dtype)
    except dm.Skip as lack:
        pytest.skip(str(lack))


def bench(case, cache="warm"):
    return dm.bench(case, iterations=10, warmup=1, cache=cache).to_frame()


def passes(case, cache="warm"):
    rows = bench(case, cache)
    assert set(rows["check"]) == {"passed"}, rows[["variant", "status", "notes"]].to_string()
    assert set(rows["timer"]) == {"graph"}
    assert "reference-precision" not in str(list(rows["notes"]))
    return rows


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ARITHMETIC)
def test_gemm_passes_in_every_type_and_layout(dtype, layout):
    supported(dtype)
    try:
        case = gemm(**SHAPE, **layout_of(layout), dtype=dtype, api="auto" if dtype in ("fp8", "int8") else "both")
        passes(case)
    except dm.Skip:
        assert dtype in ("fp8", "int8")
        assert layout != "TN"


@pytest.mark.parametrize(("dtype", "output"), [(name, out) for name, a in ARITHMETIC.items() for out in a.outputs])
def test_gemm_passes_with_every_output_type_batch_pad_alpha_and_beta(either_check, dtype, output):
    supported(dtype)
    beta = 0 if output == "fp8" else -1
    passes(gemm(**SHAPE, dtype=dtype, out_dtype=output, batch=3, pad=16, alpha=2, beta=beta))


@pytest.mark.parametrize(
    "params",
    [
        {**SHAPE, "beta": 1},
        {**ODD, "batch": 2, "pad": 3, "beta": 0.5, "transa": "N", "transb": "T"},
        {"m": 1, "n": 64, "k": 65536, "dtype": "bf16"},
        {"m": 64, "n": 256, "k": 5120, "dtype": "bf16", "out_dtype": "fp32"},
        {"m": 256, "n": 128, "k": 16384, "dtype": "fp16-acc16"},
        {"m": 5000, "n": 3000, "k": 4096},
    ],
    ids=label,
)
def test_both_apis_pass_on_rotating_buffers(params):
    supported(params.get("dtype", "fp16"))
    assert list(passes(gemm(**params, api="both"), cache="cold")["variant"]) == ["cublas", "cublaslt"]


@pytest.mark.parametrize("mistake", [{"pad": 0}, {"transa": "N"}, {"transb": "T"}], ids=label)
def test_a_wrong_leading_dimension_or_transpose_is_caught(either_check, mistake):
    problem = Problem(**SHAPE, pad=8 if "pad" in mistake else 0)
    case = matmul_case.matmul_case(problem, {"wrong": partial(cublas_gemm, replace(problem, **mistake))})
    with pytest.raises(dm.MeasurementError, match=r"wrong|written"):
        bench(case)


def test_one_wrong_element_of_a_large_bf16_result_is_caught():
    supported("bf16")
    case = gemm(m=4096, n=8200, k=1024, dtype="bf16")
    assert case.digest

    def spoilt(a, b, c):
        case.variants["cublas"](a, b, c)
        open_gpu().arrays.poison(c[-1:, -1:], 0x42)  # 48.5, where the elements are about ±11

    with pytest.raises(dm.MeasurementError, match="wrong"):
        bench(replace(case, run=spoilt))


@pytest.mark.parametrize("transa", ["N", "T"])
@pytest.mark.parametrize("dtype", ["fp64", "fp32", "fp16", "bf16"])
@pytest.mark.parametrize("extra", [{}, {"batch": 3, "pad": 5, "alpha": 0.5, "beta": 2}], ids=label)
def test_gemv_passes(dtype, transa, extra):
    supported(dtype)
    passes(gemv(m=700, n=300, dtype=dtype, transa=transa, **extra))


@pytest.mark.parametrize("nbytes", [4, (1 << 20) + 12])
def test_copy_is_exact(nbytes):
    passes(copy(nbytes=nbytes))


@pytest.mark.parametrize("shape", [SHAPE, ODD], ids=label)
@pytest.mark.parametrize(
    ("layout", "dtype", "output"),
    [("TN", "fp16", "auto"), ("NN", "fp16", "fp32"), ("NT", "bf16", "auto"), ("TT", "bf16", "fp32")],
)
def test_both_wmma_kernels_pass(shape, layout, dtype, output):
    supported(dtype)
    rows = passes(wmma(**shape, **layout_of(layout), dtype=dtype, out_dtype=output))
    assert list(rows["block_smem_bytes"]) == sorted(set(rows["block_smem_bytes"]))


@pytest.fixture(scope="module")
def prepared():
    supported("bf16")
    try:
        headers()
    except dm.MachineError as lack:
        pytest.skip(str(lack))
    cutlass.run_prepare([{**SHAPE, **params} for params in (*CUTLASS, *UNFIT.values())])


@pytest.mark.parametrize("params", CUTLASS, ids=label)
def test_cutlass_passes(prepared, params):
    row = passes(cutlass.build({**SHAPE, **params})).iloc[0]
    assert 0 < row["thread_registers"] <= 255
    assert row["blocks_per_sm"] >= 1


@pytest.mark.parametrize("reason", UNFIT)
def test_an_impossible_cutlass_configuration_is_skipped(prepared, reason):
    with pytest.raises(dm.Skip, match=reason):
        cutlass.build({**SHAPE, **UNFIT[reason]})


def test_all_kernels_share_buffers_and_those_that_lack_a_type_skip_alone(prepared):
    rows = passes(gemm_kernels.build({**SHAPE, **CUTLASS[0]}))
    assert list(rows["variant"]) == ["cublas", "cutlass", "wmma-plain", "wmma-double-buffered"]
    assert rows["block_smem_bytes"].iloc[1] == 4 * (256 + 128) * 32 * 2
    assert list(bench(gemm_kernels(**SHAPE, dtype="fp32"))["status"]) == ["ok", "ok", "skipped", "skipped"]
