"""What is made of a traced step: the ranking, the subtotals and the waste."""

import pytest

from dualmode.attribution.building import Origin, StepBuilder
from dualmode.attribution.tensors import OperatorUse, TensorSpec
from dualmode.dtypes import dtype_of
from dualmode.hardware.nominal import nominal_device
from dualmode.hardware.peaks import peak_bandwidth
from dualmode.profiling.kernel_filter import KernelFilter
from dualmode.results.opening import open_results
from dualmode.results.steps.explanation import Explanation
from dualmode.runs.settings import ProfileSettings
from dualmode.runs.steps import KernelConfig, Site
from tests.conftest import ROOT

H200 = nominal_device("NVIDIA H200")
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4, {}>()"
COPY = ELEMENTWISE.format("direct_copy_kernel_cuda")


def moving(us):
    """A tensor that DRAM's roof moves in that time."""
    return TensorSpec((round(peak_bandwidth(H200) * us / 1e6),), None, dtype_of("int8"))


class Step:
    def __init__(self):
        self.builder, self.now_us, self.count = StepBuilder(), 0.0, 0

    def run(self, op, time_us, roof_us, *, kernels=None, sources=(), idle_us=0, queued=False, held_by=None, **site):
        """Half of its bytes are read and half written. Gives the call."""
        use = OperatorUse(f"aten::{op}", [moving(roof_us / 2)], [moving(roof_us / 2)]) if roof_us else None
        self.count, self.now_us = self.count + 1, self.now_us + idle_us
        origin = Origin(self.count, Site(op=f"aten::{op}", **site), use, sources=sources)
        for name, us in (kernels or {ELEMENTWISE.format(op): time_us}).items():
            launched_us = -100 if queued or not idle_us else self.now_us
            times = self.now_us, self.now_us + us, us, launched_us
            self.builder.add(origin, KernelConfig(name, (1, 1, 1)), times, held_by=held_by)
            self.now_us += us
        return self.count

    def wait(self, location):
        self.builder.add_wait("cudaStreamSynchronize", Site(location=location), self.now_us - 5, self.now_us + 1)

    def explained(self, eager_us=None):
        return Explanation(self.builder.finish(began_us=0), H200, 1980, eager_us)

    def waste(self, code, eager_us=None):
        return next((waste for waste in self.explained(eager_us).wastes if waste.code == code), None)


def test_rows_are_ranked_by_the_time_above_their_roof_and_a_copy_by_all_of_its_time():
    step = Step()
    step.run("add", 100, 90)
    step.run("clone", 30, 29, kernels={COPY: 30})
    step.run("mul", 50, 10)
    step.run("mine", 20, None)
    rows = step.explained().rows
    assert [row.site.op[6:] for row in rows] == ["mul", "clone", "mine", "add"]
    assert [row.saving_us for row in rows] == [pytest.approx(40), 30, None, pytest.approx(10)]
    assert rows[0].peak_pct == pytest.approx(20)


def test_an_operators_work_counts_once_and_its_inner_copy_is_no_part_of_it():
    step = Step()
    step.run("sum", 0, 40, kernels={"nchwToNhwcKernel": 25, "main": 70, "finish": 10})
    rows = {row.share.name: row for row in step.explained().rows}
    assert [bool(rows[name].bytes) for name in ("main", "finish", "nchwToNhwcKernel")] == [True, False, False]
    assert (rows["main"].peak_pct, rows["nchwToNhwcKernel"].saving_us) == (pytest.approx(50), 25)


def test_an_operator_that_beats_drams_roof_from_the_cache_has_no_share_of_the_peak():
    step = Step()
    step.run("add", 5, 8)
    (row,) = step.explained().rows
    assert (row.peak_pct, row.saving_us) == (None, 0)


def test_work_that_no_card_could_do_in_that_time_counts_as_unknown():
    step = Step()
    step.run("add", 100, 400)
    (row,) = step.explained().rows
    assert (row.bytes, row.peak_pct, row.saving_us) == (None, None, None)


def test_two_models_keep_their_names_apart():
    step = Step()
    step.run("add", 20, 5, module=("Teacher", "fc")), step.run("add", 10, 5, module=("Student", "fc"))
    assert [each.name for each in step.explained().rollups["module"]] == ["Teacher.fc", "Student.fc"]


