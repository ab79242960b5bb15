import pandas as pd
import pytest

from dualmode.diagnosis.stalls import REASONS
from tests.diagnosis.kernels import counter_frame, diagnose, only, recorded

TOTAL = {"smsp__average_warp_latency_per_inst_issued.ratio": 20}


def cycles(**by_reason):
    return {f"smsp__average_warps_issue_stalled_{name}_per_issue_active.ratio": n for name, n in by_reason.items()}


def top_stall(export):
    top = counter_frame(export)["top_stall"][0]
    return None if pd.isna(top) else top


def test_stalls_come_largest_first_with_their_meaning():
    first, second, *_ = diagnose(recorded("known_raw.csv"), 2).stalls
    assert (first.reason, second.reason) == ("mio_throttle", "short_scoreboard")
    assert first.share_pct == pytest.approx(88.5, abs=0.3)
    assert "shared-memory" in first.meaning


def test_issuing_is_not_a_stall():
    assert top_stall(only(**cycles(**dict.fromkeys(REASONS, 0.01) | {"wait": 0.4, "selected": 1}))) == "wait"


@pytest.mark.parametrize(
    ("counters", "top"),
    [
        (cycles(barrier=5), None),
        (cycles(barrier=5) | TOTAL, None),
        (cycles(barrier=12) | TOTAL, "barrier"),
        ({"smsp__warp_issue_stalled_membar_per_warp_active.pct": 70}, "membar"),
    ],
)
def test_among_a_few_reasons_the_top_is_named_only_if_no_other_can_be_larger(counters, top):
    assert top_stall(only(**counters)) == top


@pytest.mark.parametrize(("samples", "top"), [(5000, "no_instruction"), (20, None)])
def test_enough_samples_stand_in_for_the_counters(samples, top):
    counts = {reason.sampled or name: 0 for name, reason in REASONS.items()} | {
        "selected": 5,
        "no_instructions": samples,
    }
    assert top_stall(only(**{f"smsp__pcsamp_warps_issue_stalled_{name}": n for name, n in counts.items()})) == top


@pytest.mark.parametrize(
    ("phrase", "reason"),
    [
        ("waiting for sibling warps at a CTA barrier", "barrier"),
        ("waiting on a memory barrier", "membar"),
        (
            "waiting for a scoreboard dependency on a MIO (memory input/output) operation (not to L1TEX)",
            "short_scoreboard",
        ),
        ("waiting for the L1 instruction queue for texture operations to be not full", "tex_throttle"),
        ("waiting for the local/global instruction queue to be not full", "lg_throttle"),
        ("on a fixed latency execution dependency", "wait"),
        ("after EXIT waiting for all outstanding memory operations to complete", "drain"),
    ],
)
def test_a_message_is_read_by_its_first_sentence(phrase, reason):
    message = (
        f"On average, each warp of this kernel spends 8.1 cycles being stalled {phrase}. Mind the constant cache. "
        "This stall type represents about 40.5% of the total average of 20.0 cycles between issuing two instructions."
    )
    export = only(messages=[("CPIStall", message)], **TOTAL)
    assert [(stall.reason, stall.share_pct) for stall in diagnose(export, 0).stalls] == [(reason, 40.5)]
    assert top_stall(export) == reason
