import os
import sys

import pytest

from dualmode.exports import tools
from tests.scripted import profilers


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """No profiler anywhere, whatever this machine has."""
    for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "python"))
    monkeypatch.setattr(tools, "INSTALL_FOLDERS", (f"{tmp_path}/usr/local/cuda-*", f"{tmp_path}/opt/nvidia"))


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Puts the stand-ins on this process's PATH, behaving as asked, and returns their folder."""

    def install(**behaviour):
        monkeypatch.setenv("PATH", profilers.install(tmp_path / "bin", os.environ, **behaviour)["PATH"])
        return tmp_path / "bin"

    return install
