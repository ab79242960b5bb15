"""Triton records the line inside `tl.sum` but not the line that called it, which its PTX has only in a comment.

So the PTX is assembled again with the callers, as a kernel is loaded. The new binary is used only if its instructions
are the same, byte for byte. Triton's cache is left as it is.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from .elf import EXECUTABLE, ElfFile
from .kept import kept_file

_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"(.*)"', re.MULTILINE)
_CALLED = re.compile(r"^[ \t]*\.loc\s+(\d+ \d+ \d+)[ \t]*//[^@\n]*(@\[.*)$", re.MULTILINE)
_CALLER = re.compile(r"@\[ (.+?):(\d+)(?::(\d+))? ")
_LABEL = "$L__dualmode_inlined"
# tl.cdiv and tl.zeros are not worth a second of ptxas for each configuration that an autotuner tries.
_WORK = re.compile(r"^\s*(?:@\S+\s+)?(?!mov|\.)\S*(?:\.b?f(?:16|32|64)|shfl|redux|shared|global|bar\.)", re.MULTILINE)


def adapt(compiler: Any) -> None:
    load = compiler.CompiledKernel._init_handles

    @functools.wraps(load)
    def load_with_callers(kernel: Any) -> Any:
        if getattr(kernel, "module", True) is None:
            with suppress(Exception):  # the kernel then keeps Triton's own lines
                kernel.kernel = binary_with_callers(compiler, kernel)
        return load(kernel)

    compiler.CompiledKernel._init_handles = load_with_callers


def binary_with_callers(compiler: Any, kernel: Any) -> bytes:
    original: bytes = kernel.kernel
    ptx = _at_home(_with_callers(kernel.asm["ptx"]), kernel)
    if ptx == kernel.asm["ptx"]:
        return original
    target = kernel.metadata.target

    def assemble() -> bytes:
        return bytes(compiler.make_backend(target).make_cubin(ptx, {}, kernel.metadata, target.arch))

    binary = kept_file("triton", f"{kernel.hash}{ptx}", "kernel.cubin", assemble).read_bytes()
    return binary if machine_code(binary) == machine_code(original) else original


def _at_home(ptx: str, kernel: Any) -> str:
    """Triton's cache answers for a copy of a file with the original's binary, and the original may be gone."""
    function = getattr(getattr(kernel.src, "fn", None), "fn", None)
    first = _FILE.search(ptx)
    if not (function and first) or not (home := Path(function.__code__.co_filename)).is_file():
        return ptx
    path = str(home.absolute())
    plain = path.isascii() and path.isprintable() and not set(path) & set('"\\')
    return f"{ptx[: first.start(2)]}{path}{ptx[first.end(2) :]}" if plain else ptx


def _with_callers(ptx: str) -> str:
    called = (ptx[found.end() : ptx.find(".loc\t", found.end())] for found in _CALLED.finditer(ptx))
    if "inlined_at" in ptx or ".debug_str" in ptx or not any(map(_WORK.search, called)):
        return ptx
    files = [(Path(path).name, number) for number, path in _FILE.findall(ptx)]
    counts = Counter(name for name, _ in files)
    numbers = {name: number for name, number in files if counts[name] == 1}

    def chain(found: re.Match[str]) -> str:
        callers = [caller for caller in reversed(_CALLER.findall(found[2])) if caller[0] in numbers]
        places = [*(f"{numbers[name]} {line} {column or 0}" for name, line, column in callers), found[1]]
        inlined = [f"{inner}, function_name {_LABEL}, inlined_at {outer}" for outer, inner in zip(places, places[1:])]
        return "\n".join(f"\t.loc\t{place}" for place in [places[0], *inlined])

    name = ",".join(map(str, b"inlined\0"))
    return f"{_CALLED.sub(chain, ptx)}\n\t.section\t.debug_str\n\t{{\n{_LABEL}:\n.b8 {name}\n\t}}\n"


def machine_code(cubin: bytes) -> list[bytes]:
    file = ElfFile(cubin)
    return [file.content(section) for section in file.sections() if section.flags & EXECUTABLE]
