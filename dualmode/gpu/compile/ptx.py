"""Kernel names and parameter types, read from PTX.

The driver knows only a parameter's size, which cannot tell `int` from `float`. PTX has the type as well.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dualmode.text.kernel_names import demangle

ParameterKind = Literal["integer", "signed", "unsigned", "float", "pointer", "stream", "bytes"]
"""PTX gives `integer` for pointers and for integers of either sign, and `bytes` for a structure, a `__half`
or whatever else it leaves untyped."""

_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?")
_PARAMETER = re.compile(r"\.([usfb])(\d+)\b[^\[]*(?:\[(\d+)\])?")
_KINDS: dict[str, ParameterKind] = {"u": "integer", "s": "integer", "f": "float", "b": "bytes"}


@dataclass(frozen=True)
class Parameter:
    kind: ParameterKind
    size: int


@dataclass(frozen=True)
class KernelEntry:
    symbol: str
    parameters: tuple[Parameter, ...]


def read_entries(ptx: str) -> tuple[KernelEntry, ...]:
    code = re.sub(r"//.*", "", ptx)
    declared = dict(_ENTRY.findall(code))
    return tuple(
        KernelEntry(symbol, tuple(_parameter(text) for text in parameters.split(",") if text.strip()))
        for symbol, parameters in declared.items()
    )


def _parameter(text: str) -> Parameter:
    letter, bits, count = _PARAMETER.findall(text)[0]
    return Parameter("bytes" if count else _KINDS[letter], int(bits) // 8 * int(count or 1))


def plain_name(symbol: str) -> str:
    """`scale` for `_Z5scalePf`, `ops::scale` for `_ZN3ops5scaleEPf`, and `scale<...>` for a template's instance."""
    name = demangle(symbol)
    return name.function + "<...>" * (name.function != name.instance)


def find_entry(entries: Sequence[KernelEntry], name: str) -> KernelEntry | None:
    """The one kernel with that symbol or C++ name."""
    matches = [entry for entry in entries if name in (entry.symbol, plain_name(entry.symbol))]
    return matches[0] if len(matches) == 1 else None
