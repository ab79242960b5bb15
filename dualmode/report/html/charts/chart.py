"""A Plotly figure as plain data. `var(--name)` stands for a colour of the page's theme, which the browser fills in."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from dualmode.text.escaping import chart_text

Spec = dict[str, Any]

# Shape tells series apart as well as colour does.
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "star", "hexagon", "x", "triangle-left", "pentagon")
_COLOURS = 7
_MOST_TICKS = 10


@dataclass(frozen=True)
class Chart:
    """`remarks` are sentences that go under it."""

    title: str
    traces: list[Spec]
    layout: Spec
    remarks: tuple[str, ...] = ()
    height_px: int = 360


def series(number: int, name: str, x: list[Any], y: list[Any], hover: list[str], mode: str = "markers") -> Spec:
    """`hover` is Plotly's markup already: see `hover_text`."""
    colour = f"var(--series-{number % _COLOURS})"
    return {
        "name": chart_text(name),
        "x": x,
        "y": y,
        "mode": mode,
        "hovertext": hover,
        "hoverinfo": "text",
        "marker": {"color": colour, "symbol": _SYMBOLS[number % len(_SYMBOLS)], "size": 8 if len(x) < 60 else 5},
        "line": {"color": colour, "width": 2},
    }


def guide(name: str, x: list[Any], y: list[Any], dash: str = "solid", colour: str = "var(--muted)") -> Spec:
    """A line that is a limit or a model, and not a measurement."""
    line = {"color": colour, "width": 1.5, "dash": dash}
    return {"name": chart_text(name), "x": x, "y": y, "mode": "lines", "line": line, "hoverinfo": "skip"}


def hover_text(*lines: str) -> str:
    return "<br>".join(chart_text(line) for line in lines if line)


def axis(title: str, **further: Any) -> Spec:
    return {"title": {"text": chart_text(title)}, **further}


def swept_axis(title: str, values: Collection[float]) -> Spec:
    """Logarithmic for a wide range, with ticks at the measured values where those are few and spread out."""
    low, high = min(values), max(values)
    logarithmic = low > 0 and high >= 16 * low
    place = math.log if logarithmic else float
    ticks = [low]
    for value in sorted(set(values)):
        if place(value) - place(ticks[-1]) >= (place(high) - place(low)) / (1.5 * _MOST_TICKS) and value != low:
            ticks.append(value)
    spec = axis(title, type="log" if logarithmic else "linear")
    if len(set(values)) > _MOST_TICKS:
        ticks = [2**power for power in range(64) if low <= 2**power <= high] if logarithmic and low >= 1 else []
        ticks = ticks[:: math.ceil(len(ticks) / _MOST_TICKS) or 1]
    return spec | {"tickvals": ticks, "ticktext": _labels(ticks)} if ticks else spec


def _labels(ticks: list[float]) -> list[str]:
    if ticks[-1] > 65536 and all(tick >= 1 and math.log2(tick).is_integer() for tick in ticks):
        return [f"2<sup>{math.log2(tick):.0f}</sup>" for tick in ticks]
    return [f"{tick:.12g}" for tick in ticks]
