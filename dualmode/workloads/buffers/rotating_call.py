"""A rotation's copies, and calling a function on each of them in turn."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dualmode.gpu.layout import Span, holds_any, overlapping_groups
from dualmode.gpu.protocol import Array, Arrays
from dualmode.workloads.buffers.holdings import Held, Step, apply
from dualmode.workloads.buffers.operands import Operands, leaves
from dualmode.workloads.buffers.reach import HeldArray
from dualmode.workloads.case import Function


class Rotation:
    """Copies of the operands and of the `held` arrays, made together so that those which share memory still do.

    `sets[copy]` has the operands. The arrays in `windows` get only `whole` true copies: see `Arrays.replicate`.
    """

    def __init__(
        self,
        arrays: Arrays,
        operands: Operands,
        copies: int = 1,
        held: Sequence[HeldArray] = (),
        windows: Mapping[int, int] | None = None,
    ) -> None:
        self._arrays, self.operands, self.held, self.windowed = arrays, operands, held, bool(windows)
        count = len(operands.arrays)
        self._replicas = arrays.replicate([*operands.arrays, *(a.handle.contents for a in held)], copies, windows or {})
        self.sets = [both[:count] for both in self._replicas.sets]
        self.margins = self._replicas.margins  # they number the operands, then the held arrays
        self._positions = {id(array.value): count + number for number, array in enumerate(held)}

    def restore(self, operands: Sequence[int], held: Sequence[HeldArray] = ()) -> None:
        """Gives every copy the values that the original has now."""
        self._replicas.restore([*operands, *(self._positions[id(array.value)] for array in held)])

    def bypassed_bytes(self, addresses: Sequence[int]) -> int:
        """Of the held arrays that a launch on the first copy is given in place of their copies."""
        total = 0
        for group in overlapping_groups([array.layout for array in self.held]):
            if holds_any((group.start, group.end), addresses):
                copies = (self._arrays.layout(self.copy_of(self.held[i].value, 0)) for i in group.members)
                if not any(layout and holds_any(layout.span, addresses) for layout in copies):
                    total += group.end - group.start
        return total

    def unused(self, addresses: Sequence[int] | None) -> frozenset[int]:
        """The operands whose first copy holds none of `addresses`."""
        if addresses is None:
            return frozenset()
        return frozenset(i for i, span in self._first_spans.items() if not holds_any(span, addresses))

    def others(self, allocations: Sequence[Span]) -> tuple[Span, ...]:
        """The allocations that hold no operand's first copy."""
        starts = sorted(start for start, _ in self._first_spans.values())
        return tuple(span for span in allocations if not holds_any(span, starts))

    @cached_property
    def _first_spans(self) -> dict[int, Span]:
        return {i: layout.span for i, layout in enumerate(map(self._arrays.layout, self.sets[0])) if layout}

    def has(self, value: object) -> bool:
        return id(value) in self._positions

    def copy_of(self, value: Any, copy: int) -> Array:
        """Anything that is not among the held arrays stands for itself."""
        return self._replicas.sets[copy][self._positions[id(value)]] if id(value) in self._positions else value


class Binding:
    """Puts one copy in the place of each array that a callable holds, for the length of a call.

    A tensor stays the same object and is pointed at other memory, so it does not matter who refers to it. A CuPy array
    cannot do that, so the references to it are rebound.
    """

    def __init__(self, rotation: Rotation, held: Held) -> None:
        rotated = [array for array in held.arrays if rotation.has(array.value)]
        tensors = [(array, array.handle.repoint) for array in {*rotated, *held.moved} if array.handle.repoint]
        others = {id(array.value): array for array in rotated if not array.handle.repoint}
        places = {*held.replaced, *(place for array in others.values() for place in array.places if place.holder.write)}

        def rebuilt(value: Any, copy: int) -> Any:
            if not isinstance(value, tuple):
                return rotation.copy_of(value, copy) if id(value) in others else value
            parts = [rebuilt(part, copy) for part in value]
            same = all(part is old for part, old in zip(parts, value, strict=True))
            return value if same else tuple.__new__(type(value), parts)

        def steps(copy: int) -> list[Step]:
            memory = [
                rotation.copy_of(a.value, copy) if rotation.has(a.value) else a.handle.contents for a, _ in tensors
            ]
            repointed = [(repoint, new) for (_, repoint), new in zip(tensors, memory, strict=True)]
            return [*repointed, *((place.put, rebuilt(place.value, copy)) for place in places)]

        self._held = held
        self._steps = [steps(copy) for copy in range(len(rotation.sets))]
        self._undo: list[Step] = [(repoint, array.handle.contents) for array, repoint in tensors]
        self._undo += [(place.put, place.value) for place in places]

    def call(self, copy: int, function: Function, arguments: Sequence[Any]) -> Any:
        """As `to`, without the microsecond that a context manager costs."""
        try:
            self._bind(copy)
            return function(*arguments)
        finally:
            self._unbind()

    @contextmanager
    def to(self, copy: int) -> Iterator[None]:
        try:
            self._bind(copy)
            yield
        finally:
            self._unbind()

    def _bind(self, copy: int) -> None:
        self._held.unbinding = self._undo
        apply(self._steps[copy])

    def _unbind(self) -> None:
        apply(self._undo)
        self._held.unbinding = ()


@dataclass
class Cursor:
    """The next copy. Variants that take turns share one, so that none starts on what another has just read."""

    position: int = 0


class RotatingCall:
    """Calls a function on each copy in turn. It keeps what each call returns, so that those arrays rotate too."""

    def __init__(self, function: Function, rotation: Rotation, held: Held, cursor: Cursor | None = None) -> None:
        self._function, self.rotation = function, rotation
        self._arguments = [rotation.operands.arguments(arrays) for arrays in rotation.sets]
        self.binding = Binding(rotation, held)
        self.cursor = cursor or Cursor()
        self.returned: list[list[Any]] = [[] for _ in self._arguments]

    def __call__(self) -> None:
        position = self.cursor.position
        self.returned[position] = []  # first, so that the allocator hands the same memory to this call
        self.returned[position] = self.once(position)
        self.cursor.position = (position + 1) % len(self._arguments)

    def once(self, copy: int) -> list[Any]:
        """A call outside the rotation's turns, and what it returns."""
        if (result := self.binding.call(copy, self._function, self._arguments[copy])) is None:
            return []
        results = (self.rotation.copy_of(leaf, copy) for leaf in leaves(result))
        # With its history, each result would keep a whole forward pass alive.
        return [r.detach() if getattr(r, "grad_fn", None) else r for r in results]

    def trial(self) -> None:
        """A call that does not move on to the next copy."""
        position = self.cursor.position
        self()
        self.cursor.position = position

    def go_round(self, launches: int | None = None) -> None:
        """Once on every copy, or on as many as `launches` reach. The next call gets the first copy."""
        self.cursor.position = 0
        for _ in self._arguments[:launches]:
            self()
        self.cursor.position = 0
