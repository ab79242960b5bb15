"""compute-sanitizer's text output as findings.

Its XML is written only when the tool ends, so it could not be matched to the calls, and a killed tool leaves none.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from dualmode.runs.sanitized import SanitizerFinding
from dualmode.sanitizing.source import code_place

_PREFIX = "========="

_DELIBERATE = "dualmode_deliberate_"
_PLACES = (
    re.compile(r"(?P<function>.+?)\+0x[0-9a-f]+(?: in (?P<file>.+):(?P<line>\d+))?"),
    re.compile(r"0x[0-9a-f]+ in (?:(?P<file>.+?):(?P<line>\d+):)?(?P<function>.+)"),  # as CUDA 12.0 writes it
    re.compile(r"(?P<file>/.+?):(?P<line>\d+):(?P<function>.+) \[0x[0-9a-f]+\]"),  # and its device frames
    re.compile(r"(?P<function>.+?)(?: in (?P<file>.+):(?P<line>\d+))?"),
)
_FRAME = re.compile(r"(?:at |Device Frame: ?)(.+)")
_RACE_SIDE = re.compile(
    r"(?:Race reported between|^and) (\w+) access at (.+?)(?: \[([\d,]+) hazards?\])?(?: \(inv.*)?$"
)
_WARNING = re.compile(r"(Internal Sanitizer |Malloc/Free )?Warning\b", re.IGNORECASE)
_FAILURE = re.compile(r"(Internal Sanitizer )?(Error|Fatal)\b", re.IGNORECASE)
_ROUTINE = re.compile(r"COMPUTE-SANITIZER|\w+ SUMMARY:|Target application returned an error")
_ADDRESS = re.compile(r" (at )?0x[0-9a-f]+")


class _Spot(NamedTuple):
    function: str
    file: str | None
    line: int | None
    access: str | None = None


@dataclass
class SanitizerOutput:
    """`reports` counts toward the print limit. `failures` are the tool's own errors, after which it may miss some."""

    findings: list[SanitizerFinding] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    reports: int = 0
    has_deliberate_error: bool = False


def parse_output(text: str) -> SanitizerOutput:
    output = SanitizerOutput()
    found: dict[tuple[str, str, tuple[_Spot, ...]], SanitizerFinding] = {}
    for heading, body in _messages(text):
        if _ROUTINE.match(heading):
            continue
        output.reports += 1
        is_race = _RACE_SIDE.search(heading)  # its second side may not have been written yet
        reports = list(_races(heading, body) if is_race else _faults(heading, body))
        if not (reports or is_race):
            (output.failures if _FAILURE.match(heading) else output.remarks).append(heading)
        level: Literal["warning", "error"] = "warning" if _WARNING.match(heading) else "error"
        for what, spots, count in reports:
            if _DELIBERATE in spots[0].function:
                output.has_deliberate_error = True
            elif known := found.get(key := (what, level, spots)):
                found[key] = replace(known, count=known.count + count)
            else:
                places = tuple(code_place(*spot) for spot in spots)
                found[key] = SanitizerFinding(what=what, level=level, places=places, detail=_detail(body), count=count)
    output.findings = list(found.values())
    return output


def _messages(text: str) -> list[tuple[str, list[str]]]:
    """Each heading, with the indented lines below it."""
    messages: list[tuple[str, list[str]]] = []
    for line in text.split("\n"):
        if line.startswith(_PREFIX) and (words := line.removeprefix(_PREFIX).strip()):
            if not line.startswith(f"{_PREFIX}   "):
                messages.append((words, []))
            elif messages:
                messages[-1][1].append(words)
    return messages


def _races(heading: str, body: list[str]) -> Iterator[tuple[str, tuple[_Spot, ...], int]]:
    """One report sets one access against each of several others."""
    first, *others = filter(None, map(_RACE_SIDE.search, (heading, *body)))
    for other in others:
        sides = tuple(_spot(side[2], side[1].lower()) for side in (first, other))
        yield "Race", sides, int((other[3] or "1").replace(",", ""))


def _faults(heading: str, body: list[str]) -> Iterator[tuple[str, tuple[_Spot, ...], int]]:
    if frames := tuple(_spot(frame[1]) for frame in map(_FRAME.match, body) if frame):
        yield heading, frames, 1


def _spot(text: str, access: str | None = None) -> _Spot:
    match = next(filter(None, (form.fullmatch(text) for form in _PLACES)))
    return _Spot(match["function"], match["file"], int(match["line"]) if match["line"] else None, access)


def _detail(body: list[str]) -> str:
    """Without the addresses, which differ from run to run."""
    thread = [line for line in body if line.startswith("by thread")]
    where = [line for line in body if line.startswith(("Access ", "Address ", "and is "))]
    fault = re.sub(r"^(Access( to)?|Address) ", "the address ", _ADDRESS.sub("", " ".join(where)))
    return ": ".join(filter(None, (*thread, fault)))
