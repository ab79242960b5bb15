"""What the NVIDIA driver says of itself and its cards. Asking makes no CUDA context."""

import ctypes
import os
import uuid
from functools import cache
from typing import NamedTuple

from dualmode.errors import MachineError

_WITHOUT = "`dualmode report`, `compare` and `list` work without a GPU."
_INIT_FAILURES = {
    34: "libcuda.so.1 is the toolkit's stub, not the driver. Take the stubs folder out of LD_LIBRARY_PATH.",
    100: "the NVIDIA driver sees no device. In a container pass --gpus all; on a cluster ask for a GPU node.",
    802: "the system is not ready. On an NVSwitch machine, start nvidia-fabricmanager.",
    803: "the NVIDIA kernel module and libcuda differ in version. Reboot after a driver update.",
    804: "this GPU does not support the forward-compatibility libcuda. Take its folder out of LD_LIBRARY_PATH.",
}
_COMPUTE_MODE, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 20, 75, 76  # of CUdevice_attribute
_COMPUTE_MODES = {2: "prohibited", 3: "exclusive-process"}  # of CUcomputemode

Version = tuple[int, int]


class VisibleCard(NamedTuple):
    """`restriction` is its compute mode, unless that is the default one."""

    name: str
    compute_capability: Version
    restriction: str | None = None


class CardIdentity(NamedTuple):
    name: str
    uuid: str


@cache
def device_count() -> int:
    """At least one, or MachineError."""
    count = ctypes.c_int()
    if status := _driver().cuInit(0) or _driver().cuDeviceGetCount(ctypes.byref(count)) or 100 * (not count.value):
        cause = _INIT_FAILURES.get(status, f"cuInit failed with CUDA error {status}. Check that nvidia-smi works.")
        if status in (100, 101) and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            cause = f"CUDA_VISIBLE_DEVICES={visible!r} names no GPU of this machine. Unset it, or correct it."
        raise MachineError(f"No GPU: {cause} {_WITHOUT}")
    return count.value


def driver_cuda_version() -> Version:
    version = ctypes.c_int()
    _driver().cuDriverGetVersion(ctypes.byref(version))
    return split_version(version.value)


def split_version(number: int) -> Version:
    """CUDA writes 12.8 as 12080."""
    return number // 1000, number % 1000 // 10


def cards() -> list[VisibleCard]:
    return [_card(index) for index in range(device_count())]


def identify_card(index: int) -> CardIdentity:
    """With the UUID as NVML spells it."""
    name, driver, device, raw = cards()[index].name, _driver(), ctypes.c_int(), ctypes.create_string_buffer(16)
    driver.cuDeviceGet(ctypes.byref(device), index)
    # Before CUDA 13, only the second version tells MIG instances apart.
    (getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid)(raw, device)
    return CardIdentity(name, f"{'MIG' if ' MIG ' in name else 'GPU'}-{uuid.UUID(bytes=raw.raw)}")


def _card(index: int) -> VisibleCard:
    driver, device, name = _driver(), ctypes.c_int(), ctypes.create_string_buffer(256)
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDeviceGetName(name, len(name), device)

    def attribute(number: int) -> int:
        value = ctypes.c_int()
        driver.cuDeviceGetAttribute(ctypes.byref(value), number, device)
        return value.value

    capability = attribute(_CAPABILITY_MAJOR), attribute(_CAPABILITY_MINOR)
    return VisibleCard(name.value.decode(), capability, _COMPUTE_MODES.get(attribute(_COMPUTE_MODE)))


def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise MachineError(
            "No GPU: the NVIDIA driver (libcuda.so.1) is not installed. Run this on a machine with an NVIDIA GPU and "
            f"its driver; in a container, pass --gpus all. {_WITHOUT}"
        ) from None
