"""Arrays that a callable holds rotate like those that it is passed, and the user's objects come back as they were."""

import dataclasses
import functools
import itertools
import types
from collections import defaultdict, namedtuple

import numpy as np
import pytest

import dualmode as dm
from dualmode.runs.settings import BenchSettings
from dualmode.workloads.buffers.operands import build_case
from dualmode.workloads.buffers.reach import Reach
from tests.scripted.gpu import L2_BYTES, ScriptedGpu, launch, refuse
from tests.timing.cases import codes, doubler, doubling_case, note

WARM_US, COLD_US = 20, 30
WEIGHT = None


def read(*arrays):
    launch(WARM_US, reads=[(array, (COLD_US - WARM_US) / len(arrays)) for array in arrays])


def ones(nbytes=L2_BYTES // 4):
    return np.ones(nbytes // 4, "float32")


def time_us(row):
    return pytest.approx(np.median(row.samples.time_us), rel=0.01)


def evidence(row, code):
    return note(row, code).evidence


class Layer:
    def __init__(self, weight):
        self.weight = weight

    def __call__(self):
        read(self.weight)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    weight: object


def with_a_class_attribute(w):
    kind = type("Shared", (), {"weight": w})
    return dm.Case(lambda: read(kind.weight))


def with_a_global(w):
    return dm.Case(types.FunctionType((lambda: read(WEIGHT)).__code__, {"WEIGHT": w, "read": read}))


WAYS = {
    "closure": lambda w: dm.Case(lambda: read(w)),
    "global": with_a_global,
    "default": lambda w: dm.Case(lambda weight=w: read(weight)),
    "keyword default": lambda w: dm.Case(lambda *, weight=w: read(weight)),
    "partial": lambda w: dm.Case(functools.partial(read, w)),
    "object": lambda w: dm.Case(Layer(w)),
    "method": lambda w: dm.Case(Layer(w).__call__),
    "object as an argument": lambda w: dm.Case(lambda layer: layer(), (Layer(w),)),
    "slots": lambda w: dm.Case(lambda held: read(held.weight), (Frozen(w),)),
    "class attribute": with_a_class_attribute,
    "containers": lambda w: dm.Case(
        lambda held: read(held.a["b"][0].c), (types.SimpleNamespace(a={"b": [namedtuple("Pair", "c d")(w, 1)]}),)
    ),
}


@pytest.mark.parametrize("timer", ["graph", "gated", "sync"])
@pytest.mark.parametrize("way", WAYS)
def test_an_array_is_cold_however_the_callable_gets_it(measure, way, timer):
    (row,) = measure(lambda: WAYS[way](ones()), timer=timer)
    assert (row.cache, row.copies, sum(k.time_us for k in row.traced)) == ("cold", 8, pytest.approx(COLD_US))
    assert set(codes(row)) <= {"launch-gaps"}


def test_a_warm_cache_is_still_there_for_the_asking(measure):
    (row,) = measure(lambda: dm.Case(Layer(ones())), cache="warm")
    assert (row.cache, time_us(row), codes(row)) == ("warm", WARM_US, [])


def test_variants_that_share_an_array_share_its_copies(measure):
    layer, seen = Layer(ones()), defaultdict(set)

    def noting(name, weight):
        seen[name].add(weight.ctypes.data)
        read(weight)

    variants = {"function": lambda w: noting("function", w), "module": lambda w: noting("module", layer.weight)}
    rows = measure(lambda: dm.Case(variants, (layer.weight,)))
    assert [(row.cache, time_us(row)) for row in rows] == [("cold", COLD_US)] * 2
    assert len(seen["function"] & seen["module"]) >= rows[0].copies


def test_only_the_arrays_that_the_kernels_are_given_count(measure):
    layers = [Layer(ones()) for _ in range(40)]
    (row,) = measure(lambda: dm.Case(lambda: layers[3]()))
    assert (row.cache, row.copies, time_us(row)) == ("cold", 8, COLD_US)


def test_a_model_far_larger_than_the_l2_is_cold_with_no_copies(measure):
    layers = [Layer(ones()) for _ in range(20)]
    (row,) = measure(lambda: dm.Case(lambda: [layer() for layer in layers] and None))
    assert (row.cache, row.copies, time_us(row), codes(row)) == ("cold", 1, 20 * COLD_US, [])


def gather(table):
    launch(WARM_US, reads=[(table, COLD_US - WARM_US, 64)])


def test_a_rotation_that_the_proof_refutes_is_made_again(measure):
    (row,) = measure(lambda: dm.Case(gather, (ones(L2_BYTES),)))
    assert (row.cache, row.evicted, time_us(row), codes(row)) == ("cold", True, COLD_US, [])


def test_a_table_too_large_for_its_copies_gets_shifted_views(measure, monkeypatch):
    monkeypatch.setattr("dualmode.workloads.buffers.footprint.peak_bandwidth", lambda device: 1e9)
    table = ones(16 * L2_BYTES)
    (row,) = measure(lambda: dm.Case(lambda: gather(table)), ScriptedGpu(free_bytes=10 * table.nbytes))
    assert (row.cache, time_us(row), codes(row)) == ("cold", COLD_US, ["table-shifted"])


def by_address(weight):
    """An iterator is not searched."""
    weights = itertools.repeat(weight)
    return lambda x: read(x, next(weights))


def test_data_that_stays_cached_is_not_called_cold(measure):
    (row,) = measure(lambda: dm.Case(by_address(ones()), (ones(),)))
    assert row.cache == "partial"
    assert "30.0 µs after the L2 has been emptied, but 25.0 µs on rotating copies" in evidence(row, "cache-not-cold")


def test_memory_that_the_kernels_are_given_and_no_object_explains_is_named(measure):
    gpu, weight = ScriptedGpu(), ones()
    gpu.allocations = ((weight.ctypes.data, weight.ctypes.data + weight.nbytes),)
    (hidden,) = measure(lambda: dm.Case(by_address(weight), (ones(),)), gpu)
    assert "16.4 kB of tensors that no Python object refers to" in evidence(hidden, "cache-warm")
    (known,) = measure(lambda: dm.Case(lambda x: read(x, weight), (ones(),)), gpu)
    assert (hidden.cache, known.cache) == ("partial", "cold")


def test_a_stored_address_is_found_where_the_gain_is_too_small_for_the_proof(measure):
    layer = Layer(ones())
    stored = itertools.repeat(layer.weight)
    (row,) = measure(lambda: dm.Case(lambda: launch(WARM_US + 0 * layer.weight.size, reads=[(next(stored), 0.5)])))
    assert (row.cache, codes(row)) == ("partial", ["cache-warm"])
    assert "16.4 kB of arrays whose addresses the callable has stored" in evidence(row, "cache-warm")


def test_a_graph_whose_arrays_cannot_be_seen_is_not_called_cold(measure):
    (row,) = measure(lambda: dm.Case(lambda x: (read(x), launch(WARM_US, reads=[], in_graph=True)), (ones(),)))
    assert (row.cache, "own CUDA graph" in evidence(row, "cache-warm")) == ("partial", True)


@pytest.mark.parametrize(("count", "cache"), [(1, "warm"), (20, "cold")])
def test_the_arrays_of_a_callables_own_graph_stay_where_they_are(measure, count, cache):
    weights = [ones() for _ in range(count)]
    addresses = [weight.ctypes.data for weight in weights]

    def replay():
        refuse("graph")
        assert [weight.ctypes.data for weight in weights] == addresses
        launch(WARM_US, reads=[(weight, 1) for weight in weights], in_graph=True)

    (row,) = measure(lambda: dm.Case(replay))
    assert (row.cache, "cache-warm" in codes(row)) == (cache, cache == "warm")


def test_another_librarys_array_gets_advice_that_fits(measure):
    kind = type("DeviceArray", (), {"__module__": "numba.cuda", "__cuda_array_interface__": {}, "nbytes": 4096})
    (row,) = measure(lambda: dm.Case(lambda x: launch(WARM_US), (kind(),)))
    (note,) = row.notes
    assert (row.cache, note.code, "Give the kernel CuPy arrays" in note.advice) == ("warm", "cache-warm", True)


@pytest.mark.parametrize("fails_at", [None, 1, 2, 3, 12, 60])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_values_and_references_come_back_even_after_an_exception(measure, fails_at, error):
    model, calls = types.SimpleNamespace(weight=ones(), momentum=ones()), iter(range(1, 1 << 30))
    before = dict(vars(model))

    def step():
        weight = model.weight
        launch(WARM_US, lambda: np.add(weight, 1, out=weight), reads=[(weight, 1)])
        model.momentum = model.momentum + 1
        if next(calls) == fails_at:
            raise error

    try:
        (row,) = measure(lambda: dm.Case(step), timer="gated")
        assert row.status == ("failed" if fails_at else "ok")
    except KeyboardInterrupt:
        assert error is KeyboardInterrupt
    assert [getattr(model, name) is array and (array == 1).all() for name, array in before.items()] == [True, True]


@pytest.mark.parametrize(
    ("is_set", "set_it"),
    [
        (lambda state: state.flag, lambda state: setattr(state, "flag", True)),
        (lambda state: state.layout, lambda state: setattr(state, "layout", "packed")),
        (lambda state: hasattr(state, "done"), lambda state: setattr(state, "done", object())),
        (lambda state: state.seen, lambda state: state.seen.add("table")),
    ],
)
def test_what_only_the_first_call_sets_up_stays_and_is_named(measure, is_set, set_it):
    state = types.SimpleNamespace(table=np.zeros(4096, "float32"), flag=False, layout=None, seen=set())

    def run():
        if not is_set(state):
            state.table[:] = 7
            set_it(state)
        read(state.table)

    (row,) = measure(lambda: dm.Case(run))
    assert (bool(is_set(state)), (state.table == 7).all()) == (True, True)
    assert "state.table has different values" in evidence(row, "state-changed")


def test_an_output_is_restored_even_if_the_first_call_also_fills_a_cache(measure):
    out, configurations = np.zeros(4096, "float32"), {}

    def run():
        configurations.setdefault(out.shape, "tuned")
        launch(WARM_US, functools.partial(out.fill, 7), reads=[(out, 1)])

    (row,) = measure(lambda: dm.Case(run))
    assert (codes(row), out.any(), len(configurations)) == ([], False, 1)


def test_state_that_starts_as_none_is_none_afterwards(measure):
    cell = types.SimpleNamespace(hidden=None)

    def run():
        cell.hidden = ones() if cell.hidden is None else cell.hidden + 1
        read(cell.hidden)

    (row,) = measure(lambda: dm.Case(run))
    assert (cell.hidden, "state-changed" in codes(row)) == (None, False)


def test_an_interrupt_while_the_copies_are_taken_out_leaves_none(measure):
    class Interrupted(dict):
        def __setitem__(self, key, value):
            if value is before[key] and next(interrupts, False):
                raise KeyboardInterrupt
            super().__setitem__(key, value)

    before, interrupts = {name: ones() for name in "abc"}, iter([True])
    before = types.MappingProxyType(before)
    weights = Interrupted(before)
    with pytest.raises(KeyboardInterrupt):
        measure(lambda: dm.Case(lambda: read(*weights.values())))
    assert [weights[name] is array for name, array in before.items()] == [True] * 3


def test_work_that_the_rotation_itself_causes_is_named(measure):
    layer, packed = Layer(ones()), {}

    def run():
        if packed.get("address") != layer.weight.ctypes.data:
            packed["address"] = layer.weight.ctypes.data
            launch(40, name="repack", reads=[])
        layer()

    (cold,), (warm,) = (measure(lambda: dm.Case(run), cache=cache) for cache in ("cold", "warm"))
    assert ("repack more often" in evidence(cold, "rotation-differs"), time_us(warm)) == (True, WARM_US)


def test_the_sync_timer_does_not_pay_for_swapping_hundreds_of_arrays(measure):
    layers = [Layer(ones(64)) for _ in range(400)]
    (row,) = measure(lambda: dm.Case(lambda: layers[3]()), timer="sync")
    assert (row.cache, row.copies, row.evicted, time_us(row)) == ("cold", 1, True, COLD_US)


def test_an_input_with_a_gradient_stays_the_object_that_its_optimizer_holds():
    weight = ones().view(type("Parameter", (np.ndarray,), {"requires_grad": True}))
    optimizer = types.SimpleNamespace(parameters=[weight])

    def copied(run):
        return len(build_case(ScriptedGpu(), lambda: dm.Case(run, (weight,)), BenchSettings())[1].arrays)

    assert (copied(lambda w: read(w, *optimizer.parameters)), copied(read)) == (0, 1)


def test_records_of_plain_data_are_not_searched_one_by_one():
    records = [{"text": "a", "tokens": [1, 2, 3]} for _ in range(4000)]
    states = [{"step": 1, "moment": ones(16)} for _ in range(300)]
    reach = Reach({"records": records, "states": states}, ScriptedGpu())
    assert (len(reach.containers), len(reach.arrays)) == (302, 300)


def test_a_count_that_cannot_be_restored_is_named(measure):
    optimizer = types.SimpleNamespace(weight=ones(), state={"step": 0})

    def step():
        optimizer.state["step"] += 1
        read(optimizer.weight)

    (row,) = measure(lambda: dm.Case(step))
    assert f"optimizer.state['step'] went from 1 to {optimizer.state['step']}" in evidence(row, "state-changed")


def test_state_that_the_first_call_makes_is_named_and_a_cache_is_not(measure):
    optimizer = types.SimpleNamespace(state={})

    def step():
        momentum = optimizer.state.setdefault("momentum", ones())
        launch(WARM_US, lambda: np.add(momentum, change, out=momentum), reads=[(momentum, 1)])

    change = 0
    assert codes(measure(lambda: dm.Case(step))[0]) == []
    change, optimizer.state = 1, {}
    assert "optimizer.state['momentum'] was created" in evidence(measure(lambda: dm.Case(step))[0], "state-changed")


def test_a_cache_that_grows_is_left_to_the_callable_and_named(measure):
    cache = types.SimpleNamespace(keys=ones(64))

    def decode():
        cache.keys = np.append(cache.keys, np.float32(1))
        launch(200)

    (row,) = measure(lambda: dm.Case(decode))
    assert "cache.keys went from the shape (17,) to the shape (18,)" in evidence(row, "work-changes")
    assert (row.timer, "state-changed" in codes(row), (cache.keys == 1).all()) == ("gated", True, True)


def test_a_cache_that_grows_gets_only_the_given_values(measure):
    cache = types.SimpleNamespace(keys=ones(64))

    def decode(new):
        cache.keys = np.append(cache.keys, new[:1])
        launch(200)

    (row,) = measure(lambda: dm.Case(decode, (ones(64),)))
    assert (row.status, (cache.keys == 1).all()) == ("ok", True)


def test_a_call_that_a_capture_stops_halfway_is_undone(measure):
    scaler = types.SimpleNamespace(weight=ones(), unscaled={}, stage="ready")

    def step():
        assert (scaler.unscaled, scaler.stage) == ({}, "ready")
        scaler.unscaled["optimizer"], scaler.stage = True, "unscaled"
        refuse("graph")
        read(scaler.weight)
        scaler.unscaled, scaler.stage = {}, "ready"

    (row,) = measure(lambda: dm.Case(step))
    assert (row.status, row.timer, "state-changed" in codes(row)) == ("ok", "gated", False)


@pytest.mark.parametrize("calls", [3, 1 << 30])
def test_an_array_that_there_was_no_room_to_save_is_named_if_it_changes(measure, calls):
    weight, batches = ones(8 * L2_BYTES), iter(range(calls))

    def step():
        next(batches)
        launch(500, functools.partial(np.add, weight, 1, out=weight), reads=[(weight, 1)])

    (row,) = measure(lambda: dm.Case(step), ScriptedGpu(free_bytes=weight.nbytes))
    assert "weight has different values" in evidence(row, "state-changed")


def test_a_block_that_visits_only_some_copies_starts_on_the_first(measure):
    def build():
        return doubling_case({"fast": doubler(10), "slow": doubler(1000)})

    fast, slow = measure(build)
    assert slow.samples.launches_each < slow.copies
    assert [row.check.verdict for row in (fast, slow)] == ["passed"] * 2
