"""Why a row changed, where neither run has a profile."""

from dualmode.comparison.compare import compare
from dualmode.report.comparison.text import change_text
from dualmode.results.model import RunSet
from dualmode.runs.collecting import collected_run
from dualmode.runs.records import CaseSpec
from dualmode.runs.settings import BenchSettings
from dualmode.timing.measure import measure_case
from dualmode.workloads.case import Case
from tests.scripted.gpu import ScriptedGpu, launch


def timed(kernels):
    def step():
        for name, (us, grid) in kernels.items():
            launch(us, name=name, grid=grid)

    spec = CaseSpec(id="step", workload="step", params={})
    return RunSet.of(collected_run([measure_case(ScriptedGpu(noise=0), lambda: Case(step), spec, BenchSettings())]))


def changes(base, new):
    (row,) = compare(timed(base), timed(new)).rows
    return list(map(change_text, row.changes))


def test_the_kernel_that_made_a_step_slower_is_named_and_those_that_hardly_did_are_not():
    base = {"gemm": (180, 1), "norm": (50, 8), "add": (10, 1)}
    assert changes(base, {"gemm": (181, 2), "norm": (80, 4), "add": (5, 1)}) == [
        "norm: traced time 50.0 µs → 80.0 µs",
        "norm: grid 8x1x1 → 4x1x1",
    ]


def test_a_lone_kernel_has_only_its_launch_described_and_an_unchanged_row_nothing():
    assert changes({"norm": (50, 8)}, {"norm": (80, 4)}) == ["grid 8x1x1 → 4x1x1"]
    assert changes({"a": (50, 8), "b": (50, 1)}, {"a": (60, 4), "b": (40.5, 1)}) == []


def test_kernels_that_came_and_went_are_listed_by_time_and_paired_only_if_they_are_as_many():
    base = {"log": (2, 1), "exp": (60, 1)}
    assert changes(base, {"fused": (20, 1)}) == ["kernel exp → none", "kernel none → fused", "kernel log → none"]
    assert changes(base, {"log2": (2, 1), "exp2": (40, 1)}) == ["kernel exp → exp2", "kernel log → log2"]
