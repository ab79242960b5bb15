import json
import subprocess
import sys

import pytest

from tests.conftest import ROOT, python_path


@pytest.mark.slow
def test_the_memory_that_a_case_costs_stays_flat(scripted_env):
    command = [sys.executable, ROOT / "scripts" / "sweep_scale.py", "--cases", "1000", "--json"]
    result = subprocess.run(command, capture_output=True, env={**scripted_env, "PYTHONPATH": python_path(ROOT)})

    first, *_, last = json.loads(result.stdout)
    assert last["up_to_case"] == 1000
    assert last["worker_mb"] - first["worker_mb"] < 2
    assert last["parent_mb"] - first["parent_mb"] < 2
