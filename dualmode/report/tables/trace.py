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
    frames = (timeline.copies, timeline.api_calls, timeline.ranges, timeline.gaps)
    copies, calls, ranges, gaps = (frame.head(most) for frame in frames)
    tables = (
        (
            names("copy or memset", copies["name"], cut),
            numbers("count", copies["count"], format_whole),
            numbers("total", copies["duration_ns"], format_duration_ns),
            # nsys's own reports round a small copy to 0.000 MB.
            numbers("size", (size or None for size in copies["bytes"]), format_bytes),
            numbers("GB/s", (rate or None for rate in copies["gbps"]), format_number),
        ),
        (
            names("API call", calls["name"], cut),
            numbers("count", calls["count"], format_whole),
            numbers("total", calls["duration_ns"], format_duration_ns),
            numbers("share", calls["share_pct"], format_percent, kind="share"),
            numbers("mean", calls["mean_ns"], format_duration_ns),
        ),
        (
            names("NVTX range", ranges["name"], cut),
            numbers("count", ranges["count"], format_whole),
            numbers("on the GPU", ranges["gpu_duration_ns"], format_duration_ns),
            numbers("on the host", ranges["duration_ns"], format_duration_ns),
            numbers("operations", ranges["gpu_operations"], format_whole, spare=1),
        ),
        (
            numbers("idle gap", gaps["duration_ns"], format_duration_ns),
            names("after", gaps["after"], kernel),
            names("before", gaps["before"], kernel),
        ),
    )
    pairs = zip(tables, frames, strict=True)
    return [(filled(columns), max(len(frame) - most, 0)) for columns, frame in pairs if len(frame)]


def trace_summary(timeline: Timeline) -> str:
    parts = {"kernels": timeline.kernel_ns, "copies and memsets": timeline.copy_ns, "API calls": timeline.api_ns}
    text = ", ".join(f"{name} {format_duration_ns(ns)}" for name, ns in parts.items() if ns is not None)
    if timeline.idle_pct is not None:
        text += f"; the GPU is idle for {format_percent(timeline.idle_pct)} of {format_duration_ns(timeline.span_ns)}"
    return text
