"""Finding a kernel in a cubin, which is an ELF file.

The section table is a NumPy view, since it is read while a launch waits. In a module of 106 kernels that takes 0.4 ms,
where pyelftools takes 30 ms.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualmode.lineinfo.elf import CUDA_MACHINE, ELF_64, EXECUTABLE

_HEADER = struct.Struct("<6sxxB9xH20xQI6xHHH")
_ARCHITECTURE_SHIFTS = {7: 0, 8: 8}  # where the header's flags have the SM's number, by the ABI's version
_SECTION = np.dtype(
    {
        "names": ["name", "type", "flags", "offset", "size", "info"],
        "formats": ["<u4", "<u4", "<u8", "<u8", "<u8", "<u4"],
        "offsets": [0, 4, 8, 24, 32, 44],
        "itemsize": 64,
    }
)
_SYMBOL = np.dtype(
    {"names": ["kind", "section", "value"], "formats": ["u1", "<u2", "<u8"], "offsets": [4, 6, 8], "itemsize": 24}
)
_SYMBOL_TABLE, _CUDA_INFO = 2, 0x70000000
_FUNCTION = 2
_SIZED = 4  # the form of an attribute that has a payload after its four bytes
_REQUIRED_THREADS, _FRAME_SIZE = 0x10, 0x11  # EIATTR_REQNTID and EIATTR_FRAME_SIZE


class DamagedCubinError(ValueError):
    """It is no cubin, or not in a form that is known here."""


class KernelImage(NamedTuple):
    """All that is kept of a cubin for one kernel. `architecture` is 90 for sm_90 and sm_90a."""

    architecture: int
    text: bytes
    frame_bytes: int
    is_triton: bool


class Cubin:
    """Nothing that it returns refers to `memory`. Raises DamagedCubinError."""

    def __init__(self, memory: bytes | memoryview) -> None:
        self._memory = memoryview(memory).cast("B")
        magic, abi, machine, table, flags, entry_bytes, count, names = _HEADER.unpack(self._read(0, _HEADER.size))
        known = (magic, machine, entry_bytes) == (ELF_64, CUDA_MACHINE, _SECTION.itemsize)
        if not known or abi not in _ARCHITECTURE_SHIFTS or names >= count:
            raise DamagedCubinError("its header is not a cubin's")
        self._architecture = flags >> _ARCHITECTURE_SHIFTS[abi] & 0xFF
        self._sections = np.frombuffer(self._read(table, count * entry_bytes), _SECTION)
        self._names = self._contents(names)
        executable = np.flatnonzero(self._sections["flags"] & EXECUTABLE)
        starts = self._sections["name"][executable].tolist()
        self._texts = dict(zip(map(self._name, starts), executable.tolist(), strict=True))

    @property
    def symbols(self) -> list[str]:
        return [name.removeprefix(b".text.").decode(errors="replace") for name in self._texts]

    def kernel(self, symbol: str) -> KernelImage | None:
        """None where the module has no function with that mangled name."""
        if (text := self._texts.get(b".text." + symbol.encode())) is None:
            return None
        return KernelImage(self._architecture, self._contents(text), self._frame(text), self._is_triton(symbol, text))

    def _frame(self, text: int) -> int:
        """The module's attributes are searched and not walked, since there are several for each of its kernels."""
        attributes, key = self._attributes(0), struct.pack("<BBHI", _SIZED, _FRAME_SIZE, 8, self._function(text))
        if not 0 <= (at := attributes.find(key)) <= len(attributes) - len(key) - 4:
            raise DamagedCubinError("it gives no frame size")
        return int(struct.unpack_from("<I", attributes, at + len(key))[0])

    def _function(self, text: int) -> int:
        """The index of its symbol. ptxas also puts that in the section's header, but cuBLAS's nvjet kernels lack it."""
        for table in map(self._contents, np.flatnonzero(self._sections["type"] == _SYMBOL_TABLE).tolist()):
            symbols = np.frombuffer(table, _SYMBOL, len(table) // _SYMBOL.itemsize)
            starting = (symbols["section"] == text) & (symbols["value"] == 0) & (symbols["kind"] & 0xF == _FUNCTION)
            if starting.any():
                return int(starting.argmax())
        raise DamagedCubinError("its code has no symbol")

    def _is_triton(self, symbol: str, text: int) -> bool:
        """Triton fixes a block's size, which Numba does not, and its lines are Python's.

        Without line information, only the names that torch.compile gives tell.
        """
        if _REQUIRED_THREADS not in _kinds(self._attributes(text)):
            return False
        lines = np.flatnonzero(self._sections["name"] == self._names.find(b"\0.debug_line\0") + 1)
        return symbol.startswith("triton_") or any(b".py\0" in self._contents(at) for at in lines.tolist() if at)

    def _attributes(self, text: int) -> bytes:
        """Those of the kernel in that section, or with 0 those of the module."""
        found = np.flatnonzero((self._sections["type"] == _CUDA_INFO) & (self._sections["info"] == text))
        return self._contents(int(found[0])) if found.size else b""

    def _name(self, start: int) -> bytes:
        return self._names[start : self._names.find(b"\0", start)]

    def _contents(self, section: int) -> bytes:
        return self._read(int(self._sections["offset"][section]), int(self._sections["size"][section]))

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > len(self._memory):
            raise DamagedCubinError("it is cut short")
        return bytes(self._memory[offset : offset + size])


def _kinds(attributes: bytes) -> Iterator[int]:
    at = 0
    while at + 4 <= len(attributes):
        form, kind, size = struct.unpack_from("<BBH", attributes, at)
        yield kind
        at += 4 + (size if form == _SIZED else 0)
