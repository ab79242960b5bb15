"""A row's details and the terminal, where two figures could seem to disagree."""

import html
import itertools
import re

import pytest

import dualmode as dm
from dualmode.report.html.measurement_facts import measurement_facts
from dualmode.results.model import RunSet
from dualmode.runs.records import Note, Telemetry, TracedKernel
from tests.conftest import ROOT
from tests.results.runs import add_profile, measurement, ncu_export, nvtx, published, record, spec, write_run

CASE = spec(n=1)
CAPPED = Telemetry(sm_clock_mhz=1400, power_w=690, throttle_reasons=("power-cap",))


@pytest.fixture
def facts(tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def of(timed, counters=None, **profile):
        folder = write_run(next(folders), [record(CASE, timed)])
        if counters:
            add_profile(folder, "counters", ncu_export([(nvtx(CASE), "k", 15_000, counters)]), [CASE], **profile)
        (row,) = RunSet.of(folder.read()).rows
        return dict(measurement_facts(row)) | {time.tool: time.reason for time in row.profiler_times}

    return of


def panel(name, opens, folder):
    page = dm.load(ROOT / "reports" / name).save_report(folder).read_text()
    markup = page.partition(f'<template id="{opens}">')[2].partition("</template>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def terminal(name):
    return " ".join(str(dm.load(ROOT / "reports" / name)).split())


def test_a_trusted_row_with_a_throttle_reason_says_why_it_is_trusted():
    row = published("gemm").rows[4]
    found = dict(measurement_facts(row))
    assert (row.trust, found["throttling"]) == (
        "trusted",
        "NVML reported power-cap in at least one reading. That does not put the time in doubt, because the clock held: "
        "the median clock was 99.5% of the fastest sample's, and NVML's own clock was 99% of the card's highest.",
    )
    assert found["SM clock"].startswith("1,488 MHz, measured on the device. NVML reported 1,965 MHz, but")
    assert found["GPU"] == "321 W, 53 °C. NVML's power reading lags behind a short loop."


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"notes": (Note("throttled", "NVML reports power-cap."),)}, "This puts the time in doubt."),
        ({"regime": "sustained"}, "A sustained time is meant to include that."),
    ],
)
def test_throttling_that_counts_is_not_played_down(facts, fields, ending):
    found = facts(measurement(10.0, 1400.0, telemetry=CAPPED, **fields))
    assert found["throttling"].endswith(ending)
    assert found["SM clock"].endswith("NVML agrees. The card's highest clock is 1,980 MHz.")


def test_a_row_with_nothing_to_explain_has_bare_figures(facts):
    found = facts(measurement(10.0, telemetry=Telemetry(sm_clock_mhz=1980), eager_time_us=10.5))
    assert "throttling" not in found
    shown = [found[name] for name in ("SM clock", "host time per call", "in a Python loop")]
    assert shown == ["1,980 MHz, measured on the device", "8.00 µs", "10.5 µs"]


@pytest.mark.parametrize(
    ("fields", "name", "words"),
    [
        ({"host_launch_us": 18.0}, "host time per call", "The graph timer leaves this out of the median."),
        ({"eager_time_us": 7.0}, "in a Python loop", "a separate, short run on one set of arrays"),
        ({"eager_time_us": 17.0, "host_launch_us": 18.0}, "in a Python loop", "measured separately"),
        ({"alone_time_us": 14.0}, "one launch alone", "the launches overlap"),
    ],
)
def test_another_time_that_seems_impossible_beside_the_median_has_its_reason(facts, fields, name, words):
    assert words in facts(measurement(10.0, **fields))[name]


@pytest.mark.parametrize(
    ("traced_us", "codes", "ending"),
    [
        (10.05, (), "in 2 GPU operations (traced)"),
        (10.4, (), "The trace is a separate run, which gave 4.0% more than the median."),
        (16.0, ("kernels-overlap",), "because they overlap."),
        (8.0, (), "The median is 2.00 µs longer. Unlike this sum, it includes the gaps between launches."),
    ],
)
def test_the_kernels_sum_says_why_it_is_not_the_median(facts, traced_us, codes, ending):
    traced = (TracedKernel(name="k", launches=2, time_us=traced_us, grid=(1, 1, 1), block=(32, 1, 1)),)
    notes = tuple(Note(code, "", level="info") for code in codes)
    assert facts(measurement(10.0, traced=traced, notes=notes))["kernels"].endswith(ending)


def test_l2_hits_beside_a_cold_cache_are_explained_only_if_ncu_emptied_it(facts):
    hits, unflushed = {"lts__t_sector_hit_rate.pct": 83}, ("ncu", "--cache-control", "none")
    assert "hit rate of 83% does not show a warm cache" in facts(measurement(), hits)["cache"]
    assert "hit rate" not in facts(measurement(), hits, command=unflushed)["cache"]
    assert "hit rate" not in facts(measurement(cache="warm"), hits)["cache"]


def test_a_flush_that_ncu_did_not_make_is_not_blamed(facts):
    timed, read = measurement(8.0, cache="warm"), {"dram__bytes_read.sum": 30_000_000}
    assert "ncu empties the caches" in facts(timed, read)["ncu"]
    assert "ncu empties the caches" not in facts(timed, read, command=("ncu", "--cache-control=none"))["ncu"]


def test_a_panel_gives_the_reasons_beside_the_figures(tmp_path):
    text = panel("transpose", "case-3", tmp_path)
    assert "67% of peak under ncu, 3,210 GB/s The row's 74% of peak is the declared 134 MB" in text
    assert "All DRAM traffic passes through L2, so L2's load (84%)" in text
    assert "+2.8%. It agrees with the events to within 3%." in text
    assert ("8, which fill all warp slots" in text, "limited by" in text) == (True, False)
    assert "ncu estimates each gain as a percentage of time saved" in text


def test_a_span_that_is_longer_than_the_nsys_time_says_so(tmp_path):
    assert "This span includes the gaps" in panel("gemm", "case-4", tmp_path)


def test_a_partly_profiled_row_gives_no_share_of_only_the_profiled_kernels(tmp_path):
    assert "Kernels under ncu kernel time occupancy" in panel("decoder-block", "case-0", tmp_path)


def test_a_row_of_a_step_gives_the_reason_on_the_page(tmp_path):
    assert "The row's 83% of peak is the inferred 269 MB" in panel("decoder-block", "step-0-2", tmp_path)


def test_the_terminal_gives_the_reason_under_the_finding():
    assert "67% of peak under ncu, 3,210 GB/s The row's 74% of peak is" in terminal("transpose")


def test_a_step_calls_its_total_traced_and_its_saving_an_upper_limit():
    text = terminal("decoder-block")
    assert "613 µs in 37 GPU operations (traced)" in text
    assert "could save: an upper limit" in text
    assert "88% of peak under ncu, 2,962 GB/s The row's 83% of peak is" in text
