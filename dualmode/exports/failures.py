"""Names the failure in a log of ncu or nsys, and quotes the tool briefly. The messages are in failure_signs.py."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from dualmode.errors import DualmodeError, UsageError
from dualmode.exports.failure_signs import SIGNS
from dualmode.runs.records import Note
from dualmode.runs.settings import Tool
from dualmode.text.escaping import printable
from dualmode.text.phrases import cut_end

_SEARCHED_CHARS = 1000
_QUOTED_CHARS = 300
_QUOTED_MATCHES = 4
# ncu's mark can follow an unfinished line of progress, or a job's own prefix.
_MARK_INSIDE_LINE = re.compile(r"(?<=.)(?===(?:ERROR|WARNING|PROF)==)")


@dataclass(frozen=True)
class Failure:
    code: str
    cause: str
    advice: str
    error: type[DualmodeError]  # what a profiling command raises for it

    @property
    def note(self) -> Note:
        return Note(self.code, self.cause, self.advice, "error")

    @property
    def message(self) -> str:
        return f"{self.code}: {self.cause} {self.advice}"


def recognise(log: str, tool: Tool | None = None) -> Failure | None:
    """The failure that the output of `tool`, or of either profiler, shows. Only the profilers' own messages count."""
    lines = _MARK_INSIDE_LINE.sub("\n", log.replace("\N{NO-BREAK SPACE}", " ")).splitlines()
    log = "".join(f"{line[:_SEARCHED_CHARS].rstrip()}\n" for line in lines)
    for sign in (sign for name, signs in SIGNS.items() if tool in (None, name) for sign in signs):
        if matches := list(re.finditer(sign.pattern, log, re.MULTILINE)):
            found = {name: _listed(match[name] for match in matches) for name in matches[0].groupdict()}
            return Failure(sign.code, sign.cause.format(**found), sign.advice, sign.error)
    return None


def unknown_metrics(names: list[str]) -> Failure:
    """ncu does not fail on a metric that the GPU lacks: it exits with 0 and prints n/a."""
    return Failure(
        "unknown-metric",
        f"ncu gave n/a for {', '.join(names)}: this GPU has no such metric.",
        "`ncu --query-metrics` lists the names; most need a suffix such as .sum.",
        UsageError,
    )


def error_lines(log: str) -> tuple[str, ...]:
    """The distinct ==ERROR== lines, in order."""
    return tuple(dict.fromkeys(brief_line(line.strip()) for line in re.findall(r"==ERROR==.*", log)))


def brief_line(line: str) -> str:
    """A line of a log, short enough for a message and safe for a terminal."""
    return printable(cut_end(line, _QUOTED_CHARS))


def _listed(texts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    shown = [", ".join(map(_item, text.splitlines())) for text in distinct[:_QUOTED_MATCHES]]
    return "; ".join(shown + ["…"] * (len(distinct) > _QUOTED_MATCHES))


def _item(line: str) -> str:
    """Without the number of a list's item, or a sentence's last mark."""
    return brief_line(re.sub(r"^\d+\. ", "", line).rstrip(".:"))
