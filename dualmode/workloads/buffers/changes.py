"""How the references that a search found have changed since."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dualmode.workloads.buffers.holders import PLAIN, Place
from dualmode.workloads.buffers.reach import Reach

_ABSENT = object()


@dataclass(frozen=True)
class Change:
    place: Place
    now: Any

    @property
    def plain(self) -> bool:
        """From one number, flag or text to another."""
        return all(value is not None and isinstance(value, PLAIN) for value in (self.place.value, self.now))

    def __str__(self) -> str:
        before, now = (_describe(value) for value in (self.place.value, self.now))
        return f"{self.place} was replaced" if before == now else f"{self.place} went from {before} to {now}"


def changes(reach: Reach) -> Iterator[Change]:
    """Of the places that the search found."""
    return (change for change in _new_or_changed(reach) if change.place.key in change.place.holder.entries)


def resized(reach: Reach) -> Iterator[str]:
    """The containers that have another length, and are still in their place."""
    for place, value, length, _ in reach.containers:
        if len(value) != length and place.holder.read().get(place.key) is place.value:
            yield f"{place} went from {length:,} to {len(value):,} entries"


def differences(reach: Reach) -> Iterator[tuple[str, object]]:
    """Every place that is new or has another value or length, with something that tells one change from another."""
    for change in _new_or_changed(reach):
        yield str(change.place), id(change.now)
    for place, value, length, _ in reach.containers:
        if len(value) != length:
            yield str(place), len(value)


def rewind(reach: Reach) -> None:
    """Everything is as the search found it."""
    for _, value, length, entries in reach.containers:
        if entries is not None and len(value) != length:
            value.clear()
            fill = getattr(value, "extend", None) or value.update
            fill(entries if isinstance(value, dict) else entries.values())
    for change in list(changes(reach)):
        if change.place.holder.write:
            change.place.put(change.place.value)


def shapes(reach: Reach) -> list[tuple[int, ...]]:
    return sorted(array.layout.shape for array in reach.arrays.values())


def _new_or_changed(reach: Reach) -> Iterator[Change]:
    for holder in reach.holders:
        for key, value in holder.read().items():
            if value is not (before := holder.entries.get(key, _ABSENT)) and not _equal(before, value):
                yield Change(Place(holder, key), value)


def _equal(first: object, second: object) -> bool:
    return isinstance(first, PLAIN) and type(first) is type(second) and first == second


def _describe(value: Any) -> str:
    if isinstance(value, PLAIN):
        return f"{value:g}" if isinstance(value, float) else repr(value)[:40]
    return f"the shape {tuple(value.shape)}" if hasattr(type(value), "shape") else type(value).__name__
