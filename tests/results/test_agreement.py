import pytest

import dualmode as dm
from dualmode.results.model import RunSet
from dualmode.runs.records import Work
from tests.results.runs import add_profile, measurement, ncu_export, nsys_export, nvtx, record, spec, write_run

CASE = spec(n=1)
CYCLES, READ, WRITTEN = "gpc__cycles_elapsed.max", "dram__bytes_read.sum", "dram__bytes_write.sum"


@pytest.fixture
def explain(tmp_path):
    """The causes for each tool, with "?" for what is left unexplained, and the notes."""

    def run(timed, nsys=(), ncu=(), work=None):
        folder = write_run(tmp_path, [record(CASE, timed, work=work)])
        if nsys:
            add_profile(folder, "trace", nsys_export({nvtx(CASE): nsys}), [CASE])
        if ncu:
            add_profile(folder, "counters", ncu_export([(nvtx(CASE), "k", *launch) for launch in ncu]), [CASE])
        (row,) = RunSet.of(folder.read()).rows
        differences = row.profiler_times
        causes = {d.tool: [cause.code for cause in d.causes] + ["?"] * (not d.explained) for d in differences}
        return causes, [(note.code, note.level) for note in row.notes]

    return run


def test_every_difference_in_the_reference_cases_is_explained(reference):
    differences = [difference for row in reference.rows for difference in row.profiler_times]
    assert len(differences) == 18
    assert all(difference.explained for difference in differences)
    assert [cause.code for cause in differences[1].causes] == ["ncu-overhead"]


def test_close_times_need_no_reason(explain):
    assert explain(measurement(100.0), [("k", 0, 102_000)], [(98_000, {})]) == ({"nsys": [], "ncu": []}, [])


def test_a_memset_is_in_the_event_time_only(explain):
    trace = [("memset", 0, 2000), ("k", 2500, 8000)]
    assert explain(measurement(10.0, operations=2), trace) == ({"nsys": ["memory-operations"]}, [])


def test_gaps_that_are_a_large_part_of_the_time_give_a_warning(explain):
    trace = [("k", 9000 * step, 1500) for step in range(4)]
    assert explain(measurement(10.0, operations=4), trace) == ({"nsys": ["gaps"]}, [("launch-gaps", "warning")])


def test_small_gaps_give_none(explain):
    assert explain(measurement(21.5, operations=2), [("k", 0, 10_000), ("k", 20_000, 10_000)]) == (
        {"nsys": ["gaps"]},
        [],
    )


def test_one_kernel_in_a_graph_has_no_gaps_to_blame(explain):
    assert explain(measurement(10.0), [("k", 0, 8000)]) == (
        {"nsys": ["one-launch", "?"]},
        [("times-disagree", "warning")],
    )


@pytest.mark.parametrize(("timer", "time_us"), [("gated", 5.0), ("sync", 40.0)])
def test_the_fallback_timers_include_their_launches(explain, timer, time_us):
    timed = measurement(time_us, timer=timer, operations=None)
    assert explain(timed, [("k", 0, 2000)]) == ({"nsys": ["gaps"]}, [("launch-gaps", "warning")])


def test_a_sustained_row_is_slower_by_its_clock(explain):
    timed = measurement(1200.0, clock_mhz=1400.0, regime="sustained")
    found = explain(timed, [("k", 0, 1_000_000)], [(1_000_000, {CYCLES: 1_680_000})])
    assert found == ({"nsys": ["clock"], "ncu": ["clock"]}, [])


def test_a_clock_explains_no_more_than_its_share(explain):
    causes, _ = explain(measurement(2000.0, clock_mhz=1400.0), ncu=[(1_000_000, {CYCLES: 1_680_000})])
    assert causes == {"ncu": ["clock", "one-launch", "?"]}


@pytest.mark.parametrize("counter", [READ, "dram__bytes_op_read.sum"])  # the second is RTX 50's
@pytest.mark.parametrize(
    ("read", "left", "notes"), [(30_000_000, [], []), (1_500_000, ["one-launch", "?"], [("times-disagree", "warning")])]
)
def test_ncu_flushes_a_warm_cache_which_costs_no_more_than_its_reads(explain, counter, read, left, notes):
    found = explain(measurement(8.0, cache="warm"), ncu=[(15_000, {counter: read})])
    assert found == ({"ncu": ["ncu-overhead", "cache-flush", *left]}, notes)


@pytest.mark.parametrize("counter", [WRITTEN, "dram__bytes_op_write.sum"])
def test_output_that_stays_in_l2_makes_ncu_quicker(explain, counter):
    found = explain(measurement(20.0), ncu=[(15_000, {counter: 2_000_000})], work=Work(output_bytes=30_000_000))
    assert found == ({"ncu": ["write-back"]}, [])


def test_a_difference_says_when_the_card_has_no_dram_counters(explain, tmp_path):
    explain(measurement(20.0), ncu=[(15_000, {})], work=Work(output_bytes=30_000_000))
    (note,) = dm.load(tmp_path).notes
    assert "ncu gave no DRAM counters" in note.evidence


def test_kernels_on_two_streams_overlap(explain):
    trace = [("a", 0, 50_000, 7), ("b", 1000, 50_000, 8)]
    assert explain(measurement(52.0, operations=2), trace) == ({"nsys": ["overlap"]}, [])


def test_ncu_casts_no_doubt_on_a_time_that_nsys_bears_out(explain):
    causes, notes = explain(measurement(100.0), [("k", 0, 100_000)], [(200_000, {})])
    assert (causes["ncu"][-1], notes) == ("?", [("times-disagree", "info")])
