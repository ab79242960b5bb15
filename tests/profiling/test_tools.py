import pytest

from dualmode.errors import MachineError
from dualmode.exports.tools import find_tool
from dualmode.runs.settings import ProfileSettings
from tests.scripted.profilers import VERSIONS

DEFAULTS = ProfileSettings()


def place(path, answer=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{answer or VERSIONS[path.name]}'\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("variable", "location"),
    [
        (None, "path/ncu"),
        (None, "path/nsys"),
        ("CUDA_HOME", "root/bin/ncu"),
        ("CUDA_PATH", "root/nsight-compute-2025.3.1/ncu"),
        ("CUDA_HOME", "root/nsight-systems-2025.3.2/bin/nsys"),
        ("CONDA_PREFIX", "root/nsight-compute/2024.1.1/ncu"),
        ("CONDA_PREFIX", "root/nsight-compute-2025.3.1/host/target-linux-x64/nsys"),
        (None, "python/bin/ncu"),
        (None, "usr/local/cuda-13.0/bin/ncu"),
        (None, "opt/nvidia/nsight-compute/2025.3.1/ncu"),
        (None, "opt/nvidia/nsight-systems-cli/2025.3.1/target-linux-x64/nsys"),
    ],
)
def test_a_tool_is_found_where_installers_put_it(bare_machine, tmp_path, monkeypatch, variable, location):
    path = place(tmp_path / location)
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "root"))
    found = find_tool(path.name, DEFAULTS)
    assert (found.path, found.version) == (path, "2025.3.1.0")


def test_a_conda_environment_that_is_not_active_is_searched(bare_machine, tmp_path):
    path = place(tmp_path / "envs/gpu/bin/ncu")
    (tmp_path / "home/.conda").mkdir(parents=True)
    (tmp_path / "home/.conda/environments.txt").write_text(f"{tmp_path}/gone\n\n{tmp_path}/envs/gpu\n")
    assert find_tool("ncu", DEFAULTS).path == path


def test_the_newest_version_wins_by_number_not_by_spelling(bare_machine, tmp_path):
    place(tmp_path / "usr/local/cuda-12.9/bin/ncu")
    newest = place(tmp_path / "usr/local/cuda-12.10/bin/ncu")
    assert find_tool("ncu", DEFAULTS).path == newest


def test_nsys_is_found_inside_the_nsight_compute_on_path_unless_it_is_installed_itself(bare_machine, tmp_path):
    (tmp_path / "path").mkdir()
    (tmp_path / "path/ncu").symlink_to(place(tmp_path / "elsewhere/ncu"))
    inside = place(tmp_path / "elsewhere/host/target-linux-x64/nsys")
    assert find_tool("nsys", DEFAULTS).path == inside
    own = place(tmp_path / "opt/nvidia/nsight-systems/2024.1.1/bin/nsys")
    assert find_tool("nsys", DEFAULTS).path == own


@pytest.mark.parametrize("chosen", ["mine/ncu", "mine"])
def test_the_option_takes_the_program_or_its_folder_and_beats_path(bare_machine, tmp_path, chosen):
    place(tmp_path / "path/ncu")
    mine = place(tmp_path / "mine/ncu")
    assert find_tool("ncu", ProfileSettings(ncu_path=str(tmp_path / chosen))).path == mine


def test_a_wrong_option_is_not_made_up_for_by_another_copy(bare_machine, tmp_path):
    place(tmp_path / "path/ncu")
    with pytest.raises(MachineError, match="There is no Nsight Compute at /no/ncu"):
        find_tool("ncu", ProfileSettings(ncu_path="/no/ncu"))


def test_npm_check_updates_is_passed_over_and_named(bare_machine, tmp_path):
    impostor = place(tmp_path / "path/ncu", "17.1.3")
    complaint = f"{impostor} is not a working Nsight Compute: it answers --version with '17.1.3'."
    with pytest.raises(MachineError) as error:
        find_tool("ncu", DEFAULTS)
    assert complaint in str(error.value)
    assert "conda install -c conda-forge nsight-compute" in str(error.value)
    real = place(tmp_path / "usr/local/cuda-13.0/bin/ncu")
    found = find_tool("ncu", DEFAULTS)
    assert (found.path, found.passed_over) == (real, (complaint,))
