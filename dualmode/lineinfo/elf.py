"""The section table of a 64-bit ELF file, such as a cubin."""

from __future__ import annotations

import struct
from mmap import mmap
from typing import NamedTuple

ELF_64 = b"\x7fELF\x02\x01"
CUDA_MACHINE = 190
EXECUTABLE = 4  # a section's flag


class Section(NamedTuple):
    """`name` is a position in the section of names."""

    name: int
    flags: int
    offset: int
    size: int
    link: int
    entry_size: int


class ElfFile:
    """The file that begins at `start`. A damaged one raises struct.error, IndexError or ValueError."""

    def __init__(self, data: bytes | mmap, start: int = 0) -> None:
        self._data, self._start = data, start
        header = struct.unpack_from("<18xH20xQ10xHHH", data, start)
        self.machine, self._table, self._entry_size, self._count, self._names_at = header

    def sections(self) -> list[Section]:
        offsets = (self._start + self._table + at * self._entry_size for at in range(self._count))
        return [Section(*struct.unpack_from("<I4xQ8xQQI12xQ", self._data, offset)) for offset in offsets]

    def by_name(self) -> dict[bytes, Section]:
        sections = self.sections()
        names = self.content(sections[self._names_at])
        return {names[section.name : names.index(0, section.name)]: section for section in sections}

    def content(self, section: Section) -> bytes:
        return self._data[self._start + section.offset : self._start + section.offset + section.size]