def test_layers_share_a_row_and_the_tree_and_every_rollup_add_up_to_the_step():
    step = Step()
    for layer in "012":
        step.run("add", 10, 5, module=("Net", "layers", layer, "fc1"), location="a.py:1", part="forward")
    step.run("mul", 70, 5, module=("Net", "head"), location="a.py:2", part="backward")
    explanation = step.explained()
    assert [(row.site.module[1:], row.share.launches) for row in explanation.rows] == [
        (("head",), 1),
        (("layers", "*", "fc1"), 3),
    ]
    assert {by: [each.time_us for each in found] for by, found in explanation.rollups.items() if by != "your line"} == {
        by: [70, 30] for by in ("line", "module", "operator", "pass")
    }
    assert [(branch.name, branch.time_us) for branch in explanation.tree] == [
        ("backward › Net › head › a.py:2", 70),
        ("forward › Net › layers › * › fc1 › a.py:1", 30),
    ]


def test_a_chain_saves_its_passes_through_memory_and_unrelated_neighbours_save_nothing():
    chain, apart = Step(), Step()
    chain.run("tanh", 20, 20, sources=(chain.run("exp", 20, 20, sources=(chain.run("neg", 20, 20),)),))
    apart.run("neg", 20, 20), apart.run("exp", 20, 20)
    assert (chain.waste("fusable").time_us, apart.waste("fusable")) == (pytest.approx(40), None)
    assert chain.waste("fusable").culprits[0].what == "neg, exp, tanh"


def test_an_operator_of_several_kernels_is_named_once_in_its_chain_and_may_save_more():
    step = Step()
    passes = dict.fromkeys(("reduce_kernel", "elementwise_kernel", "vectorized_elementwise_kernel"), 20)
    step.run("neg", 1, 1, sources=(step.run("logsumexp", 60, 20, kernels=passes),))
    waste = step.waste("fusable")
    assert waste.culprits[0].what == "logsumexp, neg"
    assert "would save at least" in waste.evidence


def test_a_step_is_host_bound_by_its_untraced_loop():
    step = Step()
    for _ in range(10):
        step.run("add", 10, 5, idle_us=30, location="a.py:1")
    waste = step.waste("host-bound", eager_us=250)
    assert (waste.time_us, waste.culprits[0].location, waste.culprits[0].time_us) == (150, "a.py:1", pytest.approx(150))
    assert step.waste("host-bound", eager_us=105) is None


def test_a_gap_before_a_kernel_that_was_queued_is_not_the_hosts():
    step = Step()
    step.run("add", 10, 5), step.run("mine", 10, None, kernels={"mine": 10}, idle_us=500, queued=True)
    assert step.explained().wastes == []


def test_a_wait_at_the_end_of_a_step_costs_the_gap_at_the_start_of_the_next():
    step = Step()
    step.run("add", 1000, 5, idle_us=80, held_by=Site(op="aten::randn", location="a.py:1"))
    step.wait("a.py:9")
    found = [step.waste(code).culprits[0] for code in ("synchronisations", "idle-gaps")]
    assert [(each.what, each.location, each.time_us) for each in found] == [
        ("cudaStreamSynchronize", "a.py:9", 80),
        ("aten::randn", "a.py:1", 80),
    ]


def test_a_graph_that_was_traced_whole_is_not_offered_to_ncu_as_a_kernel(tmp_path):
    (file := tmp_path / "sum.csv").write_text("Total Time (ns),Instances,Name\n900,1,[CUDA graph]\n100,1,fill\n")
    (program,) = open_results([file], None, ProfileSettings()).programs
    assert " -k fill " in program.next_command


@pytest.mark.parametrize("name", ["detailed.json.gz", "bare.json.gz"])
def test_a_recorded_trace_gets_the_same_findings_and_the_command_for_its_top_kernel(name):
    (program,) = open_results([ROOT / "tests/data/steps" / name], None, ProfileSettings()).programs
    codes = {waste.code for waste in program.explanation.wastes}
    assert {"copies", "casts", "layout-changes", "fusable", "host-bound", "synchronisations", "idle-gaps"} <= codes
    assert program.explanation.has_roofs == (name == "detailed.json.gz")
    chosen = KernelFilter(program.next_command.split(" -k ")[1].split(" --launch-count")[0].strip("'"))
    assert [kernel.name for kernel in program.launches.kernels if chosen.matches(kernel.name)] == [
        program.launches.kernels[0].name
    ]
