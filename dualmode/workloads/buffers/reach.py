"""All that a callable can reach without being passed it: through closures, globals, attributes and containers."""

import sys
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from itertools import islice
from operator import setitem
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, NamedTuple

from dualmode.gpu.collection import no_collection
from dualmode.gpu.layout import Layout
from dualmode.gpu.protocol import Gpu, Handle
from dualmode.workloads.buffers import autograd
from dualmode.workloads.buffers.holders import (
    OF_PARTIAL,
    PLAIN,
    Holder,
    Place,
    attributes_named,
    has_open_instances,
    is_users_module,
    of_class,
    of_function,
    of_object,
    put_in_partial,
)

_MOST_VALUES = 200_000
_MOST_ENTRIES = 4096  # of one container; a larger one is a vocabulary or a data set, and only its length is watched
_FEWEST_RECORDS, _SAMPLED_RECORDS = 256, 16
_CONTAINERS = (dict, OrderedDict, list, set)


@dataclass(eq=False)
class HeldArray:
    """`places` refer to it, directly or through tuples; the first is the nearest to the callable."""

    value: Any
    handle: Handle
    layout: Layout
    places: list[Place] = field(default_factory=list)

    @property
    def movable(self) -> bool:
        return self.handle.repoint is not None or any(place.holder.write for place in self.places)


class ForeignArray(NamedTuple):
    """A device array that dualmode cannot copy. `kind` is its package, or a word for the reason.

    With `perhaps_more`, there may be others of its kind that cannot be seen.
    """

    kind: str
    nbytes: int
    perhaps_more: bool = False


class Container(NamedTuple):
    """`entries` is None where it was too large to look into."""

    place: Place
    value: Any
    length: int
    entries: Mapping[Any, Any] | None


