import pytest

import dualmode as dm
from dualmode.errors import Skip, UsageError
from tests.scripted.gpu import ScriptedGpu, fault, launch, refuse
from tests.timing.cases import codes, doubler, doubling_case


def refusing(*timers):
    def run(x, out):
        refuse(*timers)
        doubler(10)(x, out)

    return run


@pytest.mark.parametrize(("refused", "timer"), [(["graph"], "gated"), (["graph", "gated"], "sync")])
def test_auto_falls_back_and_says_why(measure, refused, timer):
    (row,) = measure(lambda: doubling_case(refusing(*refused)))
    assert (row.timer, row.check.verdict) == (timer, "passed")
    assert "launch-gaps" in codes(row)
    assert all(f"does not suit the {name} timer" in row.notes[-1].evidence for name in refused)


def test_a_chosen_timer_does_not_fall_back(measure):
    (row,) = measure(lambda: doubling_case(refusing("graph")), timer="graph")
    assert (row.status, codes(row)) == ("failed", ["timer-refused"])


def test_variants_share_the_weakest_timer(measure):
    rows = measure(lambda: doubling_case({"plain": doubler(), "awkward": refusing("graph")}))
    assert [row.timer for row in rows] == ["gated", "gated"]
    assert "awkward" in rows[0].notes[-1].evidence


def test_an_exception_or_a_skip_costs_one_variant_and_shows_the_users_line(measure):
    def broken(x, out):
        return 1 / 0

    def unsupported(x, out):
        raise Skip("needs Hopper")

    good, bad, skipped = measure(lambda: doubling_case({"good": doubler(), "bad": broken, "no": unsupported}))
    assert (good.status, bad.status, skipped.status) == ("ok", "failed", "skipped")
    assert "ZeroDivisionError" in bad.notes[0].evidence
    assert "return 1 / 0" in bad.notes[0].evidence


def test_a_fault_is_blamed_on_its_variant(measure):
    good, bad = measure(lambda: doubling_case({"good": doubler(), "bad": lambda x, out: fault()}))
    assert (codes(good), codes(bad)) == (["not-run"], ["gpu-fault"])


@pytest.mark.parametrize(
    ("name", "words"),
    [("CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"), ("CUDA_ERROR_ASSERT", "device-side assert triggered")],
)
def test_whatever_spoils_the_context_is_a_fault(measure, name, words):
    (row,) = measure(lambda: doubling_case(lambda x, out: fault(name, words)))
    assert codes(row) == ["gpu-fault"]
    assert name in row.notes[0].evidence


@pytest.mark.parametrize("words", ["illegal tile size", "misaligned address of a view", "tile is out of memory bounds"])
def test_the_words_of_an_exception_do_not_make_it_a_fault(measure, words):
    def refuse_tile(x, out):
        raise ValueError(words)

    good, bad = measure(lambda: doubling_case({"good": doubler(), "bad": refuse_tile}))
    assert (good.status, codes(bad)) == ("ok", ["exception"])


@pytest.mark.parametrize("timer", ["graph", "gated"])
def test_work_on_another_stream_gets_no_time(measure, timer):
    def run(x, out):
        doubler()(x, out)
        launch(50, unseen=True)

    (row,) = measure(lambda: doubling_case(run), timer=timer)
    assert (row.status, codes(row), row.samples) == ("wrong", ["unseen-stream"], None)


@pytest.mark.parametrize("timer", ["graph", "gated", "sync"])
def test_no_work_gets_no_time(measure, timer):
    (row,) = measure(lambda: doubling_case(lambda x, out: None), timer=timer)
    assert (row.status, codes(row)) == ("wrong", ["no-gpu-work"])


def test_an_unknown_baseline_lists_the_variants(measure):
    with pytest.raises(UsageError, match="Valid: a, b"):
        measure(lambda: doubling_case({"a": doubler(), "b": doubler()}), baseline="c")


def test_an_old_driver_still_finds_work_that_dwarfs_what_the_timer_sees(measure):
    class OldDriver(ScriptedGpu):
        def unseen_us(self, launch, launches, timer):
            return None

    def run(x, out):
        doubler(10)(x, out)
        launch(500, unseen=True)

    assert codes(measure(lambda: doubling_case(run), OldDriver())[0]) == ["unseen-stream"]
    assert measure(gpu=OldDriver())[0].status == "ok"


def test_a_short_unseen_kernel_is_found_after_a_slow_early_call(measure):
    gpu, delays_s = ScriptedGpu(), [0.005, 0.005]

    def run(x, out):
        gpu.rest(delays_s.pop() if delays_s else 0)
        doubler(3)(x, out)
        launch(3, unseen=True)

    assert codes(measure(lambda: doubling_case(run), gpu)[0]) == ["unseen-stream"]


def test_pythons_own_time_is_not_taken_for_gpu_work(measure):
    gpu = ScriptedGpu()
    (row,) = measure(lambda: dm.Case(lambda: gpu.rest(0.7e-6)), gpu, timer="sync")
    assert codes(row) == ["no-gpu-work"]
