"""A comparison as a step of `git bisect run`, which must never call a commit good or bad by accident."""

from dualmode.comparison.model import MORE_TIME, UNPAIRED, Compared, Comparison
from dualmode.results.span_names import SPAN

_INCOMPLETE = (MORE_TIME, "kernels-missing", "profiler-error", "export-warning", "export-unreadable", "part-missing")


def is_bad(comparison: Comparison) -> bool:
    """Another process on the GPU says nothing about the commit."""
    return any(row.outcome == "slower" and not _was_shared(row) for row in comparison.rows)


def why_untestable(comparison: Comparison) -> str | None:
    """For a comparison that is not bad. None if the commit is good."""
    if "slower" in comparison.counts:
        return "the slower rows were timed while another process used the GPU"
    if open_rows := [row.outcome for row in comparison.rows if _may_hide(row, comparison.threshold)]:
        return f"a regression may hide in a row that is {open_rows[0]}"
    if not any(row.ratio for row in comparison.rows):
        return "no time was compared"
    has_span = any(row.kernel == SPAN for row in comparison.rows)
    unjudged = _INCOMPLETE if has_span else (*_INCOMPLETE, UNPAIRED)
    codes = (note.code for note in comparison.notes if note.code in unjudged)
    return next((f"some kernels were not judged, as the warning {code} says" for code in codes), None)


def _was_shared(row: Compared) -> bool:
    return any(note.code == "shared-gpu" for note in row.notes)


def _may_hide(row: Compared, threshold: float) -> bool:
    """A noisy row that measured within the threshold does not count, or one such row would skip every commit.

    Nor does a minor kernel: among hundreds, a few are always above it, and the span holds them all.
    """
    if row.outcome == "inconclusive" and not row.minor:
        warned = any(note.level != "info" for note in row.notes)
        return warned or not row.ratio or row.ratio.value > 1 + threshold
    lost = row.outcome in ("skipped", "removed") and row.base_us is not None and not row.kernel
    return lost or row.outcome in ("new-failure", "not-run", "slower-clock")
