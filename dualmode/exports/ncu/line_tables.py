"""The line tables of the binaries that an .ncu-rep holds. They name every caller of an inlined instruction.

A table is a DWARF line program (versions 2 to 4) with one opcode of NVIDIA's own, which gives the row of the caller.
"""

import posixpath
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from mmap import mmap

from dualmode.exports.listing import INSTRUCTION_BYTES, Chain, SourceLine
from dualmode.lineinfo.elf import CUDA_MACHINE, ELF_64, ElfFile

_LINES = b".debug_line"
_SET_ADDRESS = b"\0\x09\x02"
_END_OF_SEQUENCE, _NEW_ADDRESS, _INLINED_CALL = 1, 2, 0x90
_COPY, _ADVANCE_ADDRESS, _ADVANCE_LINE, _SET_FILE, _CONSTANT_ADVANCE, _FIXED_ADVANCE = 1, 2, 3, 4, 8, 9
_COMPILERS_OWN = re.compile(rb"(?:\$\w+)?\$__(?:internal|cuda)_")
_DAMAGED = (struct.error, IndexError, ValueError, ZeroDivisionError)


@dataclass(frozen=True)
class LineTable:
    """Of one function. `routines` are the instructions of each routine that the compiler added, which has no lines."""

    program: bytes
    start: int
    instructions: int
    routines: tuple[range, ...]

    @cached_property
    def chains(self) -> tuple[Chain, ...]:
        """For each instruction. Empty if the table cannot be read."""
        try:
            rows = dict(_rows(self.program, self.start))
        except _DAMAGED:
            return ()
        chain: Chain = ()
        return tuple(chain := rows.get(at * INSTRUCTION_BYTES, chain) for at in range(self.instructions))


def line_tables(report: bytes | mmap) -> list[LineTable]:
    """ncu stores each binary as it is. One that is stored otherwise is not found, and its callers are inferred."""
    tables, start = [], -1
    while (start := report.find(ELF_64, start + 1)) >= 0:
        with suppress(*_DAMAGED):
            tables += _tables_of(ElfFile(report, start))
    return tables


def _tables_of(file: ElfFile) -> list[LineTable]:
    if file.machine != CUDA_MACHINE:
        return []
    named, content = file.by_name(), file.content
    relocations = [named[name] for name in (b".rel" + _LINES, b".rela" + _LINES) if name in named]
    if _LINES not in named or not relocations:
        return []
    sections = file.sections()
    program, symbol_table = content(named[_LINES]), sections[relocations[0].link]
    symbol_names = content(sections[symbol_table.link])
    symbols = list(struct.iter_unpack("<I2xHQQ", content(symbol_table)))
    routines: dict[int, list[range]] = {}
    for name, home, value, size in symbols:
        if _COMPILERS_OWN.match(symbol_names, name):
            routines.setdefault(home, []).append(range(value // INSTRUCTION_BYTES, (value + size) // INSTRUCTION_BYTES))
    tables = []
    for section in relocations:
        for offset, symbol in struct.iter_unpack(f"<Q4xI{section.entry_size - 16}x", content(section)):
            _, home, value, size = symbols[symbol]
            if not value and program.startswith(_SET_ADDRESS, begin := offset - len(_SET_ADDRESS)):
                tables.append(LineTable(program, begin, size // INSTRUCTION_BYTES, tuple(routines.get(home, ()))))
    return tables


class _Cursor:
    def __init__(self, data: bytes, at: int) -> None:
        self._data, self.at = data, at

    def byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def number(self, signed: bool = False) -> int:
        """LEB128."""
        value = shift = 0
        while True:
            byte = self.byte()
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value - (1 << shift) if signed and byte & 0x40 else value

    def text(self) -> str:
        start, self.at = self.at, self._data.index(0, self.at) + 1
        return self._data[start : self.at - 1].decode(errors="replace")


def _rows(program: bytes, start: int) -> Iterator[tuple[int, Chain]]:
    """Each row's address and chain, for the sequence at `start`. Of the rows of one address, the last one holds."""
    unit = 0
    while (following := unit + 4 + struct.unpack_from("<I", program, unit)[0]) <= start:
        unit = following
    version, step = struct.unpack_from("<H4xB", program, unit + 4)
    if not 2 <= version <= 4:
        raise ValueError(version)
    line_base, line_range, first_special = struct.unpack_from("<bBB", program, at := unit + 12 + (version == 4))
    header = _Cursor(program, at + 3)
    operands = [0, *(header.byte() for _ in range(first_special - 1))]
    folders, files = ["", *iter(header.text, "")], [""]
    for name in iter(header.text, ""):
        folder, _, _ = header.number(), header.number(), header.number()
        files.append(posixpath.join(folders[folder], name))
    cursor, address, file, line, caller = _Cursor(program, start), 0, 1, 1, 0
    chains: list[Chain] = [()]
    while True:
        opcode = cursor.byte()
        if opcode >= first_special:
            address += (opcode - first_special) // line_range * step
            line += line_base + (opcode - first_special) % line_range
        if opcode >= first_special or opcode == _COPY:
            chains.append((SourceLine(files[file], line), *chains[caller]) if line else chains[caller])
            yield address, chains[-1]
        elif not opcode:
            end = cursor.number() + cursor.at
            if (extended := cursor.byte()) == _END_OF_SEQUENCE:
                return
            if extended == _INLINED_CALL:
                caller = cursor.number()
            elif extended == _NEW_ADDRESS and len(chains) > 1:
                raise ValueError("The sequence goes on in another function.")
            cursor.at = end
        elif opcode == _ADVANCE_ADDRESS:
            address += cursor.number() * step
        elif opcode == _ADVANCE_LINE:
            line += cursor.number(signed=True)
        elif opcode == _SET_FILE:
            file = cursor.number()
        elif opcode == _CONSTANT_ADVANCE:
            address += (255 - first_special) // line_range * step
        elif opcode == _FIXED_ADVANCE:
            address += cursor.byte() | cursor.byte() << 8
        else:
            for _ in range(operands[opcode]):
                cursor.number()
