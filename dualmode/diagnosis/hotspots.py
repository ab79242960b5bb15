"""The source lines where a kernel's warps spend their time, from ncu's source page."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from dualmode.diagnosis.authors import library_of
from dualmode.diagnosis.source_rows import GLOBAL_ATOMICS, SAMPLES, SourceRows, Stalls, source_rows
from dualmode.diagnosis.source_view import SourceView, view_of
from dualmode.diagnosis.values import Values
from dualmode.exports.listing import SourceLine

if TYPE_CHECKING:
    from dualmode.exports.model import Export

Site = Literal[
    "samples",
    "instructions",
    "excess_sectors",
    "excess_wavefronts",
    "local_sectors",
    "idle_lanes",
    "global_atomics",
    "narrow_accesses",
    "fp64",
    "conversions",
    "multiply_adds",
    "barriers",
]

_MOST_LINES = 10
_COLUMNS: dict[Site, tuple[str, ...]] = {
    "samples": SAMPLES,
    "instructions": ("Instructions Executed",),
    "excess_sectors": ("L2 Theoretical Sectors Global Excessive",),
    "excess_wavefronts": ("L1 Wavefronts Shared Excessive",),
    "local_sectors": ("L2 Theoretical Sectors Local",),
}
_OPCODES: dict[Site, str] = {
    "fp64": r"D(ADD|MUL|FMA|SETP|MNMX)\b|[FI]2[FI]\..*F64|FRND\.F64|MUFU\.\w+64H",
    # A half becomes a float through an addition of zero.
    "conversions": r"[FI]2[FI]P?\b|FRND\b|HADD2\.F32",
    "multiply_adds": r"[FD]FMA\b|FFMA(2|32I)\b|HFMA2\b|IDP\b",
    "barriers": r"BAR\b|UCGABAR_WAIT",
}
_GLOBAL_ATOMIC = r"(ATOM|RED)G?\b"
GLOBAL_ACCESS = re.compile(r"(?:LDG|STG|LDGSTS|(LD|ST))\b(?:.*?\.[US]?(8|16|64|128|256)\b)?")
WORD_BITS = 32
# A Python file also holds the strings of CUDA that CuPy and load_inline compile.
_TRITON_CODE = re.compile(r".*\b(?:tl|gl|triton\w*)\.")


@dataclass(frozen=True)
class HotLine:
    """Without -lineinfo, `file` and `line` are None and `text` is an instruction.

    `share_pct` is of the kernel's samples; `stalls` are the line's main reasons, with their percent of its samples.
    A stall is sampled at the instruction that waits, which follows the one that it waits for.
    `inside` is the library's "file:line" that has most of the line's samples, if one has.
    """

    file: str | None
    line: int | None
    text: str
    share_pct: float
    stalls: Stalls
    inside: str | None = None

    @property
    def location(self) -> str | None:
        return str(SourceLine(self.file, self.line)) if self.file and self.line else None


class SourcePage:
    """One launch's part of the source page. An inlined library's instructions count under the user's line."""

    def __init__(self, export: "Export", launch: int) -> None:
        self._export, self._launch = export, launch

    @cached_property
    def _rows(self) -> SourceRows:
        return source_rows(self._export, self._launch)

    @cached_property
    def _kernel(self) -> str:
        return str(self._export.launches["kernel"].iloc[self._launch])

    def hot_lines(self) -> tuple[HotLine, ...]:
        rows = self._rows
        if rows.by_line:
            groups = sorted(rows.by_line.values(), key=lambda members: -rows.samples[members].sum())
        else:
            groups = list(np.argsort(-rows.samples, kind="stable")[:_MOST_LINES, None])
        return tuple(self._hot_line(members) for members in groups[:_MOST_LINES] if rows.samples[members].any())

    def view(self) -> SourceView | None:
        """None without lines."""
        return view_of(self._rows)

    def locate(self, site: Site) -> str | None:
        """ "file:line" of the line with the most of what a finding is about."""
        weights = self._weights(site)
        totals = {line: weights[members].sum() for line, members in self._rows.by_line.items()}
        line = max(totals, key=totals.__getitem__, default=None)
        return str(line) if line and totals[line] > 0 else None

    def opcodes(self) -> Mapping[str, float]:
        """Warp instructions executed, by full opcode such as "LDG.E.U16". Empty if the page has no instructions."""
        totals: dict[str, float] = {}
        for opcode, count in zip(self._rows.opcodes, self._rows.executed.tolist(), strict=True):
            if opcode and count:
                totals[opcode] = totals.get(opcode, 0.0) + count
        return totals

    @cached_property
    def is_triton(self) -> bool:
        """Also for a kernel of torch.compile's."""
        texts = [self._rows.text(line) for line in self._rows.by_line if line.file.endswith(".py")]
        unreadable = bool(texts) and not any(texts)
        return self._kernel.startswith("triton_") or unreadable or any(map(_TRITON_CODE.match, texts))

    @property
    def is_a_librarys(self) -> bool:
        return library_of(self._kernel) is not None

    @cached_property
    def missing_lines(self) -> str | None:
        """Why no line can be named, and how to get one."""
        rows = self._rows
        sampled = any(label in rows.counters for label in SAMPLES)
        if rows.by_line and sampled:
            return None
        if not rows.by_line and (library := library_of(self._kernel)):
            return f"There are no source lines, because {library} ships this kernel without line information."
        if not sampled and (rows.lines or "smsp__pcsamp_sample_count" not in self._export.metrics):
            return "The profile has no samples for source lines: add --section SourceCounters, or use --set full."
        if not rows.lines:
            return (
                "This export has no source page for the kernel. To see source lines, give dualmode the .ncu-rep file, "
                "and compile your own kernels with -lineinfo."
            )
        if self._kernel.startswith("triton_"):
            return "Triton compiled this kernel without line information: unset TRITON_DISABLE_LINE_INFO."
        if self._kernel.startswith(("cupy_", "cupyx_")):
            return "CuPy compiled this kernel without line information: `dualmode profile` turns it on."
        return (
            "This kernel was compiled without line information. If it is yours, "
            "add -lineinfo to the flags of nvcc or NVRTC. That flag does not slow the kernel down."
        )

    def _hot_line(self, members: NDArray[np.intp]) -> HotLine:
        rows = self._rows
        line, samples = rows.lines[members[0]], rows.samples[members].sum()
        inlined = rows.inlined(members, rows.samples)
        return HotLine(
            file=line.file if line else None,
            line=line.number if line else None,
            text=rows.text(line).strip() if line else rows.instructions[members[0]],
            share_pct=float(100 * samples / rows.samples.sum()),
            stalls=rows.stalls(members),
            inside=next((str(inner) for inner, part in inlined if part > samples / 2), None),
        )

    def _weights(self, site: Site) -> Values:
        rows = self._rows
        if site == "idle_lanes":
            return rows.idle_lanes
        if site == "global_atomics":
            return self._at_atomics()
        if site == "narrow_accesses":
            return self._narrow_accesses()
        return self._executed(_OPCODES[site]) if site in _OPCODES else rows.column(*_COLUMNS[site])

    def _executed(self, pattern: str) -> Values:
        rows = self._rows
        wanted = {opcode for opcode in set(rows.opcodes) if re.match(pattern, opcode)}
        return np.where([opcode in wanted for opcode in rows.opcodes], rows.executed, 0.0)

    def _at_atomics(self) -> Values:
        """The samples of each line that has one, since the wait for an atomic is sampled after it."""
        rows = self._rows
        atomics, weights = rows.column(GLOBAL_ATOMICS) + self._executed(_GLOBAL_ATOMIC), np.zeros(len(rows.lines))
        for members in rows.by_line.values():
            if atomics[members].any():
                weights[members[0]] = rows.samples[members].sum() + 1
        return weights

    def _narrow_accesses(self) -> Values:
        """Those under a word, or else the narrowest. A generic access counts if it reached global memory."""
        rows = self._rows
        sectors, bits = rows.column("L2 Theoretical Sectors Global"), np.full(len(rows.lines), np.inf)
        for at, opcode in enumerate(rows.opcodes):
            if rows.executed[at] and (access := GLOBAL_ACCESS.match(opcode)) and (sectors[at] or not access[1]):
                bits[at] = int(access[2] or WORD_BITS)
        narrowest = bits.min(initial=np.inf)
        return np.where(np.isfinite(bits) & ((bits < WORD_BITS) | (bits == narrowest)), rows.executed, 0.0)
