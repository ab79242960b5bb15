"""What the two lists share."""

from contextlib import contextmanager
from typing import NamedTuple

import torch

import dualmode as dm
from dualmode.gpu.opening import open_gpu
from dualmode.runs.records import CaseSpec
from dualmode.runs.settings import BenchSettings
from dualmode.timing.measure import measure_case

FP32, FP16, BF16, FP8 = torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn
CHECK_WARNINGS = {"check-inconclusive", "check-cut-short", "differs-from-baseline", "fragile", "nan", "unrepeatable"}
CHECK_WARNINGS |= {"output-unwritten", "narrower-type", "random-differs", "reads-output", "time-depends-on-data"}


class Entry(NamedTuple):
    """`outcome` is a verdict for an honest kernel, and a note's code for a wrong one, whose text has `words`."""

    build: object
    outcome: str
    words: str = ""


def entries():
    found = {}

    def entry(outcome="passed", words=""):
        return lambda build: found.setdefault(build.__name__, Entry(build, outcome, words))

    return found, entry


def randn(*shape, dtype=FP32, grad=False):
    return torch.randn(*shape, device="cuda").to(dtype).requires_grad_(grad)


def case(run, reference, *inputs, **options):
    return dm.Case(run, inputs, reference=reference, **{"updates": "any", **options})


def gradients(function):
    """Of all arguments but the last, which is the result's gradient."""
    return lambda *arrays: torch.autograd.grad(function(*arrays[:-1]), arrays[:-1], arrays[-1])


@contextmanager
def tf32():
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def last_row(entry, **settings):
    """With several variants, the last is the one in question."""
    torch.manual_seed(0)
    spec = CaseSpec(id="checked", workload="checked", params={})
    return measure_case(open_gpu(), entry.build, spec, BenchSettings(**settings)).measurements[-1]


def is_accepted(entry, row):
    warned = CHECK_WARNINGS & {note.code for note in row.notes}
    return row.status == "ok" and row.check.verdict == entry.outcome and not warned


def is_caught(entry, row):
    notes = [note for note in row.notes if note.level != "info"]
    return any(note.code == entry.outcome and entry.words in note.evidence for note in notes)
