"""Finding nvcc and CUDA's headers, in a toolkit or in NVIDIA's wheels."""

import importlib.util
import shutil
import subprocess
from functools import cache
from pathlib import Path

from dualmode.errors import MachineError


def package_folders(name: str) -> list[Path]:
    """Where a top-level package lies, without importing it."""
    spec = importlib.util.find_spec(name)
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]


def find_nvcc() -> Path:
    """PATH comes first, since that is the compiler the user sees."""
    from cuda.pathfinder import find_nvidia_binary_utility

    if found := shutil.which("nvcc") or find_nvidia_binary_utility("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc"):
        return Path(found).absolute()
    raise MachineError(
        "nvcc is not on PATH or under CUDA_HOME. Install the CUDA toolkit and a C++ compiler, "
        "or set CUDA_HOME to where the toolkit is."
    )


@cache
def nvcc_version(nvcc: Path) -> str:
    try:
        return subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise MachineError(f"{nvcc} does not run: {error}. Reinstall the CUDA toolkit.") from error


def header_folders() -> list[Path]:
    """For NVRTC, which knows of none. Wheels come first, as they do when NVRTC itself is loaded."""
    from cuda.pathfinder import find_nvidia_header_directory

    found = [Path(folder) for name in ("cudart", "nvcc", "cccl") if (folder := find_nvidia_header_directory(name))]
    bundled = [cupy / "_core/include/cupy/_cccl" for cupy in package_folders("cupy")]
    found += [cccl / part for cccl in bundled for part in ("libcudacxx", "cub", "thrust")]
    # A folder such as /usr/include would bring the C library's headers, which NVRTC cannot read.
    return [folder for folder in dict.fromkeys(found) if folder.is_dir() and not (folder / "stdio.h").exists()]
