import csv
import lzma
import re

from dualmode.profiling.top_kernels import these_launches, top_operations
from dualmode.results.opening import open_results
from dualmode.runs.settings import ProfileSettings
from tests.conftest import ROOT


def test_a_launch_is_numbered_among_all_instances_of_its_function(tmp_path):
    """ncu counts so: with `::regex:^a$:^2$`, it profiles `a<2>` where `a<1>` came before it."""
    text = lzma.decompress((ROOT / "tests/data/steps/nvtx.timeline.csv.xz").read_bytes()).decode()
    (tmp_path / "timeline.csv").write_text(text)
    (program,) = open_results([tmp_path / "timeline.csv"], None, ProfileSettings()).programs
    kernels = sorted((row for row in csv.DictReader(text.splitlines()) if row["Kind"] == "kernel"), key=start_ns)
    explanation = program.explanation
    top = top_operations(explanation, 8)
    assert len(top) == 8
    for position in top:
        _, _, _, function, number = these_launches(ProfileSettings(), explanation, [position]).ncu_args[-1].split(":")
        named = [row for row in kernels if re.search(function, function_of(row["Name"]))]
        chosen, operation = named[int(number.strip("^()$")) - 1], explanation.step.operations[position]
        assert chosen["Name"] == explanation.step.kernels[operation.kernel].name
        assert int(chosen["Duration (ns)"]) == round(1000 * operation.time_us)


def start_ns(row):
    return int(row["Start (ns)"])


def function_of(name):
    return re.split(r"[<(]", name.replace("<unnamed>", ""))[0].rpartition("::")[2].removeprefix("void ")
