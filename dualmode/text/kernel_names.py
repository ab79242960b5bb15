"""Demangled C++ kernel names, cut down to the part that tells one kernel from another."""

import re
from collections.abc import Sequence
from functools import lru_cache

from dualmode.text.phrases import shared_length

# The condition of an enable_if may hold a bare < or >, which would spoil the count of brackets.
_NOISE = re.compile(r"^std::enable_if<.*?>::type |(?:\(anonymous namespace\)|<unnamed>)::")
_NAMESPACE = re.compile(r"\b\w+::")
_LITERAL_CAST = re.compile(r"\((?:unsigned )?(?:bool|int|long)\)(?=-?\d)")


@lru_cache(maxsize=4096)
def short_name(name: str, limit: int = 48) -> str:
    """`name` without its return type and parameters; then, while it is too long, without namespaces and the tail.

    `void ns::gemm<float, 128>(const float *)` gives `ns::gemm<float, 128>`.
    """
    short = _LITERAL_CAST.sub("", _function(_NOISE.sub("", name.strip())))
    if len(short) <= limit:
        return short
    function, bracket, arguments = short.partition("<")
    # A bare `kernel` says nothing, so the function keeps its namespaces when there is room.
    if len(function) > limit // 2:
        function = _NAMESPACE.sub("", function)
    short = function + bracket + _NAMESPACE.sub("", arguments)
    if len(short) <= limit:
        return short
    if bracket and len(function) + 3 <= limit:
        return short[: limit - 2] + "…>"
    return shorten(function, limit)


def short_names(names: Sequence[str], limit: int) -> list[str]:
    """As `short_name`, but names that would come out alike show the place where they first differ."""
    alike: dict[str, dict[str, str]] = {}
    for name in names:
        alike.setdefault(short_name(name, limit), {})[name] = _NAMESPACE.sub("", short_name(name, len(name)))
    found = {}
    for short, members in alike.items():
        for name, whole in members.items():
            others = [other for other in members.values() if other != whole]
            shared = max((shared_length(whole, other) for other in others), default=None)
            found[name] = short if shared is None else _around(whole, shared, limit)
    return [found[name] for name in names]


def _around(text: str, place: int, limit: int) -> str:
    """The start of `text`, and then its words from the one that holds `place`."""
    start = max(place - limit // 4, *(text.rfind(mark, 0, place) + 1 for mark in "_< "))
    head = max(limit // 2, limit - len(text) + start) - 1
    cut = text if start <= head else f"{text[:head]}…{text[start:]}"
    return cut if len(cut) <= limit else cut[: limit - 1] + "…"


def shorten(text: str, limit: int) -> str:
    """Cuts the middle out, since generated names differ at both ends."""
    if len(text) <= limit:
        return text
    tail = (limit - 1) // 3
    return f"{text[: limit - 1 - tail]}…{text[len(text) - tail :]}"


def _function(name: str) -> str:
    """The last word before the parameter list. A name with neither parameters nor a template is left whole."""
    if "(" not in name and "<" not in name:
        return name
    depth = start = 0
    for at, character in enumerate(name):
        if depth == 0 and character == "(" and at > start:
            return name[start:at]
        if depth == 0 and character == " " and name[at + 1 : at + 2].isidentifier():
            start = at + 1
        depth += (character in "<([") - (character in ">)]")
    return name[start:]
