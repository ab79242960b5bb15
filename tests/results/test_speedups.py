import re

import numpy as np
import pytest

from dualmode.results.speedups import live_speedups
from dualmode.runs.records import CaseRecord, CaseSpec, Measurement, Samples
from dualmode.runs.settings import BenchSettings


def row(variant, time_us, *, count=20, sigma=0.0, **fields):
    times = time_us * (1 + sigma * np.random.default_rng(ord(variant[0])).normal(size=count))
    at_s = tuple(0.004 * i for i in range(count))
    samples = Samples(launches_each=50, time_us=tuple(times), at_s=at_s, clock_mhz=(None,) * count)
    defaults = {"regime": "burst", "status": "ok", "timer": "graph", "cache": "cold", "interleaved": True}
    return Measurement(variant=variant, samples=samples, **defaults | fields)


def speedups(*rows, **settings):
    record = CaseRecord(spec=CaseSpec(id="case", workload="w", params={}), machine=None, measurements=rows)
    return live_speedups(record, BenchSettings(**settings))


def test_each_variant_is_compared_with_the_first():
    found = speedups(row("a", 10), row("b", 5), row("c", 20), row("d", 10.02))
    assert {name: (s.baseline, round(s.interval.value, 3), s.verdict, s.notes) for (name, _), s in found.items()} == {
        "b": ("a", 2, "faster", ()),
        "c": ("a", 0.5, "slower", ()),
        "d": ("a", 0.998, "same", ()),
    }


def test_the_baseline_can_be_named():
    found = speedups(row("a", 10), row("b", 5), baseline="b")
    assert list(found) == [("a", "burst")]
    assert found["a", "burst"].interval.value == pytest.approx(0.5)


@pytest.mark.parametrize("status", ["wrong", "failed", "skipped"])
def test_a_row_that_is_not_ok_gives_no_speedup_and_only_a_skipped_baseline_is_replaced(status):
    assert list(speedups(row("a", 10), row("b", 1, status=status), row("c", 5))) == [("c", "burst")]
    without_the_first = speedups(row("a", 10, status=status), row("b", 1), row("c", 5))
    assert [speedup.baseline for speedup in without_the_first.values()] == ["b"] * (status == "skipped")


def test_rows_measured_apart_say_so_and_need_a_larger_difference():
    apart = {"regime": "sustained", "interleaved": False}
    found = speedups(row("a", 10), row("b", 10.2), row("a", 12, **apart), row("b", 12.24, **apart))
    assert found["b", "burst"].verdict == "slower"
    sustained = found["b", "sustained"]
    assert (sustained.verdict, sustained.notes[0].code) == ("inconclusive", "measured-apart")
    assert sustained.interval.half_width == pytest.approx(0.02, abs=1e-4)
    assert [note.code for note in sustained.notes] == ["measured-apart", "inconclusive"]
    assert "--iterations" not in sustained.notes[1].advice


def test_following_the_advice_settles_an_inconclusive_verdict():
    def measure(count, **settings):
        return speedups(row("a", 10, sigma=0.02, count=count), row("b", 10, sigma=0.02, count=count), **settings)

    (note,) = measure(20)["b", "burst"].notes
    assert "--precision" in note.advice and "--max-time" in note.advice
    iterations = int(re.search(r"--iterations (\d+)", note.advice)[1])
    threshold = float(re.search(r"--threshold ([\d.]+)%", note.advice)[1]) / 100
    assert measure(iterations // 50)["b", "burst"].verdict == "same"
    assert measure(20, threshold=threshold)["b", "burst"].verdict == "same"
    assert "--precision" not in measure(20, iterations=1000)["b", "burst"].notes[0].advice


def test_too_few_blocks_ask_for_more():
    speedup = speedups(row("a", 10, count=3), row("b", 5, count=3), iterations=150)["b", "burst"]
    assert (speedup.verdict, speedup.notes[0].advice) == ("inconclusive", "Pass --iterations 600.")


def test_variants_with_different_timers_get_no_verdict():
    speedup = speedups(row("a", 2), row("b", 9, timer="sync"))["b", "burst"]
    assert speedup.verdict == "inconclusive"
    assert "--timer sync" in speedup.notes[0].advice
