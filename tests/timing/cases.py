"""A case for the scripted GPU, and a fixture that measures one."""

import numpy as np
import pytest

import dualmode as dm
from dualmode.runs.callers import COMMAND
from dualmode.runs.records import CaseSpec
from dualmode.runs.settings import BenchSettings
from dualmode.timing.measure import measure_case
from tests.scripted.gpu import ScriptedGpu, launch


def doubler(us=100):
    return lambda x, out: launch(us, lambda: np.multiply(x, 2, out=out))


def doubling_case(run=None, n=4096, **more):
    x = dm.fill(n)
    return dm.Case(run or doubler(), (x,), (np.empty_like(x),), **{"reference": lambda x: 2 * x, **more})


def codes(row):
    return [note.code for note in row.notes]


def note(row, code):
    return next(note for note in row.notes if note.code == code)


@pytest.fixture
def measure():
    """The rows of a case that `build` makes, on a scripted GPU."""

    def run(build=doubling_case, gpu=None, caller=COMMAND, **settings):
        spec = CaseSpec(id="case", workload="case", params={})
        return measure_case(gpu or ScriptedGpu(), build, spec, BenchSettings(**settings), caller).measurements

    return run
