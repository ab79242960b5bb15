import csv
import lzma
from pathlib import Path

import pandas as pd
import pytest

from dualmode.attribution.nsys_trace import NsysHistory
from dualmode.attribution.recorded import recorded_step
from dualmode.exports.profiles import combine
from dualmode.exports.readers import read_export
from dualmode.runs.steps import Site

DATA = Path(__file__).parents[1] / "data"
PROJECTION = (
    "Name,Projected Start (ns),Projected Duration (ns),Orig Start (ns),Orig Duration (ns),Style,PID,TID,NumGPUOps\n"
)
TRACE = "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Strm,Name\n"


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    """Two steps of tests/data/steps/record.py under emit_nvtx, on an H100."""
    path = tmp_path_factory.mktemp("nvtx") / "timeline.csv"
    path.write_bytes(lzma.decompress((DATA / "steps" / "nvtx.timeline.csv.xz").read_bytes()))
    return recorded(read_export(path)).step


@pytest.fixture
def timeline(tmp_path):
    """From (start, end, thread, name) of ranges and of calls, and (launch, thread, name) of kernels."""

    def read(ranges=(), kernels=((0, 1, "k"),), calls=()):
        rows = [("Kind", "Start (ns)", "Duration (ns)", "PID", "TID", "CorrId", "Style", "Name")]
        for start, end, thread, name in ranges:
            rows.append(("range", start, end - start, 5, thread or 1, "", "PushPop" if thread else "StartEnd", name))
        for call, (at, thread, name) in enumerate(kernels, 1):
            rows.append(("api", at, 1, 5, thread, call, "", "cudaLaunchKernel"))
            rows.append(("kernel", at + 5, 3, 5, "", call, "", name))
        rows += [("api", start, end - start, 5, thread, "", "", name) for start, end, thread, name in calls]
        with (tmp_path / "timeline.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return read_export(tmp_path / "timeline.csv")

    return read


def recorded(export):
    return recorded_step(export, NsysHistory(export))


def sites(step):
    return [step.sites[step.calls[operation.call].site] for operation in step.operations]


def test_a_kernel_has_its_operator_its_shapes_and_the_operator_that_the_program_called(step):
    shapes = "[32,1,4,1024,64], [32,1,4,1024,64]"
    repeating = Site(op="aten::copy_", shapes=shapes, code="aten::repeat_interleave", part="forward", ranges=("train",))
    assert step.sound and sites(step).count(repeating) == 2
    assert {site.code for site in sites(step) if site.op == "aten::sigmoid"} == {None}


def test_each_part_of_a_training_step_is_told_apart(step):
    parts = {op: {site.part for site in sites(step) if site.op == op} for op in ("aten::addmm", "aten::mm")}
    assert parts == {"aten::addmm": {"forward"}, "aten::mm": {"backward"}}
    assert [site.op for site in sites(step) if site.part == "optimizer"] == ["aten::_foreach_add_"] * 2


def test_only_the_users_label_is_a_range(step):
    assert {name for site in step.sites for name in site.ranges} == {"train"}


def test_a_product_has_its_flops_once_although_it_takes_two_kernels(step):
    """Each of two layers has one product forward and two backward. The sizes say too little of any other operator."""
    counted = [call for call in step.calls if call.flops]
    assert [call.flops for call in counted] == [2 * 32768 * 64 * 64] * 12
    assert [call.visit for call in counted if step.sites[call.site].op == "aten::addmm"] == [0, 1, 2, 3]
    assert sum(bool(step.calls[operation.call].flops) for operation in step.operations) == 16
    assert not any(call.bytes or call.math for call in step.calls)


def test_a_wait_has_the_ranges_around_it(step):
    waiting = [step.sites[wait.site] for wait in step.waits if wait.name == "cudaStreamSynchronize"]
    assert [(site.code, site.ranges) for site in waiting] == [("aten::to", ("train",)), ("aten::item", ("train",))] * 2


def test_the_sleep_between_two_steps_lies_in_the_users_range(step):
    first_of_second = step.operations[len(step.operations) // 2]
    assert step.sites[first_of_second.held_by] == Site(ranges=("train",))


def test_plain_ranges_are_all_the_users_whatever_their_names(timeline):
    ranges = [(0, 90, None, "app:epoch"), (1, 50, 1, ":solver::step"), (2, 40, 1, ":prefill, seq = 128")]
    found = recorded(timeline(ranges, [(10, 1, "k"), (20, 2, "k"), (95, 1, "k")])).launch_sites
    inner = ("app:epoch", "solver::step", "prefill, seq = 128")
    assert found == [Site(ranges=inner), Site(ranges=("app:epoch",)), Site()]


@pytest.mark.parametrize(
    ("labels", "site"),
    [
        (["mylib::rope, op_id = 2, sizes = [[4, 8], []]"], Site(op="mylib::rope", shapes="[4,8]", part="forward")),
        (["Rope, seq = 3, op_id = 2"], Site(op="Rope", part="forward")),
        (["RopeBackward, seq = 3, op_id = 2"], Site(op="RopeBackward", part="backward")),
        (["Decoder::step, op_id = 2"], Site(ranges=("Decoder::step",))),
        (["MmBackward, stashed seq = 3", "aten::mm, seq = 9"], Site(op="aten::mm", part="backward")),
        (
            ["aten::to, op_id = 1", "aten::copy_, op_id = 2", "aten::to, op_id = 3"],
            Site(op="aten::to", part="forward"),
        ),
        (["aten::cat, op_id = 1, sizes = [[[2], [3]], []]"], Site(op="aten::cat", part="forward")),
    ],
)
def test_what_a_range_of_pytorchs_means(timeline, labels, site):
    ranges = [(level, 50 - level, 1, f":{label}") for level, label in enumerate(labels)]
    assert recorded(timeline(ranges, [(10, 1, "k")])).launch_sites == [site]


def test_a_kernel_of_inductors_is_its_own_operator(timeline):
    kernels = [(10, 1, "triton_poi_fused_add_0"), (20, 1, "my_kernel"), (60, 1, "triton_red_fused_sum_1")]
    found = recorded(timeline([(0, 50, 1, ":CompiledFunctionBackward, seq = 1, op_id = 1")], kernels)).launch_sites
    assert [(site.op, site.part) for site in found] == [
        ("triton::triton_poi_fused_add_0", "backward"),
        ("CompiledFunctionBackward", "backward"),
        ("triton::triton_red_fused_sum_1", None),
    ]


def test_an_idle_span_goes_to_the_innermost_range_or_call_that_covers_half_of_it(timeline):
    ranges = [(0, 1000, 1, ":step"), (100, 200, 1, ":load"), (400, 500, 1, ":aten::empty, op_id = 1")]
    calls = [(410, 490, 1, "cudaMalloc"), (600, 700, 1, "cudaMalloc"), (0, 90, 2, "cuModuleLoadData")]
    expected = {
        (100, 300, 1): Site(ranges=("step", "load")),
        (0, 200, 1): Site(ranges=("step", "load")),
        (40, 260, 1): Site(ranges=("step",)),
        (400, 500, 1): Site(op="aten::empty", part="forward", ranges=("step",)),
        (590, 710, 1): Site(op="cudaMalloc", ranges=("step",)),
        (0, 100, 2): Site(op="cuModuleLoadData"),
        (0, 200, 2): None,
        (100, 200, float("nan")): None,
    }
    spans = pd.DataFrame(list(expected), columns=["start_ns", "end_ns", "thread"]).assign(process=5.0)
    assert NsysHistory(timeline(ranges, calls=calls)).busiest(spans) == list(expected.values())


@pytest.mark.parametrize(
    "others",
    [[], ["nvtx_gpu_proj_trace"], ["nvtx_kern_sum"], ["nvtx_gpu_proj_trace", "cuda_kern_exec_trace", "cuda_api_sum"]],
)
def test_the_reports_of_nsys_stats_give_the_ranges_that_they_have(others):
    reports = [read_export(DATA / "exports" / f"known_nsys_{name}.csv") for name in ("cuda_gpu_trace", *others)]
    (export,) = combine(reports)
    names = [kernel.partition("(")[0] for kernel in export.launches.kernel]
    assert recorded(export).launch_sites == [Site(ranges=(name,) if others else ()) for name in names]


def test_a_projection_gives_shapes_without_the_times_of_the_launches(tmp_path):
    (tmp_path / "a.csv").write_text(
        f"{TRACE}10,5,1,1,1,1,1,1,1,7,gemm\n20,5,2,1,1,1,1,1,1,7,reduce\n{PROJECTION}"
        '":aten::bmm, seq = 1, op_id = 1, sizes = [[5, 2, 3], [5, 3, 4]]",10,15,1,2,PushPop,1,1,2\n'
    )
    step = recorded(read_export(tmp_path / "a.csv")).step
    assert [(step.sites[call.site].shapes, call.flops) for call in step.calls] == [("[5,2,3], [5,3,4]", 240)]


def test_a_summary_cannot_tell_which_of_two_operators_is_the_inner_one(tmp_path):
    rows = "".join(f'":{name}, op_id = 1",1,5,k\n' for name in ("aten::addmm", "aten::linear", "step"))
    summary = f"NVTX Range,Kern Inst,Total Time (ns),Kernel Name\n{rows}"
    (tmp_path / "a.csv").write_text(f"{summary}{TRACE}10,5,1,1,1,1,1,1,1,7,k\n")
    assert recorded(read_export(tmp_path / "a.csv")).launch_sites == [Site(part="forward", ranges=("step",))]


def test_launches_from_one_site_share_one_origin(timeline):
    ranges = [(10 * at, 10 * at + 5, 1, f":aten::relu, op_id = {at}, sizes = [[8]]") for at in range(500)]
    export = timeline(ranges, [(10 * at + 1, 1, "k") for at in range(500)])
    origins = NsysHistory(export).origins(export.launches.rename(columns={"kernel": "name"}))
    assert (len(origins), len(set(map(id, origins))), origins[0].site.op) == (500, 1, "aten::relu")
