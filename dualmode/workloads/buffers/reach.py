"""All that a callable can reach without being passed it: through closures, globals, attributes and containers."""

import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from operator import setitem
from types import BuiltinMethodType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

from dualmode.gpu.collection import no_collection
from dualmode.gpu.layout import Layout
from dualmode.gpu.protocol import Gpu, Handle
from dualmode.workloads.buffers import autograd
from dualmode.workloads.case import Case
from dualmode.workloads.failure import is_users_file

PLAIN = (type(None), bool, int, float, complex, str, bytes)

_MOST_VALUES = 200_000
_MOST_ENTRIES = 4096  # of one container; a larger one is a vocabulary or a data set, and only its length is watched
_FEWEST_RECORDS, _SAMPLED_RECORDS = 256, 16
_CONTAINERS = (dict, OrderedDict, list, set)
_OPEN_PACKAGES = {"argparse", "collections", "types"}  # of the standard library, whose objects hold a user's values
# Compilers' and runtimes' own objects: large, changing, and without a user's arrays.
_CLOSED = (
    *("dualmode.", "cupy.", "cuda.", "numpy.", "pandas.", "jax.", "jaxlib.", "numba.", "_pytest.", "IPython."),
    *("triton.runtime.", "triton.compiler.", "torch._", "torch.cuda.", "torch.fx.graph.", "torch.fx.node."),
)
_IMPLIED = ("._modules", "._parameters", "._buffers")  # a module's entries read as its attributes


class Holder:
    """The references of one object, as they were when it was found. `form` shows a key, such as `.{}` or `[{!r}]`."""

    __slots__ = ("entries", "form", "parent", "read", "write")

    def __init__(
        self,
        parent: "Place | None",
        form: str,
        read: Callable[[], Mapping[Any, Any]],
        write: Callable[[Any, Any], object] | None = None,
    ) -> None:
        self.parent, self.form, self.read, self.write = parent, form, read, write
        self.entries = read()


class Place(NamedTuple):
    holder: Holder
    key: Any

    @property
    def value(self) -> Any:
        """As it was found."""
        return self.holder.entries[self.key]

    def put(self, value: object) -> None:
        assert self.holder.write
        self.holder.write(self.key, value)

    def __str__(self) -> str:
        before = str(self.holder.parent) if self.holder.parent else ""
        if before.endswith(_IMPLIED):
            return f"{before.rpartition('.')[0]}.{self.key}"
        return before + (self.holder.form.format(self.key) if isinstance(self.key, PLAIN) else "[…]")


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
        is_open = _is_open(kind)
        if issubclass(kind, dict | list | deque | set):
            yield from self._of_container(value, place)
        elif kind is FunctionType:
            yield from _of_function(value, place)
            return
        elif issubclass(kind, partial):
            yield Holder(place, ".{}", partial(_named, value, _OF_PARTIAL), partial(_put_in_partial, value)), False
        elif kind in (MethodType, BuiltinMethodType, staticmethod, classmethod, property):
            yield Holder(place, "", partial(_named, value, ("__self__", "__func__", "fget"))), False
        elif issubclass(kind, type):
            if _is_users_module(sys.modules.get(value.__module__)):
                yield Holder(None, f"{value.__name__}.{{}}", partial(_of_class, value), partial(setattr, value)), True
            return
        elif hasattr(kind, "shape") or hasattr(kind, "__cuda_array_interface__"):
            yield from self._of_array(value, place)
        elif autograd.is_node(value):
            yield Holder(None, "a tensor saved for the backward pass", partial(autograd.kept_by, value)), False
        elif autograd.is_scripted(value):
            yield Holder(place, ".{}", partial(autograd.scripted_tensors, value)), False
        if is_open:
            yield from _of_object(value, place)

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
                yield Holder(place, ".{}", partial(_named, value, ("grad_fn",))), False
            elif value.requires_grad:
                yield Holder(place, ".{}", partial(_named, value, ("grad",)), partial(setattr, value)), True
            if attributes := vars(value):  # where a subclass keeps its plain tensors
                yield Holder(place, ".{}", attributes.copy, attributes.__setitem__), False


