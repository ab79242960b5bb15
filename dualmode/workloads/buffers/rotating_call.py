"""Calling a function on each of a rotation's copies in turn."""

from dataclasses import dataclass
from typing import Any

from dualmode.gpu.protocol import Replicas
from dualmode.workloads.buffers.operands import Operands, leaves
from dualmode.workloads.case import Function


@dataclass
class Cursor:
    """The next copy. Variants that take turns share one, so that none starts on what another has just read."""

    position: int = 0


class RotatingCall:
    """Calls a function on each copy in turn. It keeps what each call returns, so that those arrays rotate too."""

    def __init__(
        self, function: Function, operands: Operands, replicas: Replicas, cursor: Cursor | None = None
    ) -> None:
        self._function = function
        self._arguments = [operands.arguments(arrays) for arrays in replicas.sets]
        self.cursor = cursor or Cursor()
        self.returned: list[list[Any]] = [[] for _ in self._arguments]

    def __call__(self) -> None:
        position = self.cursor.position
        self.returned[position] = []  # first, so that the allocator hands the same memory to this call
        if (result := self._function(*self._arguments[position])) is not None:
            # With its history, each result would keep a whole forward pass alive.
            self.returned[position] = [r.detach() if getattr(r, "grad_fn", None) else r for r in leaves(result)]
        self.cursor.position = (position + 1) % len(self._arguments)

    @property
    def last(self) -> int:
        return (self.cursor.position - 1) % len(self._arguments)

    def go_round(self) -> None:
        for _ in self._arguments:
            self()
