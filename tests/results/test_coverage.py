"""Rows of which ncu profiled only some kernels, or none."""

import pytest

from dualmode.comparison.compare import compare
from dualmode.results.model import RunSet
from dualmode.results.status import exit_status
from dualmode.runs.records import Note, TracedKernel, Work
from dualmode.runs.settings import ProfileSettings
from tests.results.runs import add_profile, measurement, ncu_export, nsys_export, nvtx, record, spec, write_run

CASE, OTHER = spec(n=1), spec(n=2)
READ, OCCUPANCY = "dram__bytes_read.sum", "sm__warps_active.avg.pct_of_peak_sustained_active"
KERNELS = {"copy": 20_000, "gemm": 80_000}
TRACED = tuple(TracedKernel(name=name, launches=1, time_us=ns / 1e3, grid=(1, 1, 1)) for name, ns in KERNELS.items())
FILTER = ProfileSettings(kernel="regex:copy")


def profiled(path, names, settings=FILTER, nsys=True, traced=TRACED):
    timed = measurement(100.0, operations=2, traced=traced)
    folder = write_run(path, [record(CASE, timed, work=Work(input_bytes=8_000_000))])
    launches = [(nvtx(CASE), name, KERNELS[name], {READ: 4_000_000, OCCUPANCY: 50}) for name in names]
    add_profile(folder, "counters", ncu_export(launches), [CASE], settings=settings)
    add_profile(folder, "cache", ncu_export([(nvtx(CASE), "gemm", 1, {READ: 7_900_000})]), [CASE])
    if nsys:
        trace = [("copy", 0, 20_000), ("gemm", 20_000, 80_000)]
        add_profile(folder, "trace", nsys_export({nvtx(CASE): trace}), [CASE])
    return RunSet.of(folder.read())


@pytest.mark.parametrize(("nsys", "traced"), [(True, TRACED), (False, TRACED), (False, ())])
def test_a_sum_over_some_kernels_is_not_the_rows_total(tmp_path, nsys, traced):
    (row,) = profiled(tmp_path, ["copy"], nsys=nsys, traced=traced).rows
    assert (row.profiled_us("counters"), row.counter("dram_read_bytes")) == (None, None)
    assert [time.tool for time in row.profiler_times] == ["nsys"] * nsys
    assert row.cache_proof.expected_bytes == 8e6
    assert [(note.code, note.level) for note in row.notes] == [("partly-profiled", "info")]
    assert row.trust == "trusted"
    (kernel,) = row.kernels
    assert (kernel.name, kernel.counter("dram_read_bytes"), row.counter("achieved_occupancy_pct")) == ("copy", 4e6, 50)


@pytest.mark.parametrize(("nsys", "traced"), [(True, TRACED), (False, TRACED), (False, ())])
def test_a_filter_that_left_nothing_out_changes_nothing(tmp_path, nsys, traced):
    (row,) = profiled(tmp_path, KERNELS, nsys=nsys, traced=traced).rows
    assert (row.profiled_us("counters"), row.counter("dram_read_bytes"), row.notes) == (100, 8e6, ())


def test_a_filter_among_the_further_arguments_counts_too(tmp_path):
    (row,) = profiled(tmp_path, ["copy"], ProfileSettings(ncu_args=("--kernel-id=::copy:",)), nsys=False).rows
    assert row.partly_profiled.evidence == "ncu profiled 1 of 2 kernels."


def test_a_case_or_variant_without_a_matching_kernel_keeps_its_time_and_the_run_passes(tmp_path):
    rows = [measurement(variant=name) for name in "ab"]
    folder = write_run(tmp_path, [record(CASE, *rows), record(OTHER, *rows)])
    export = ncu_export([(nvtx(CASE, "a"), "copy", 10_000, {})])
    add_profile(folder, "counters", export, [CASE, OTHER], ("a", "b"), settings=FILTER)
    results = RunSet.of(folder.read())
    found = [(row.profiled_us("counters"), row.trust, [note.code for note in row.notes]) for row in results.rows]
    assert [(time, trust, "not-profiled" in codes) for time, trust, codes in found] == [
        (10, "trusted", False),
        *[(None, "trusted", True)] * 3,
    ]
    assert results.runs[0].ok


def test_a_filter_that_matched_nothing_at_all_does_not_fail_a_timed_run(tmp_path):
    folder = write_run(tmp_path, [record(CASE)])
    nothing = Note("no-kernels", "No kernels were profiled.", level="error")
    add_profile(folder, "counters", "", [CASE], settings=FILTER, status="failed", notes=(nothing,))
    assert exit_status(folder.read()) == 0
    assert RunSet.of(folder.read()).notes == (nothing,)


def test_a_comparison_does_not_say_that_the_kernels_which_a_filter_left_out_are_gone(tmp_path):
    whole, part = profiled(tmp_path / "a", KERNELS, ProfileSettings()), profiled(tmp_path / "b", ["copy"])
    (row,) = compare(whole, part).rows
    assert (row.outcome, row.changes) == ("same", ())
