"""A row's share of the peak beside ncu's figure for the same unit."""

import itertools

import pytest

from dualmode.results.model import RunSet
from dualmode.runs.records import Work
from tests.diagnosis.kernels import NAMES, PLAIN
from tests.results.runs import add_profile, measurement, ncu_export, nvtx, published, record, spec, write_run

CASE = spec(n=1)
READ, WRITTEN = "dram__bytes_read.sum", "dram__bytes_write.sum"
PERCENT_BYTES = 4_814_304  # 1% of what an H200's DRAM moves in 100 µs
PERCENT_FP16 = 4096 * 132 * 1980


@pytest.fixture
def remarks(tmp_path):
    """Of a row of 100 µs, whose kernels under ncu are the plain launch with these changes."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def run(work, ncu_us=100, kernels=1, brief=False, **changes):
        counters = PLAIN | {"cycles": 1980 * ncu_us, "active_cycles": 1950 * ncu_us} | changes
        counters |= {"sm": counters["math"], "memory": max(counters[level] for level in ("dram", "l1", "l2"))}
        metrics = {NAMES.get(name, name): value for name, value in counters.items()}
        folder = write_run(next(folders), [record(CASE, measurement(100.0), work=work)])
        add_profile(folder, "counters", ncu_export([(nvtx(CASE), "k", 1000 * ncu_us, metrics)] * kernels), [CASE])
        return " ".join(RunSet.of(folder.read()).rows[0].share_remarks(brief))

    return run


def moving(percent, written=0):
    return {READ: (percent - written) * PERCENT_BYTES, WRITTEN: written * PERCENT_BYTES}


def test_the_transposes_67_and_74_percent_differ_by_the_output_that_stays_in_l2():
    assert published("transpose").rows[3].share_remarks() == (
        "The row's 74% of peak is the declared 134 MB in 37.9 µs. DRAM's 67% under ncu is 113 MB in 35.1 µs: "
        "21.4 MB of output was still in L2 when the kernel ended.",
    )


def test_a_gemms_76_and_72_percent_are_the_same_work_in_other_cycles():
    (remark,) = published("gemm").rows[2].share_remarks()
    assert remark == (
        "The row's 76% of peak is the declared FLOPs in 41,700 cycles. "
        "The tensor pipe's 72% under ncu is the same work in 44,400 cycles."
    )


def test_a_pipe_that_is_busier_than_the_flops_need_names_mma_sync_where_the_kernel_uses_it():
    (plain,) = (row for row in published("gemm-depth").rows if row.variant == "plain")
    assert plain.share_remarks()[0].endswith(
        "need 67% of them. The kernel uses mma.sync, which has at most two thirds of the peak rate."
    )


def test_the_rate_in_the_finding_on_mma_sync_is_the_one_that_the_rows_measured():
    rows = [row for row in published("gemm-depth").rows if row.lead.finding.cause == "mma-sync"]
    assert {"two thirds" in row.lead.finding.headline for row in rows} == {True}
    assert [row.roofline.peak_pct / row.counter("tensor_pct") for row in rows] == pytest.approx([2 / 3] * 8, abs=0.01)


def test_a_steps_operator_is_set_against_its_own_kernel_and_a_copy_is_not():
    step = published("decoder-block").rows[0].explanation
    assert [step.share_remarks(row) for row in (step.rows[0], step.rows[2])] == [
        (),
        ("The row's 83% of peak is the inferred 269 MB in 96.6 µs. DRAM's 88% under ncu is 271 MB in 91.5 µs.",),
    ]


def test_shares_that_agree_need_no_remark(remarks):
    assert remarks(Work(bytes=80 * PERCENT_BYTES), dram=81, **moving(81)) == ""
    assert published("gemm").rows[3].share_remarks() == ()


@pytest.mark.parametrize(
    ("work", "counters", "ending"),
    [
        ({}, {"ncu_us": 125, "dram": 64, **moving(80)}, "is 385 MB in 125 µs."),
        ({}, {"dram": 90, **moving(90)}, "DRAM moved more bytes than declared."),
        ({"output_bytes": 40 * PERCENT_BYTES}, {"dram": 72, **moving(72, 32)}, "still in L2 when the kernel ended."),
        ({"output_bytes": 32 * PERCENT_BYTES}, {"dram": 72, **moving(72, 32)}, "DRAM moved fewer bytes than declared."),
        ({"output_bytes": 40 * PERCENT_BYTES}, {"dram": 62, **moving(62, 22)}, "DRAM moved fewer bytes than declared."),
        ({}, {"dram": 70, **moving(80)}, "Those figures give 80%, and nothing that was measured explains the rest."),
        ({}, {"dram": 70}, "and counted no bytes."),
    ],
    ids=["time", "more", "in L2", "all written", "more than L2 holds", "unexplained", "no bytes"],
)
def test_a_reason_for_drams_share_is_given_only_where_the_counters_show_it(remarks, work, counters, ending):
    assert remarks(Work(bytes=80 * PERCENT_BYTES, **work), **counters).endswith(ending)


@pytest.mark.parametrize(
    ("flops_pct", "ending"), [(35, "would need 50% of them."), (90, "too few for those FLOPs. Check flops= and math=.")]
)
def test_flops_that_do_not_fit_the_busy_cycles_are_said_to(remarks, flops_pct, ending):
    assert remarks(Work(flops=flops_pct * PERCENT_FP16, math="fp16"), math=70, tensor=70).endswith(ending)


def test_a_busy_unit_beside_a_low_share_says_which_roof_the_share_is_of(remarks):
    assert remarks(Work(bytes=10 * PERCENT_BYTES), math=90) == (
        "The row's 10% of peak refers to the DRAM bandwidth, because the case gives no flops=. "
        "This finding is about the load on the SMs."
    )
    assert remarks(Work(flops=5 * PERCENT_FP16, math="fp16"), l1=90).endswith("about a cache or shared memory.")


def test_a_range_that_passes_the_roof_says_where_the_speed_up_must_stop(remarks):
    strided = {"dram": 50, "l2": 90, "sectors": 8e6, "ideal_sectors": 1e6}
    assert remarks(Work(bytes=50 * PERCENT_BYTES), **strided).endswith("the speed-up cannot exceed 2.0×.")
    assert "cannot exceed" not in remarks(Work(bytes=5 * PERCENT_BYTES), **strided)


def test_a_brief_remark_leaves_out_a_figure_that_the_headline_lacks():
    naive = published("transpose").rows[0]
    assert ("DRAM's 5.0%" in naive.share_remarks()[0], "DRAM's" in "".join(naive.share_remarks(True))) == (True, False)


def test_one_of_several_kernels_is_not_set_against_the_work_of_all(remarks):
    text = remarks(Work(bytes=40 * PERCENT_BYTES), ncu_us=50, kernels=2, dram=80, **moving(40))
    assert text == "The row's 40% of peak is for all its kernels together. ncu's figures are for this kernel alone."


def test_an_impossible_share_is_left_to_its_warning(remarks):
    assert remarks(Work(bytes=300 * PERCENT_BYTES), dram=80, **moving(80)) == ""
