"""What an nsys trace shows beside its kernels: copies, API calls, ranges and idle time."""

from collections.abc import Sequence
from functools import partial

from dualmode.report.tables.columns import Column, filled, names, numbers
from dualmode.results.timeline import Timeline
from dualmode.text.kernel_names import short_name, shorten
from dualmode.text.units import format_bytes, format_duration_ns, format_number, format_percent, format_whole


def trace_tables(timeline: Timeline, name_limit: int, most: int) -> list[tuple[Sequence[Column], int]]:
    """Copies, API calls, NVTX ranges and idle gaps: the first `most` lines of each, and how many lines are left out."""
    cut = partial(shorten, limit=name_limit)
    kernel = partial(short_name, limit=name_limit // 2 + 4)
    copies, calls, ranges = timeline.copies[:most], timeline.api_calls[:most], timeline.ranges[:most]
    gaps = timeline.longest_gaps[:most]
    tables = (
        (
            names("copy or memset", (copy.name for copy in copies), cut),
            numbers("count", (copy.count for copy in copies), format_whole),
            numbers("total", (copy.duration_ns for copy in copies), format_duration_ns),
            # nsys's own reports round a small copy to 0.000 MB.
            numbers("size", (copy.bytes or None for copy in copies), format_bytes),
            numbers("GB/s", (copy.gbps or None for copy in copies), format_number),
        ),
        (
            names("API call", (call.name for call in calls), cut),
            numbers("count", (call.count for call in calls), format_whole),
            numbers("total", (call.duration_ns for call in calls), format_duration_ns),
            numbers("share", (call.share_pct for call in calls), format_percent, kind="share"),
            numbers("mean", (call.mean_ns for call in calls), format_duration_ns),
        ),
        (
            names("NVTX range", (span.name for span in ranges), cut),
            numbers("count", (span.count for span in ranges), format_whole),
            numbers("on the GPU", (span.gpu_busy_ns or None for span in ranges), format_duration_ns),
            numbers("GPU span", (span.gpu_duration_ns for span in ranges), format_duration_ns),
            numbers("on the host", (span.duration_ns for span in ranges), format_duration_ns),
            numbers("operations", (span.gpu_operations for span in ranges), format_whole, spare=1),
        ),
        (
            numbers("idle gap", (gap.duration_ns for gap in gaps), format_duration_ns),
            names("after", (gap.after for gap in gaps), kernel),
            names("before", (gap.before for gap in gaps), kernel),
        ),
    )
    lines = (len(timeline.copies), len(timeline.api_calls), len(timeline.ranges), timeline.gap_count)
    return [(filled(columns), max(count - most, 0)) for columns, count in zip(tables, lines, strict=True) if count]


def trace_summary(timeline: Timeline) -> str:
    parts = {"kernels": timeline.kernel_ns, "copies and memsets": timeline.copy_ns, "API calls": timeline.api_ns}
    text = ", ".join(f"{name} {format_duration_ns(ns)}" for name, ns in parts.items() if ns is not None)
    if timeline.idle_pct is not None:
        text += f"; the GPU is idle for {format_percent(timeline.idle_pct)} of {format_duration_ns(timeline.span_ns)}"
    return text
