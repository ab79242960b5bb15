import itertools
import random
import statistics

import numpy as np
import pytest

from dualmode.results.speedups import paired_in_rounds
from tests.scripted.gpu import ScriptedGpu, launch
from tests.timing.cases import codes, doubler, doubling_case

TIMES_US = {"base": 150, "best": 100, "close": 101.5, **{f"slow{at}": 110 + 10 * at for at in range(9)}}


def variants(times_us=TIMES_US, **more):
    return lambda: doubling_case({**{name: doubler(us) for name, us in times_us.items()}, **more})


def by_name(rows):
    return {row.variant: row for row in rows}


def median(row):
    return statistics.median(row.samples.time_us)


def test_clear_losers_stop_early_and_the_others_are_timed_on_fresh_samples(measure):
    rows = by_name(measure(variants(), ScriptedGpu(noise=0.01)))
    assert {name for name, row in rows.items() if row.heat} == {"base", "best", "close"}
    best, loser = rows["best"], rows["slow5"]
    assert min(best.samples.at_s) > max(*best.heat.at_s, *loser.samples.at_s)
    assert len(best.samples.time_us) > 2 * len(loser.samples.time_us)
    assert (median(best), median(loser)) == (pytest.approx(100, rel=0.005), pytest.approx(160, rel=0.02))
    assert codes(best) == []
    assert {(note.code, note.level) for note in loser.notes} == {("lost-early", "info")}


def test_a_race_takes_under_half_the_launches_of_timing_every_variant_as_precisely(measure):
    rows = measure(variants(), ScriptedGpu(noise=0.01))
    blocks = sum(len(samples.time_us) for row in rows for samples in (row.samples, row.heat) if samples)
    assert blocks < len(rows) * len(rows[1].samples.time_us) / 2


def changing(us, factor, after_launches):
    """A kernel whose time changes for good once it has run that often."""
    launches = itertools.count()
    return doubler(lambda gpu: us * (factor if next(launches) >= after_launches else 1))


def launches_before_the_final(row):
    return 2 * row.heat.launches_each + row.warmup_launches + row.heat.launches


def test_a_loser_is_compared_in_the_rounds_that_it_shared(measure):
    usual = by_name(measure(variants()))["base"]
    rows = by_name(measure(variants(base=changing(150, 1.008, launches_before_the_final(usual)))))
    assert (median(rows["base"]), rows["slow5"].heat) == (pytest.approx(151.2, rel=0.002), None)
    assert paired_in_rounds(rows["base"], rows["slow5"]).value == pytest.approx(150 / 160, rel=0.002)


def test_a_clock_that_falls_after_the_heat_does_not_flatter_the_losers(measure):
    heat_end = launches_before_the_final(by_name(measure(variants()))["best"])
    launches, gpu = itertools.count(), ScriptedGpu()

    def best(gpu):
        if next(launches) == heat_end:
            gpu.clock = lambda gpu: 1860.0
        return 100

    rows = by_name(measure(variants(best=doubler(best)), gpu))
    assert median(rows["best"]) == pytest.approx(100 * 1980 / 1860, rel=0.005)
    assert median(rows["slow0"]) / median(rows["best"]) == pytest.approx(1.1, rel=0.005)


def test_a_slow_baseline_leaves_the_winner_most_of_the_rounds_that_the_limit_allows(measure):
    times_us = {"naive": 50_000, **{f"tile{at}": 1000 + 100 * at for at in range(11)}}
    _, best, *_ = measure(variants(times_us), ScriptedGpu(noise=0.02))
    assert len(best.samples.time_us) > 60


def test_a_repeated_final_keeps_to_the_time_limit(measure):
    def falling(gpu):
        return 1980.0 - 100 * gpu.now()

    rows = measure(variants(), ScriptedGpu(noise=0.01, clock=falling), max_time_s=0.5, precision=0.0001)
    assert all(row.heat for row in rows)
    assert max(max(row.samples.at_s) for row in rows) < 1.05 * 0.5 * len(rows)


def test_a_leader_that_is_fast_only_at_first_loses_a_final_for_all(measure):
    times_us = {name: us for name, us in TIMES_US.items() if name != "close"}
    usual = by_name(measure(variants(times_us)))["best"]
    rows = measure(variants(times_us, best=changing(100, 1.25, launches_before_the_final(usual))))
    assert all(row.heat and "lost-early" not in codes(row) for row in rows)
    assert min(rows, key=median).variant == "slow0"


def test_a_wrong_variant_does_not_end_the_race_for_the_right_ones(measure):
    def lazy(x, out):
        launch(20, lambda: np.multiply(x, 3, out=out))

    rows = by_name(measure(variants(lazy=lazy), ScriptedGpu(noise=0.01)))
    assert rows["lazy"].status == "wrong"
    assert {name for name, row in rows.items() if row.heat} == {"base", "best", "close"}
    assert {row.check.verdict for row in rows.values() if row.samples} == {"passed"}


@pytest.mark.parametrize(
    ("count", "settings"),
    [(4, {}), (12, {"iterations": 500}), (12, {"max_time_s": 0.05}), (5, {"regime": "sustained"})],
)
def test_few_variants_a_fixed_count_little_time_and_a_sustained_load_are_no_race(measure, count, settings):
    rows = measure(variants({name: 20 * us for name, us in list(TIMES_US.items())[:count]}), **settings)
    assert not any(row.heat or "lost-early" in codes(row) for row in rows)


def test_a_hopelessly_noisy_loser_does_not_use_up_the_time_limit_and_is_in_doubt(measure):
    draw = random.Random(0)
    rows = by_name(measure(variants(wild=doubler(lambda gpu: draw.uniform(1000, 5000)))))
    assert max(rows["best"].samples.at_s) < 2
    assert (rows["wild"].heat, codes(rows["best"])) == (None, [])
    assert ("lost-early", "warning") in {(note.code, note.level) for note in rows["wild"].notes}


@pytest.mark.parametrize("seed", range(5))
def test_equal_variants_are_all_timed_to_the_end(measure, seed):
    rows = measure(variants(dict.fromkeys("abcdef", 100)), ScriptedGpu(seed, noise=0.01), precision=0.01)
    assert {(len(row.samples.time_us), row.heat, *codes(row)) for row in rows} == {(len(rows[0].samples.time_us), None)}
