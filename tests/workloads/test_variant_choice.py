"""A choice of variants, in a worker's attempt at one case and in a whole sweep."""

import numpy as np
import pytest

import dualmode as dm
from dualmode.errors import UsageError
from dualmode.results.model import RunSet
from dualmode.results.speedups import live_speedups
from dualmode.results.status import exit_status
from dualmode.runs.records import Note
from dualmode.runs.settings import BenchSettings
from dualmode.sweep.entries import Built, JournalEntry, Trying
from dualmode.sweep.execute import execute
from dualmode.sweep.job import Task
from dualmode.sweep.journal import Journal
from dualmode.sweep.worker.attempt import CaseAttempt
from dualmode.workloads.variant_choice import require_known_variants
from tests.comparison.runs import case, compare, run, timed
from tests.results.runs import add_profile, spec, write_run
from tests.scripted.gpu import launch, open_gpu
from tests.sweep.conftest import builds, folder  # noqa: F401
from tests.sweep.driver import request


class Worker:
    """Its workload has the variants that a case's `has` spells. `called` are those that were ever called."""

    def __init__(self, path):
        self.called, self.path, self.journal = set(), path, Journal(path / "journal", JournalEntry)

        def variant(name):
            def call(x, out):
                self.called.add(name)
                launch(50, lambda: np.multiply(x, 3 if name == "w" else 2, out=out))

            return call

        @dm.workload(has="abc")
        def double(has):
            x = np.arange(4096, dtype="float32")
            if has == "broken":
                raise ValueError("no case")
            return dm.Case({name: variant(name) for name in has}, (x,), (np.zeros_like(x),), reference=lambda x: 2 * x)

        self.workload = double

    def attempt(self, has="abc", only_case=False, **task):
        task = Task(spec=spec("double", has=has), **task)
        return CaseAttempt(open_gpu(), self.workload, task, self.journal, only_case)

    def sweep(self, chosen, *cases):
        settings = BenchSettings(variants=chosen)
        return write_run(self.path / "run", [self.attempt(has).measure(settings) for has in cases], bench=settings)


@pytest.fixture
def worker(tmp_path):
    return Worker(tmp_path)


def rows(record):
    return [(row.variant, row.status) for row in record.measurements]


def test_only_the_chosen_are_called_in_the_cases_order_and_the_first_is_the_baseline(worker):
    settings = BenchSettings(variants=("c", "b"))
    timed = worker.attempt().measure(settings)
    assert (rows(timed), worker.called) == ([("b", "ok"), ("c", "ok")], {"b", "c"})
    assert {key[0]: each.baseline for key, each in live_speedups(timed, settings).items()} == {"c": "b"}
    entries = worker.journal.read()
    assert entries[0] == Built(("b", "c"))
    assert {entry.variant for entry in entries if isinstance(entry, Trying)} == {"b", "c", None}


def test_a_lone_chosen_variant_is_still_held_to_the_reference(worker):
    assert rows(worker.attempt("aw").measure(BenchSettings(variants=("w",)))) == [("w", "wrong")]


def test_only_the_chosen_are_profiled_where_nothing_was_timed(worker):
    profiled = worker.attempt().profile(BenchSettings(variants=("c", "a")))
    assert (list(profiled.ranges), worker.called, profiled.notes) == (["a", "c"], {"a", "c"}, ())


def test_a_barred_variant_leaves_only_the_other_chosen_ones(worker):
    crash = Note("crashed", "It crashed.", level="error")
    timed = worker.attempt(barred={"b": crash}).measure(BenchSettings(variants=("b", "c")))
    assert (rows(timed), worker.called) == ([("b", "failed"), ("c", "ok")], {"c"})


def test_a_baseline_outside_the_choice_is_refused():
    with pytest.raises(UsageError, match="baseline 'a' is not among the chosen variants: b, c"):
        BenchSettings(variants=("b", "c"), baseline="a")


@pytest.mark.parametrize("variants", [("a", ""), "abc", (1,)])
def test_a_choice_must_be_names(variants):
    with pytest.raises(UsageError, match="tuple of names"):
        BenchSettings(variants=variants)


@pytest.mark.parametrize("stage", ["measure", "profile"])
@pytest.mark.parametrize("chosen", [("x",), ("a", "x")])
def test_a_typo_in_a_run_of_one_case_is_refused_before_anything_is_called(worker, stage, chosen):
    with pytest.raises(UsageError, match=r"^double has no variant 'x'. Valid: a, b, c.$"):
        getattr(worker.attempt(only_case=True), stage)(BenchSettings(variants=chosen))
    assert not worker.called


def test_a_case_runs_the_chosen_variants_that_it_has_and_says_which_it_lacks(worker):
    stored = worker.sweep(("a", "d"), "ab", "ad", "bc").read()
    require_known_variants(stored)
    found = [(row.variant, row.status, row.notes) for row in RunSet.of(stored).rows]
    assert [(*row, [note.evidence for note in notes if note.code == "variant-absent"]) for *row, notes in found] == [
        ("a", "ok", ["double has no variant 'd'. Valid: a, b."]),
        ("a", "ok", []),
        ("d", "ok", []),
        ("", "skipped", ["double has no variant 'a'. Valid: b, c.", "double has no variant 'd'. Valid: b, c."]),
    ]
    assert exit_status(stored) == 0


def test_a_case_that_lacks_the_chosen_baseline_is_timed_without_one(worker):
    settings = BenchSettings(variants=("a", "b", "d"), baseline="d")
    timed = worker.attempt().measure(settings)
    assert (rows(timed), live_speedups(timed, settings)) == ([("a", "ok"), ("b", "ok")], {})


@pytest.mark.parametrize("chosen", [("x",), ("a", "x")])
def test_a_name_that_no_case_of_a_sweep_has_is_refused(worker, chosen):
    with pytest.raises(UsageError, match=r"no variant 'x'. Valid: a, b. double has no variant 'x'. Valid: c.$"):
        require_known_variants(worker.sweep(chosen, "ab", "c").read())


def test_it_is_refused_in_a_sweep_that_was_only_profiled_too(worker):
    settings = BenchSettings(variants=("a", "x"))
    cases = tuple(worker.attempt(has).profile(settings) for has in ("ab", "c"))
    stored = write_run(worker.path / "run", [], [each.spec for each in cases], bench=settings)
    add_profile(stored, "counters", "", [], cases=cases)
    with pytest.raises(UsageError, match="no variant 'x'"):
        require_known_variants(stored.read())


def test_a_case_that_could_not_be_built_may_have_had_the_name(worker):
    stored = worker.sweep(("x",), "ab", "broken").read()
    require_known_variants(stored)
    assert exit_status(stored) == 1


def test_a_crash_costs_only_chosen_variants_and_resuming_needs_the_same_choice(folder):  # noqa: F811
    def sweep(*chosen, **options):
        return execute(request(folder, "segfault", workload="three", bench=BenchSettings(variants=chosen), **options))

    stored = sweep("middle", "last")
    assert rows(stored.cases[0]) == [("middle", "failed"), ("last", "ok")]
    assert stored.manifest.bench.variants == ("middle", "last")
    with pytest.raises(UsageError, match="the setting variants changed"):
        sweep("last", resume=True)


def test_runs_with_other_choices_were_still_timed_alike():
    base = run(case(timed(10.0, "a"), timed(10.0, "b")))
    result = compare(base, run(case(timed(10.0, "b")), bench=BenchSettings(variants=("b",))))
    assert (result.differences, result.failed) == ((), False)
    assert [(row.variant, row.outcome) for row in result.rows] == [("b", "same"), ("a", "removed")]