_OF_PARTIAL = ("func", "args", "keywords")


def _named(value: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(value, name, None) for name in names}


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


def _put_in_partial(function: Any, name: str, value: object) -> None:
    function.__setstate__((*(_named(function, _OF_PARTIAL) | {name: value}).values(), vars(function)))


def _of_function(function: FunctionType, place: Place) -> Iterator[tuple[Holder, bool]]:
    users = _is_users_file(function.__code__.co_filename)
    if cells := dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)):
        yield Holder(None, "{}", partial(_in_cells, cells), lambda k, v: setattr(cells[k], "cell_contents", v)), users
    defaults = partial(_named, function, ("__defaults__", "__kwdefaults__", "__dict__"))
    yield Holder(place, ".{}", defaults, partial(setattr, function)), False
    if users:
        names, spaces = _names_in(function.__code__), [function.__globals__]
        for space in spaces:
            yield (holder := Holder(None, "{}", partial(_among, space, names), space.__setitem__)), True
            modules = (vars(value) for value in holder.entries.values() if _is_users_module(value))
            spaces += [module for module in modules if all(module is not known for known in spaces)]


def _in_cells(cells: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for name, cell in cells.items():
        with suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    return found


def _among(space: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: space[name] for name in names if name in space}


def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant))
    return (*code.co_names, *inner)


def _of_class(kind: type) -> dict[str, Any]:
    own = {name: value for name, value in vars(kind).items() if not name.startswith("__") or callable(value)}
    return own | {"__bases__": kind.__bases__}


def _of_object(value: Any, place: Place) -> Iterator[tuple[Holder, bool]]:
    kind: Any = type(value)
    if kind.__dictoffset__:
        attributes = object.__getattribute__(value, "__dict__")
        yield Holder(place, ".{}", attributes.copy, attributes.__setitem__), True
    if slots := _slots(kind):
        yield Holder(place, ".{}", partial(_named, value, slots), partial(object.__setattr__, value)), True
    yield Holder(place, "", lambda: {"": kind}), False


@lru_cache(maxsize=4096)
def _slots(kind: type) -> tuple[str, ...]:
    declared = (vars(base).items() for base in kind.__mro__ if "__slots__" in vars(base))
    return tuple(name for items in declared for name, value in items if isinstance(value, MemberDescriptorType))


@lru_cache(maxsize=4096)
def _is_open(kind: type) -> bool:
    """Whether its instances' attributes are searched."""
    if kind is Case or any(base.__module__ == "torch.nn.modules.module" for base in kind.__mro__):
        return True
    module = f"{kind.__module__}."
    package = module.partition(".")[0]
    standard = package in sys.stdlib_module_names and package not in _OPEN_PACKAGES
    arrays = any(base.__module__ in ("torch", "cupy", "numpy") for base in kind.__mro__)
    return not (standard or arrays or module.startswith(_CLOSED) or issubclass(kind, ModuleType))


_is_users_file = cache(is_users_file)


def _is_users_module(value: object) -> bool:
    if not issubclass(type(value), ModuleType):
        return False
    space = vars(value)
    return space.get("__name__") == "__main__" or bool(space.get("__file__") and _is_users_file(space["__file__"]))


def _foreign(value: Any) -> ForeignArray | None:
    if autograd.is_tensor(value):
        sparse = value.is_cuda and "sparse" in str(value.layout)
        return ForeignArray("sparse", value._nnz() * value.element_size()) if sparse else None
    if hasattr(type(value), "__cuda_array_interface__"):
        return ForeignArray(type(value).__module__.partition(".")[0], int(getattr(value, "nbytes", 0)))
    return None
