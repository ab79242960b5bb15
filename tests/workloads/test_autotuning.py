"""With a stand-in for Triton's autotuner. tests/gpu/test_autotuning.py has the real one."""

import sys
import types

import numpy as np
import pytest

from dualmode.comparison.compare import compare
from dualmode.profiling.iteration import profile_case
from dualmode.report.results import Results
from dualmode.results.model import RunSet
from dualmode.runs.collecting import collected_run
from dualmode.runs.records import Autotuned, CaseSpec
from dualmode.runs.settings import BenchSettings
from dualmode.timing.measure import measure_case
from tests.scripted.gpu import ScriptedGpu, launch
from tests.timing.cases import codes, doubler, doubling_case

SPEC = CaseSpec(id="case", workload="case", params={})


class Config:
    def __init__(self, **kwargs):
        self.kwargs = kwargs

    def all_kwargs(self):
        return {**self.kwargs, "num_warps": 4, "num_ctas": 1, "num_stages": 3, "num_consumer_groups": 0}


class Autotuner:
    """Its choice is the last configuration."""

    arg_names, keys = ("x", "out", "n"), ("n",)

    def __init__(self, name, *blocks):
        self.base_fn = types.SimpleNamespace(__name__=name)
        self.configs, self.launched = [Config(BLOCK=block, EVEN=False) for block in blocks], set()

    def run(self, x, out, n=0):
        self.best_config = self.configs[-1]
        self.launched.add((n, block := self.best_config.kwargs["BLOCK"]))
        launch(block, lambda: np.multiply(x, 2, out=out))


class OutOfResources(Exception):
    __module__ = "triton.runtime.errors"

    def __init__(self, required, limit, name):
        self.required, self.limit, self.name = required, limit, name


@pytest.fixture(autouse=True)
def autotuner(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton.runtime.autotuner", types.SimpleNamespace(Autotuner=Autotuner))


def calling(*tuners):
    return lambda x, out: [tuner.run(x, out) for tuner in tuners] and None


def run_of(variants):
    return collected_run([measure_case(ScriptedGpu(), lambda: doubling_case(variants), SPEC, BenchSettings())])


def test_a_row_names_the_chosen_configuration_and_the_autotuner_is_left_as_it_was():
    run = Autotuner.run
    results = Results(run_of({"plain": doubler(), "tuned": calling(Autotuner("double", 32, 64))}))
    chosen = "BLOCK=64 EVEN=False num_warps=4 num_stages=3"
    assert results.to_frame()["autotuned"].fillna("").tolist() == ["", chosen]
    lines = [line.strip() for line in str(results).splitlines()]
    assert lines[lines.index(f"autotuned: {chosen}") - 1].startswith("tuned")
    assert str(results).count(chosen) == 1
    assert chosen in results._repr_html_()
    assert Autotuner.run is run


def test_several_tuned_kernels_are_named_once_each():
    first, second = Autotuner("first", 32), Autotuner("second", 16)
    (text,) = Results(run_of(calling(first, second, first))).to_frame()["autotuned"]
    assert [part.split(" EVEN")[0] for part in text.split("; ")] == ["first: BLOCK=32", "second: BLOCK=16"]


def test_a_comparison_says_that_the_choice_changed():
    base, new = (RunSet.of(run_of(calling(Autotuner("double", block)))) for block in (32, 64))
    (row,) = compare(base, new).rows
    assert (row.outcome, row.changes[0].what, row.changes[0].new[:8]) == ("slower", "autotuned", "BLOCK=64")


def profiled(run, *timed):
    chosen = [
        Autotuned("double", f"BLOCK={block} EVEN=False num_warps=4 num_stages=3", f"n={n} float32 float32")
        for n, block in timed
    ]
    return profile_case(ScriptedGpu(), lambda: doubling_case(run), SPEC, BenchSettings(), autotuned={"default": chosen})


def test_a_profiler_gets_the_configuration_that_was_timed_for_each_key():
    tuner = Autotuner("double", 16, 32, 64)
    case = profiled(lambda x, out: tuner.run(x, out, 1) or tuner.run(x, out, n=2), (1, 32), (2, 16))
    assert (case.status, case.notes, tuner.launched, len(tuner.configs)) == ("ok", (), {(1, 32), (2, 16)}, 3)


def test_a_profile_of_a_configuration_that_was_not_timed_has_a_warning():
    case = profiled(calling(Autotuner("double", 32, 64)), (0, 8))
    assert (case.status, [(note.code, note.level) for note in case.notes]) == (
        "ok",
        [("other-configuration", "warning")],
    )
    assert "chose BLOCK=64" in case.notes[0].evidence


def too_large(x, out):
    raise OutOfResources(262144, 232448, "shared memory")


def test_the_first_variant_that_fits_is_the_baseline_of_the_speed_ups_and_of_the_check():
    variants = {"large": too_large, "right": doubler(), "other": lambda x, out: launch(50, lambda: np.copyto(out, x))}
    record = measure_case(ScriptedGpu(), lambda: doubling_case(variants, reference=None), SPEC, BenchSettings())
    other = Results(collected_run([record])).to_frame().iloc[2]
    assert (other["baseline"], other["speedup"]) == ("right", pytest.approx(2, rel=0.01))
    assert "differs-from-baseline" in codes(record.measurements[2])


def test_a_kernel_that_no_longer_fits_fails_a_comparison_and_one_that_never_did_does_not():
    base, new = (
        RunSet.of(run_of({"never": too_large, "once": once, "fine": doubler()})) for once in (doubler(), too_large)
    )
    outcomes = {row.variant: row.outcome for row in compare(base, new).rows}
    assert outcomes == {"never": "skipped", "once": "new-failure", "fine": "same"}


@pytest.mark.parametrize(
    ("lacking", "said"),
    [
        ((262144, 232448, "shared memory"), "needs 262,144 bytes of shared memory, and this GPU allows 232,448"),
        ((1024, 512, "threads"), "needs 1,024 threads per block, and 512 fit"),
    ],
)
def test_a_configuration_that_is_out_of_resources_is_skipped(measure, lacking, said):
    def unfit(x, out):
        raise OutOfResources(*lacking)

    large, small = measure(lambda: doubling_case({"large": unfit, "small": doubler()}))
    assert (large.status, large.notes[0].code, small.status) == ("skipped", "out-of-resources", "ok")
    assert said in large.notes[0].evidence
