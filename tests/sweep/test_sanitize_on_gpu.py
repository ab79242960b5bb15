import importlib.util
from pathlib import Path

import pytest

from dualmode.errors import MachineError
from dualmode.exports.tools import find_tool
from dualmode.results.model import Run
from dualmode.runs.folder import RunFolder
from dualmode.runs.settings import ProfileSettings

TARGET = Path(__file__).with_name("unsafe_kernels.py")
CUDA, TRITON = TARGET.with_suffix(".cu"), TARGET.with_name("unsafe_triton.py")
CODES = ("sanitized", "invalid-access", "race", "possible-race", "kernel-error", "not-sanitized", "sanitizer-warning")

pytestmark = pytest.mark.gpu


@pytest.fixture
def sanitize(dualmode_cli, tmp_path):
    """Gives each row's status and the sanitizer's notes on it. The output is printed, so a failure shows it."""
    try:
        find_tool("compute-sanitizer", ProfileSettings())
    except MachineError:
        pytest.skip("compute-sanitizer is not installed")

    def run(cases):
        done = dualmode_cli("bench", TARGET, "-p", f"does={cases}", "--sanitize", "--max-time", "0.1", "-o", "run")
        print(done.stdout, done.stderr)
        assert done.returncode == 1
        return {
            (row.spec.params["does"], row.variant): (row.status, [note for note in row.notes if note.code in CODES])
            for row in Run(RunFolder(tmp_path / "run").read()).rows
        }

    return run


def outcomes(rows):
    return {key: (status, *dict.fromkeys(note.code for note in notes)) for key, (status, notes) in rows.items()}


def marked_line(source, name):
    lines = enumerate(source.read_text().splitlines(), 1)
    return next(f"{source}:{number}: {line.strip()}" for number, line in lines if line.endswith(f" {name}"))


def test_errors_in_cuda_c_get_their_lines_and_the_clean_variant_keeps_its_time(sanitize):
    rows = sanitize("faults,cuda")

    assert outcomes(rows) == {
        ("faults", "wild"): ("wrong", "invalid-access"),
        ("faults", "flood"): ("wrong", "invalid-access"),
        ("cuda", "clean"): ("ok", "sanitized"),
        ("cuda", "overrun"): ("wrong", "invalid-access"),
        ("cuda", "race"): ("wrong", "race"),
    }
    for (_, variant), (status, notes) in rows.items():
        if status == "wrong":
            assert marked_line(CUDA, variant) in notes[0].evidence
            assert f" in {variant}" in notes[0].evidence


@pytest.mark.skipif(not all(map(importlib.util.find_spec, ("torch", "triton"))), reason="needs PyTorch and Triton")
def test_an_unmasked_triton_store_gets_its_line_and_sound_triton_and_pytorch_pass(sanitize):
    rows = sanitize("product,pytorch,triton")

    found = outcomes(rows)
    assert found.pop(("product", "default")) in (("ok", "sanitized"), ("ok", "possible-race"))
    assert found == {
        ("pytorch", "default"): ("ok", "sanitized"),
        ("triton", "masked"): ("ok", "sanitized"),
        ("triton", "unmasked"): ("wrong", "invalid-access"),
    }
    assert marked_line(TRITON, "unmasked") in rows["triton", "unmasked"][1][0].evidence
