"""The cuBLAS workloads and their check, through benchmark mode on the scripted GPU."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from dualmode.errors import Skip, UsageError
from dualmode.report.results import Results
from dualmode.runs.folder import StoredRun
from dualmode.runs.manifest import new_manifest
from dualmode.runs.records import CaseSpec
from dualmode.runs.settings import BenchSettings
from dualmode.suite import BUILT_IN, matmul, matmul_case, matmul_check
from dualmode.suite.cublas import cublas_gemm
from dualmode.suite.gemm import gemm
from dualmode.suite.gemv import gemv
from dualmode.suite.matmul import Problem
from dualmode.timing.measure import measure_case
from dualmode.workloads.fill import filling
from tests.scripted.gpu import ScriptedGpu
from tests.suite import blas

SHAPE = {"m": 72, "n": 150, "k": 40}
LAYOUTS = [{"transa": a, "transb": b} for a in "NT" for b in "NT"]


@pytest.fixture
def gpu(monkeypatch):
    gpu = ScriptedGpu()
    for module in (matmul, matmul_check):
        monkeypatch.setattr(module, "open_gpu", lambda: gpu)
    return gpu


@pytest.fixture
def bindings(monkeypatch):
    return blas.install(monkeypatch)


@pytest.fixture
def measure(gpu, bindings):
    def run(build, afterwards=lambda c: None, **settings):
        spec = CaseSpec(id="case", workload="gemm", params={})
        chosen = BenchSettings(iterations=4, warmup=1, **settings)
        record = measure_case(gpu, lambda: blas.on_host(build(), afterwards), spec, chosen)
        return {row.variant: row for row in record.measurements}

    return run


def assert_passes(rows):
    for row in rows.values():
        assert (row.status, row.check and row.check.verdict) == ("ok", "passed"), row.notes
        assert all(note.code != "reference-precision" for note in row.notes)


def statuses(rows):
    return {variant: row.status for variant, row in rows.items()}


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: "".join(layout.values()))
@pytest.mark.parametrize("extra", [{}, {"m": 200, "batch": 3, "pad": 5, "alpha": 0.5, "beta": -0.75}])
def test_both_apis_pass_in_every_layout(measure, either_check, layout, extra):
    rows = measure(lambda: gemm.build({**SHAPE, **layout, **extra, "api": "both"}))
    assert list(rows) == ["cublas", "cublaslt"]
    assert_passes(rows)


@pytest.mark.parametrize("dtype", ["fp64", "fp32", "tf32", "fp16-acc16", "int8"])
def test_alpha_and_beta_are_passed_in_the_type_that_cublas_reads(measure, either_check, dtype):
    assert_passes(measure(lambda: gemm(**SHAPE, dtype=dtype, alpha=2, beta=-1, api="both")))


@pytest.mark.parametrize("settings", [{"cache": "warm"}, {"fill": "zeros"}, {"timer": "gated"}], ids=str)
def test_beta_stays_right_however_often_the_launch_is_repeated(measure, settings):
    assert_passes(measure(lambda: gemm(**SHAPE, beta=1, pad=3), **settings))


@pytest.mark.parametrize("transa", ["N", "T"])
@pytest.mark.parametrize("extra", [{}, {"batch": 2, "pad": 3, "beta": 0.5}, {"dtype": "fp16"}], ids=str)
def test_gemv_passes(measure, either_check, transa, extra):
    assert_passes(measure(lambda: gemv(m=130, n=200, transa=transa, **extra)))


@pytest.mark.parametrize("mistake", [{"pad": 0}, {"transa": "N"}, {"transb": "T"}, {"k": 39}, {"alpha": 1.05}], ids=str)
def test_a_launch_with_the_wrong_layout_is_caught(measure, either_check, mistake):
    problem = Problem(**SHAPE, pad=0 if "transa" in mistake or "transb" in mistake else 8)
    wrong = replace(problem, **mistake)
    rows = measure(lambda: matmul_case.matmul_case(problem, {"wrong": partial(cublas_gemm, wrong)}))
    assert statuses(rows) == {"wrong": "wrong"}


@pytest.mark.parametrize("place", [(0, 0), (64, 33), (149, 71)])
def test_one_wrong_element_is_caught(measure, either_check, place):
    def spoil(c):
        c[place] += 0.5

    assert statuses(measure(lambda: gemm(**SHAPE), spoil)) == {"cublas": "wrong"}


def test_two_swapped_columns_are_caught(measure, either_check):
    def swap(c):
        c[[3, 4]] = c[[4, 3]]

    assert statuses(measure(lambda: gemm(**SHAPE), swap)) == {"cublas": "wrong"}


def test_tf32_does_not_pass_for_fp32(measure, either_check):
    def shorten(c):
        c[...] = c.astype(np.float16)

    assert statuses(measure(lambda: gemm(**SHAPE, dtype="fp32"), shorten)) == {"cublas": "wrong"}
    assert_passes(measure(lambda: gemm(**SHAPE, dtype="tf32"), shorten))


def test_the_defaults_are_gemm_ex_in_fp16_with_fp32_sums_and_a_transposed_sgemv(measure, bindings):
    measure(lambda: gemm(size=32))
    measure(lambda: gemv(m=48, n=32))
    used = ["create", "set_stream", "set_workspace 32 MiB", "gemm_ex COMPUTE_32F TN", "sgemv T 48x32"]
    assert list(dict.fromkeys(bindings.cublas.calls)) == used
    assert bindings.cublas.calls.count("create") == bindings.cublas.calls.count("set_stream") == 1


def test_the_workspace_is_set_again_on_another_stream(measure, bindings):
    measure(lambda: gemm(size=32))
    bindings.cublas.calls.clear()
    bindings.cublas.stream = 2
    measure(lambda: gemm(size=32))
    assert bindings.cublas.calls[:2] == ["set_stream", "set_workspace 32 MiB"]


def test_a_combination_that_one_library_lacks_skips_only_its_row(measure, bindings):
    bindings.cublasLt.algorithms = 0
    rows = measure(lambda: gemm(**SHAPE, api="both"))
    assert statuses(rows) == {"cublas": "ok", "cublaslt": "skipped"}
    assert "no kernel on this GPU for fp16 to fp16, TN" in str(rows["cublaslt"].notes[0])


@pytest.mark.parametrize(("status", "expected"), [("NOT_SUPPORTED", "skipped"), ("INVALID_VALUE", "failed")])
def test_only_a_refusal_of_the_combination_is_a_skip(measure, bindings, status, expected):
    bindings.cublas.refusal = blas.Status[status]
    assert statuses(measure(lambda: gemm(**SHAPE))) == {"cublas": expected}


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"dtype": "bf16", "out_dtype": "fp16"}, "gives bf16 or fp32, not fp16"),
        ({"dtype": "int8", "alpha": 0.5}, "whole numbers"),
        ({"dtype": "fp8", "out_dtype": "fp8", "beta": 1}, "beta=0"),
        ({"dtype": "fp8", "api": "cublas"}, "api=cublaslt"),
    ],
)
def test_an_impossible_combination_is_skipped_with_its_reason(gpu, params, reason):
    with pytest.raises(Skip, match=reason):
        gemm(**SHAPE, **params)


def test_a_type_that_the_card_lacks_is_skipped(gpu):
    with pytest.raises(Skip, match=r"fp4 needs compute capability 10.0, and the Scripted GPU has 9.0"):
        matmul.require_gpu((10, 0), "fp4")


@pytest.mark.parametrize("params", [{"m": 0}, {"batch": 0}, {"pad": -1}])
def test_a_size_below_its_least_is_refused(params):
    with pytest.raises(UsageError, match="or more"):
        gemm.build({**SHAPE, **params})


def test_flops_and_bytes_count_each_matrix_once_and_c_twice_with_beta(gpu, bindings):
    with filling(gpu, BenchSettings()):
        product = gemm(m=2, n=3, k=5, out_dtype="fp32", batch=7, pad=4)
        vector = gemv(m=10, n=20, beta=1)
    assert (product.flops, product.bytes, product.math) == (420, 7 * (2 * 10 + 2 * 15 + 4 * 6), "fp16")
    assert (vector.flops, vector.bytes, vector.math) == (400, 4 * (200 + 10 + 2 * 20), "fp32")


def test_a_kernels_resources_reach_the_report_under_their_own_names(gpu, bindings):
    problem, spec = Problem(**SHAPE), CaseSpec(id="case", workload="gemm", params={})
    makers = {
        "library": partial(cublas_gemm, problem),
        "own": lambda: replace(cublas_gemm(problem), resources=matmul.Resources(128, 49152, 2)),
    }
    record = measure_case(
        gpu, lambda: blas.on_host(matmul_case.matmul_case(problem, makers)), spec, BenchSettings(iterations=4)
    )
    rows = Results(StoredRun(None, new_manifest((), cases=[spec], ask_git=False), (record,))).to_frame()
    columns = rows[["thread_registers", "block_smem_bytes", "blocks_per_sm"]]
    assert columns.fillna(0).to_numpy().tolist() == [[0, 0, 0], [128, 49152, 2]]


def test_listing_the_workloads_needs_no_cuda_package():
    program = (
        "import sys; from dualmode.workloads.loading.target import describe\n"
        f"print(*[describe(name)[0].name for name in {BUILT_IN}], *{{'cupy', 'nvmath', 'cuda'}} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.split() == list(BUILT_IN), result.stderr
