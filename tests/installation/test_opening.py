"""A GPU that the driver shows, but that cannot be opened."""

import subprocess
import sys

import pytest

from tests.conftest import ROOT

UNAVAILABLE = "cudaErrorDevicesUnavailable: CUDA-capable device(s) is/are busy or unavailable"
OPEN = """
import sys, types
def fail(*_):
    raise RuntimeError(sys.argv[1])
sys.modules["cupy"] = types.SimpleNamespace(cuda=types.SimpleNamespace(Device=fail))
sys.modules["cuda.bindings.driver"] = types.SimpleNamespace()
from dualmode import MachineError
from dualmode.gpu.opening import open_gpu
try:
    open_gpu(0)
except MachineError as error:
    print(error)
"""


def message(machine, error):
    return subprocess.check_output([sys.executable, "-c", OPEN, error], cwd=ROOT, env=machine.env, text=True)


@pytest.mark.parametrize(
    ("mode", "start", "words"),
    [
        (3, "GPU 0 is in exclusive-process mode", "dm.profile and dm.explain start a second process"),
        (2, "GPU 0 is in prohibited mode", "Choose another GPU"),
        (0, "Cannot use the GPU", UNAVAILABLE),
    ],
)
def test_a_compute_mode_that_keeps_this_process_out_is_named(machine, mode, start, words):
    machine.gpu(mode=mode)
    said = message(machine, UNAVAILABLE)
    assert said.startswith(start)
    assert words in said


def test_cuda_13_on_a_volta_gets_the_command_for_12(machine):
    machine.gpu("V100", mode=3)
    machine.torch("2.13.0+cpu", None)  # in place of any that this Python has
    machine.install("cupy-cuda13x", "14.2.0")
    said = message(machine, "invalid value for --gpu-architecture")
    assert "because CUDA 13 does not support the V100" in said
    assert "dualmode[cu12]" in said or f"{ROOT}[cu12]" in said


@pytest.mark.parametrize(("card", "kind"), [("NVIDIA H100", "GPU"), ("NVIDIA H100 MIG 1g.10gb", "MIG")])
def test_a_card_is_identified_as_nvml_spells_it_without_any_package(machine, card, kind):
    machine.env["FAKE_CARD"] = card
    done = machine.python("-c", "from dualmode.installation.driver import identify_card; print(*identify_card(0))")
    assert done.stdout == f"{card} {kind}-00010203-0405-0607-0809-0a0b0c0d0e0f\n"
