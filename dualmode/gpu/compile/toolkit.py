"""Finding nvcc and CUDA's headers, in a toolkit or in NVIDIA's wheels."""

import importlib.util
import os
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
    roots = [*_toolkits(), *_wheels()]
    for candidate in ("nvcc", *(f"{root}/bin/nvcc" for root in roots)):
        if found := shutil.which(candidate):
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
    includes = [root / "include" for root in (*_wheels(), *_toolkits())]
    bundled = [cupy / "_core/include/cupy/_cccl" for cupy in package_folders("cupy")]
    folders = [
        *(folder for include in includes for folder in (include, include / "cccl")),
        *(cccl / part for cccl in bundled for part in ("libcudacxx", "cub", "thrust")),
    ]
    return list(dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()))


def _wheels() -> list[Path]:
    """CUDA 13's wheels share one folder; each of CUDA 12's has its own."""
    patterns = ("cu[0-9]*", "cuda_runtime", "cuda_nvcc", "cuda_cccl")
    return [root for nvidia in package_folders("nvidia") for p in patterns for root in sorted(nvidia.glob(p))]


def _toolkits() -> list[Path]:
    roots = [Path(root) for name in ("CUDA_HOME", "CUDA_PATH") if (root := os.environ.get(name))]
    if conda := os.environ.get("CONDA_PREFIX"):
        roots += sorted(Path(conda).glob("targets/*-linux"))
    if nvcc := shutil.which("nvcc"):
        roots.append(Path(nvcc).resolve().parent.parent)
    # A root such as /usr would bring the C library's headers, which NVRTC cannot read.
    return [root for root in (*roots, Path("/usr/local/cuda")) if not (root / "include" / "stdio.h").exists()]
