"""What compute-sanitizer said of a case. `results.sanitized` derives what that means for its rows."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from dualmode.runs.records import CaseRecord, CaseSpec, Machine, Note

SanitizerCheck = Literal["memcheck", "racecheck"]
CHECKS: Final = ("memcheck", "racecheck")
SET_UP = ""
"""In place of a variant's name: building the case."""


class CodePlace(Struct, frozen=True, kw_only=True):
    """A line of device code. `file` and `line` are None without line information, and `text` if it could not be read.

    `access` is "read" or "write" for each side of a race. `own` says that the file is the user's, not a library's.
    """

    function: str
    file: str | None = None
    line: int | None = None
    text: str | None = None
    access: str | None = None
    own: bool = False


class SanitizerFinding(Struct, frozen=True, kw_only=True):
    """All the reports of one kind at one place. `what`, `level` and `detail` are the tool's, from the first of them.

    `places` are the two sides of a race, or else the call stack from the innermost function to the kernel.
    `count` is of reports, or for a race of hazards.
    """

    what: str
    level: Literal["warning", "error"]
    places: Annotated[tuple[CodePlace, ...], Meta(min_length=1)]
    detail: str = ""
    count: int = 1

    @property
    def is_race(self) -> bool:
        return any(place.access for place in self.places)


class SanitizedCall(Struct, frozen=True, kw_only=True):
    """One call of a variant, or the set-up. `unfinished` is why the tool did not watch it to its end.

    `remarks` are the tool's warnings that name no code. `log` is the tool's output, relative to the run folder.
    """

    variant: str
    findings: tuple[SanitizerFinding, ...] = ()
    remarks: tuple[str, ...] = ()
    unfinished: Note | None = None
    log: str | None = None


class SanitizedCase(Struct, frozen=True, kw_only=True):
    """One case under one check. Where the set-up is unfinished, variants may have no call."""

    spec: CaseSpec
    check: SanitizerCheck
    tool_version: str
    options: tuple[str, ...] = ()
    machine: Machine | None = None
    calls: tuple[SanitizedCall, ...]

    def call(self, variant: str) -> SanitizedCall | None:
        return next((call for call in self.calls if call.variant == variant), None)


def variants_to_sanitize(record: CaseRecord) -> tuple[str, ...]:
    """Those that ran, or faulted on the GPU. For a case whose set-up faulted, that is SET_UP."""
    rows = (
        row
        for row in record.measurements
        if row.status in ("ok", "wrong") or any(note.code == "gpu-fault" for note in row.notes)
    )
    return tuple(dict.fromkeys(row.variant for row in rows))
