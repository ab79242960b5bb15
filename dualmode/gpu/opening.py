"""Opening a CUDA device, or saying why there is none. CuPy is imported only once the driver has shown a GPU."""

import ctypes
import importlib
import os
from functools import cache

from dualmode.errors import DualmodeError, MachineError
from dualmode.gpu.protocol import Gpu
from dualmode.runs.records import Device

_WITHOUT = "`dualmode report`, `compare` and `list` work without a GPU."
_INIT_FAILURES = {
    34: "libcuda.so.1 is the toolkit's stub, not the driver. Take the stubs folder out of LD_LIBRARY_PATH.",
    100: "the NVIDIA driver sees no device. In a container pass --gpus all; on a cluster ask for a GPU node.",
    802: "the system is not ready. On an NVSwitch machine, start nvidia-fabricmanager.",
    803: "the NVIDIA kernel module and libcuda differ in version. Reboot after a driver update.",
    804: "this GPU does not support the forward-compatibility libcuda. Take its folder out of LD_LIBRARY_PATH.",
}


@cache
def device_count() -> int:
    """At least one, or MachineError. It makes no context."""
    count = ctypes.c_int()
    if status := _driver().cuInit(0) or _driver().cuDeviceGetCount(ctypes.byref(count)) or 100 * (not count.value):
        cause = _INIT_FAILURES.get(status, f"cuInit failed with CUDA error {status}. Check that nvidia-smi works.")
        if status in (100, 101) and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            cause = f"CUDA_VISIBLE_DEVICES={visible!r} names no GPU of this machine. Unset it, or correct it."
        raise MachineError(f"No GPU: {cause} {_WITHOUT}")
    return count.value


def driver_cuda_version() -> tuple[int, int]:
    version = ctypes.c_int()
    _driver().cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10


@cache
def _require_packages() -> None:
    major, minor = driver_cuda_version()
    if major < 12:
        raise MachineError(f"The NVIDIA driver supports CUDA {major}.{minor}. dualmode needs 12: update the driver.")
    for module in ("cupy", "cuda.bindings.driver"):
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise MachineError(
                f"Cannot import {module}: {str(error).strip()}\nInstall dualmode with the extra for this driver: "
                f'pip install ".[cu{min(major, 13)}]" in its checkout.'
            ) from error


def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise MachineError(
            "No GPU: the NVIDIA driver (libcuda.so.1) is not installed. Run this on a machine with an NVIDIA GPU and "
            f"its driver; in a container, pass --gpus all. {_WITHOUT}"
        ) from None


def describe_device(index: int) -> Device:
    """It makes no CUDA context."""
    _require_device(index)
    from dualmode.gpu.driver import read_device

    return read_device(index)


def open_gpu(index: int | None = None) -> Gpu:
    """CUDA device `index`, or the current one. Raises MachineError with the cause and the fix where there is none."""
    _require_device(index or 0)
    import cupy

    try:
        if index is not None:
            cupy.cuda.Device(index).use()
        return _opened(cupy.cuda.Device().id)
    except DualmodeError:
        raise
    except (RuntimeError, MemoryError, ImportError) as error:
        raise MachineError(f"Cannot use the GPU: {error}. `dualmode doctor` looks for the cause.") from error


def _require_device(index: int) -> None:
    if not 0 <= index < device_count():
        raise MachineError(f"There is no GPU {index}. This process sees {device_count()}, numbered from 0.")
    _require_packages()


@cache
def _opened(index: int) -> Gpu:
    from dualmode.gpu.device import CudaGpu

    return CudaGpu(index, driver_cuda_version())
