from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dualmode as dm
from dualmode.workloads.buffers.operands import operands_of, work_of
from dualmode.workloads.buffers.rotation import MAX_COPIES, Footprint, plan_rotation
from tests.scripted.arrays import NumpyArrays

MB = 1 << 20
L2 = 50 * MB


def plan(read, written=0, free=1 << 40, launch_us=1.0, cache="cold"):
    return plan_rotation(Footprint(read, written, read + written), cache, L2, free, launch_us)


@given(st.integers(32 << 10, 1 << 33))
def test_rotation_covers_twice_the_l2_with_at_least_two_copies(read):
    found = plan(read, read // 2)
    assert (found.cache, found.limit) == ("cold", None)
    assert found.copies >= 2
    assert found.copies * read >= 2 * L2 > (found.copies - 2) * read


def test_large_outputs_evict_small_inputs_without_hundreds_of_copies():
    assert (plan(MB, 200 * MB).copies, plan(MB, 200 * MB).cache) == (2, "cold")


def test_each_limit_is_named_and_the_cache_state_is_honest():
    assert (plan(1024).copies, plan(1024).cache, plan(1024).limit) == (MAX_COPIES, "warm", "count")
    assert (plan(MB, free=100 * MB).cache, plan(MB, free=100 * MB).limit) == ("partial", "memory")
    assert (plan(MB, launch_us=5000).copies, plan(MB, launch_us=5000).limit) == (10, "time")


def test_one_copy_that_dwarfs_the_l2_is_cold():
    assert (plan(30_000 * MB, free=40_000 * MB).copies, plan(30_000 * MB, free=40_000 * MB).cache) == (1, "cold")


def test_arrays_are_found_inside_containers_and_everything_else_is_passed_as_it_is():
    x, y, options = np.zeros(4), np.zeros(4), {"axis": [0]}
    pair = namedtuple("Pair", "first second")(x, 3)
    operands = operands_of(dm.Case(print, (pair, {"y": [y]}, options, x)), NumpyArrays())
    arguments = operands.arguments(["X", "Y"])
    assert arguments == (("X", 3), {"y": ["Y"]}, options, "X")
    assert arguments[0].first == "X"
    assert arguments[2] is options


def test_an_output_that_shares_memory_with_an_input_lets_that_input_change():
    base, other = np.zeros(8, "float16"), np.zeros(8, "float16")
    case = dm.Case(print, (base, other), (base[:4],))
    operands = operands_of(case, NumpyArrays())
    assert (operands.outputs, operands.read_only, operands.results) == ((2,), (1,), (2,))
    assert (operands.copy_bytes, work_of(case, operands).math) == (32, "fp16")


def test_updates_must_be_inputs_and_outputs_must_be_arrays():
    with pytest.raises(dm.UsageError, match="also in inputs="):
        operands_of(dm.Case(print, (np.zeros(1),), updates=(np.zeros(1),)), NumpyArrays())
    with pytest.raises(dm.UsageError, match="not float"):
        operands_of(dm.Case(print, outputs=(1.0,)), NumpyArrays())
