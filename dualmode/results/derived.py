"""Keeps what both the terminal and the page work out from a part of the model."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeVar, cast

T = TypeVar("T")


class Derives:
    def once(self, derive: Callable[[Self], T]) -> T:
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}