class Reach:
    """A breadth-first search from `roots`, whose keys begin the names of what is found.

    Globals are followed only from the user's own functions, and only those that the function names.
    """

    def __init__(self, roots: Mapping[str, object], gpu: Gpu) -> None:
        self.arrays: dict[int, HeldArray] = {}
        self.foreign: list[ForeignArray] = []
        self.holders: list[Holder] = []
        self.containers: list[Container] = []
        self._device = gpu.arrays
        self._seen: dict[int, object] = {id(gpu): gpu}
        self._waiting: deque[tuple[Any, Place]] = deque()
        self._add(Holder(None, "{}", lambda: roots))
        with no_collection():
            while self._waiting and len(self._seen) < _MOST_VALUES:
                with suppress(Exception):  # an object that cannot be looked into is passed over
                    self._visit(*self._waiting.popleft())

    def leads_to_arrays(self) -> set[Place]:
        found: set[Place] = set()
        for array in self.arrays.values():
            place: Place | None
            for place in array.places:
                while place and place not in found:
                    found.add(place)
                    place = place.holder.parent
        return found

    def _add(self, holder: Holder, watched: bool = True) -> None:
        if watched:
            self.holders.append(holder)
        self._waiting.extend((v, Place(holder, key)) for key, v in holder.entries.items() if type(v) not in PLAIN)

    def _visit(self, value: Any, place: Place) -> None:
        if id(value) in self.arrays:
            self.arrays[id(value)].places.append(place)
        elif issubclass(type(value), tuple):
            self._waiting.extend((part, place) for part in value[:_MOST_ENTRIES] if type(part) not in PLAIN)
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            if type(value) in _CONTAINERS and not value:  # a module has a dozen empty ones
                self.containers.append(Container(place, value, 0, {}))
                return
            for holder, watched in self._holders(value, place):
                self._add(holder, watched)

    def _holders(self, value: Any, place: Place) -> Iterator[tuple[Holder, bool]]:
        kind: Any = type(value)
        is_open = has_open_instances(kind)
        if issubclass(kind, dict | list | deque | set):
            yield from self._of_container(value, place)
        elif kind is FunctionType:
            yield from of_function(value, place)
            return
        elif issubclass(kind, partial):
            yield (
                Holder(place, ".{}", partial(attributes_named, value, OF_PARTIAL), partial(put_in_partial, value)),
                False,
            )
        elif kind in (MethodType, BuiltinMethodType, staticmethod, classmethod, property):
            yield Holder(place, "", partial(attributes_named, value, ("__self__", "__func__", "fget"))), False
        elif issubclass(kind, type):
            if is_users_module(sys.modules.get(value.__module__)):
                yield Holder(None, f"{value.__name__}.{{}}", partial(of_class, value), partial(setattr, value)), True
            return
        elif hasattr(kind, "shape") or hasattr(kind, "__cuda_array_interface__"):
            yield from self._of_array(value, place)
        elif autograd.is_node(value):
            yield Holder(None, "a tensor saved for the backward pass", partial(autograd.kept_by, value)), False
        elif autograd.is_scripted(value):
            yield Holder(place, ".{}", partial(autograd.scripted_tensors, value)), False
        if is_open:
            yield from of_object(value, place)

    def _of_container(self, value: Any, place: Place) -> Iterator[tuple[Holder, bool]]:
        if len(value) > _MOST_ENTRIES or _is_data_set(value):
            self.containers.append(Container(place, value, len(value), None))
            return
        holder = Holder(place, "[{!r}]", partial(_entries, value), partial(setitem, value))
        self.containers.append(Container(place, value, len(value), holder.entries))
        if not isinstance(value, set):
            yield holder, True

    def _of_array(self, value: Any, place: Place) -> Iterator[tuple[Holder, bool]]:
        if handle := self._device.hold(value):
            layout = self._device.layout(handle.contents)
            assert layout
            self.arrays[id(value)] = HeldArray(value, handle, layout, [place])
        elif foreign := _foreign(value):
            self.foreign.append(foreign)
        elif autograd.is_host_number(value):
            yield Holder(place, "", lambda: {"": value.item()}), True
        if autograd.is_tensor(value):
            if value.grad_fn is not None:
                yield Holder(place, ".{}", partial(attributes_named, value, ("grad_fn",))), False
            elif value.requires_grad:
                yield Holder(place, ".{}", partial(attributes_named, value, ("grad",)), partial(setattr, value)), True
            if attributes := vars(value):  # where a subclass keeps its plain tensors
                yield Holder(place, ".{}", attributes.copy, attributes.__setitem__), False


def _entries(container: Any) -> dict[Any, Any]:
    return dict(dict.items(container) if isinstance(container, dict) else enumerate(container))


def _is_data_set(container: Any) -> bool:
    """Many records of one type, of which a sample holds only numbers and text."""
    if len(container) < _FEWEST_RECORDS:
        return False
    records = list(_entries(container).values())
    one_type = len(set(map(type, records))) == 1 and type(records[0]) not in PLAIN
    return one_type and all(map(_is_data, records[:: len(records) // _SAMPLED_RECORDS] + records[-1:]))


def _is_data(value: Any, depth: int = 4) -> bool:
    if type(value) in PLAIN or not depth:
        return type(value) in PLAIN
    if type(value) in _CONTAINERS or isinstance(value, tuple):
        parts = value.values() if isinstance(value, dict) else value
    elif is_dataclass(value) and hasattr(value, "__dict__"):
        parts = vars(value).values()
    else:
        return False
    return all(_is_data(part, depth - 1) for part in islice(parts, _FEWEST_RECORDS))


def _foreign(value: Any) -> ForeignArray | None:
    if autograd.is_tensor(value):
        sparse = value.is_cuda and "sparse" in str(value.layout)
        return ForeignArray("sparse", value._nnz() * value.element_size()) if sparse else None
    if hasattr(type(value), "__cuda_array_interface__"):
        return ForeignArray(type(value).__module__.partition(".")[0], int(getattr(value, "nbytes", 0)))
    return None
