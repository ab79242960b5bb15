"""The ranges of PyTorch's emit_nvtx, each of which has a text of its own."""

import lzma
from pathlib import Path

import pytest

from dualmode.exports.nsys.labels import parse_label
from dualmode.results.timeline import summarise

RECORDED = Path(__file__).parents[1] / "data" / "steps" / "nvtx.timeline.csv.xz"
FIRST, SECOND = (
    f'":aten::to, seq = {at}, op_id = {at}, sizes = [[{at}, 8], []], input_op_ids = [(2,0), (0,-1)]"' for at in (1, 2)
)
SUM = f"Total Time (ns),Instances,Style,Range\n30,1,PushPop,{FIRST}\n20,1,PushPop,{SECOND}\n"
PROJECTED_SUM = "Range,Style,Total Proj Time (ns),Total Range Time (ns),Range Instances,Total GPU Ops\n"
PROJECTED = "Name,Projected Start (ns),Projected Duration (ns),Orig Start (ns),Orig Duration (ns),PID,TID,NumGPUOps\n"


@pytest.mark.parametrize(
    ("cell", "name", "sizes"),
    [
        (":train, op_id = 1", "train", None),
        (":load, then decode, op_id = 7", "load, then decode", None),
        (":aten::mm, seq = 6, op_id = 3, sizes = [[8, 4], []], input_op_ids = [(2,0)]", "aten::mm", "[[8, 4], []]"),
        (":aten::item, op_id = 3, sizes = [[]]", "aten::item", "[[]]"),
        (":aten::mm, seq = 6", "aten::mm", None),
        ("addmm, seq=6, sizes = [[2, 2]]", "addmm", "[[2, 2]]"),
        (":MulBackward0, stashed seq = 6", "MulBackward0", None),
        (":prefill, seq = 128", "prefill, seq = 128", None),
        (":pad, sizes = [4, 8]", "pad, sizes = [4, 8]", None),
        ("app:run, op_id = 3 of 4", "app:run, op_id = 3 of 4", None),
    ],
)
def test_only_what_pytorch_appends_leaves_a_name(cell, name, sizes):
    assert (parse_label(cell).name, parse_label(cell).sizes) == (name, sizes)


@pytest.mark.parametrize(
    "text",
    [
        SUM,
        f"{PROJECTED_SUM}{FIRST},PushPop,5,30,1,1\n{SECOND},PushPop,5,20,1,1\n",
        f"{PROJECTED}{FIRST},100,5,0,30,1,1,1\n{SECOND},200,5,40,20,1,1,1\n",
        f"Start (ns),Duration (ns),Name,PID,TID,Lvl\n0,30,{FIRST},1,1,0\n40,20,{SECOND},1,1,0\n",
        f"{PROJECTED_SUM}{FIRST},PushPop,5,30,1,1\n\n{SUM}",  # a projection lacks the call without GPU work
        f"{PROJECTED}{FIRST},100,5,0,30,1,1,1\n\n{SUM}",
    ],
)
def test_every_report_has_one_row_for_an_operator(read, text):
    assert [(row.name, row.count, row.duration_ns) for row in summarise(read(text)).ranges] == [("aten::to", 2, 50)]


def test_the_kernels_by_range_have_one_row_for_an_operator(read):
    export = read(f"NVTX Range,Kern Inst,Total Time (ns),Kernel Name\n{FIRST},1,5,k\n{SECOND},2,7,k\n")
    assert export.launches[["ranges", "launches", "duration_ns"]].values.tolist() == [[("aten::to",), 3, 12]]
    assert not export.warnings


def test_a_recorded_trace_has_one_row_for_an_operator_or_label(read):
    export = read(lzma.decompress(RECORDED.read_bytes()))
    counts = {row.name: row.count for row in summarise(export).ranges}
    assert (counts["train"], counts["aten::addmm"], sum(counts.values())) == (2, 4, 564)
    assert not [name for name in counts if "=" in name]
    assert export.launches.ranges.tolist().count(("train", "aten::linear", "aten::addmm")) == 4
