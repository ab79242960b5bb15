"""How long an NVTX range's operations ran, against the span from the first to the last."""

import math

import pytest

from dualmode.exports.readers import read_export
from dualmode.report.tables.trace import trace_tables
from dualmode.results.timeline import summarise

TRACE = "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Strm,Name\n"
PROJECTED = "Name,Projected Start (ns),Projected Duration (ns),Orig Start (ns),Orig Duration (ns),PID,TID,NumGPUOps\n"


@pytest.fixture
def summary(tmp_path):
    def read(text):
        (tmp_path / "a.csv").write_text(text)
        return summarise(read_export(tmp_path / "a.csv"))

    return read


def timeline(ranges, kernels):
    """From (name, start, end) of ranges, and (launch, start, end, device) of kernels."""
    lines = ["Kind,Start (ns),Duration (ns),PID,TID,CorrId,Style,Device,Name"]
    lines += [f"range,{start},{end - start},1,1,,PushPop,,:{name}" for name, start, end in ranges]
    for call, (launch, start, end, device) in enumerate(kernels, 1):
        lines += [
            f"api,{launch},1,1,1,{call},,,cudaLaunchKernel",
            f"kernel,{start},{end - start},1,,{call},,{device},k",
        ]
    return "\n".join(lines) + "\n"


def table(found):
    (columns,) = [columns for columns, _ in trace_tables(found, 40, 10) if columns[0].header == "NVTX range"]
    return {column.header: column.values or column.cells for column in columns}


def test_idle_time_is_in_the_span_and_the_order_follows_the_work(summary):
    kernels = [(1, 10, 20, 0), (900, 910, 920, 0), (1001, 1010, 1110, 0)]
    shown = table(summary(timeline([("waits", 0, 1000), ("works", 1000, 1100), ("host", 2000, 9000)], kernels)))
    assert shown["NVTX range"] == ("works", "waits", "host")
    assert (shown["on the GPU"], shown["GPU span"]) == ((100, 20, None), (100, 910, None))


@pytest.mark.parametrize(
    ("kernels", "busy_ns"),
    [
        ([(1, 100, 200, 0), (2, 110, 120, 0), (3, 150, 230, 0), (4, 300, 310, 0)], 140),
        ([(1, 100, 200, 0), (2, 100, 150, 1), (3, 190, 210, 0)], 160),
    ],
)
def test_overlapping_streams_count_once_and_each_gpu_counts(summary, kernels, busy_ns):
    assert summary(timeline([("step", 0, 10)], kernels)).ranges[0].gpu_busy_ns == busy_ns


def test_a_range_inside_another_of_its_name_adds_no_time(summary):
    ranges = [("aten::sum", 0, 50), ("aten::sum", 10, 40), ("aten::sum", 50, 60)]
    (row,) = summary(timeline(ranges, [(20, 100, 107, 0), (55, 110, 112, 0)])).ranges
    assert (row.count, row.duration_ns, row.gpu_busy_ns, row.gpu_duration_ns, row.gpu_operations) == (3, 60, 9, 9, 2)


@pytest.mark.parametrize(
    "text",
    [
        f"{PROJECTED}:step,10,500,0,30,1,1,2\n",
        "Range,Total Proj Time (ns),Total Range Time (ns),Range Instances,Total GPU Ops\n:step,500,30,1,2\n",
    ],
)
def test_a_projection_alone_is_only_a_span(summary, text):
    shown = table(summary(text))
    assert shown["GPU span"] == (500,) and "on the GPU" not in shown


def test_a_projection_has_a_busy_time_only_where_all_its_operations_are_known(summary):
    trace = TRACE + "".join(f"{start},5,{start},1,1,1,1,1,1,7,k\n" for start in (10, 20, 30, 40, 50, 90))
    ranges = ":mixed,10,25,1,1,1,1,2\n:mixed,40,5,3,1,1,1,1\n:own,50,45,5,1,1,1,2\n"
    own, mixed = summary(trace + PROJECTED + ranges).ranges
    assert (own.gpu_busy_ns, own.gpu_duration_ns, mixed.gpu_duration_ns) == (10, 45, 30)
    assert math.isnan(mixed.gpu_busy_ns)
