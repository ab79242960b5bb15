"""The references that one Python object holds, and how to read and replace each."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from dualmode.workloads.case import Case
from dualmode.workloads.failure import is_users_file

PLAIN = (type(None), bool, int, float, complex, str, bytes)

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


OF_PARTIAL = ("func", "args", "keywords")


def attributes_named(value: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(value, name, None) for name in names}


def put_in_partial(function: Any, name: str, value: object) -> None:
    function.__setstate__((*(attributes_named(function, OF_PARTIAL) | {name: value}).values(), vars(function)))


def of_function(function: FunctionType, place: Place) -> Iterator[tuple[Holder, bool]]:
    users = _is_users_file(function.__code__.co_filename)
    if cells := dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)):
        yield Holder(None, "{}", partial(_in_cells, cells), lambda k, v: setattr(cells[k], "cell_contents", v)), users
    defaults = partial(attributes_named, function, ("__defaults__", "__kwdefaults__", "__dict__"))
    yield Holder(place, ".{}", defaults, partial(setattr, function)), False
    if users:
        names, spaces = _names_in(function.__code__), [function.__globals__]
        for space in spaces:
            yield (holder := Holder(None, "{}", partial(_among, space, names), space.__setitem__)), True
            modules = (vars(value) for value in holder.entries.values() if is_users_module(value))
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


def of_class(kind: type) -> dict[str, Any]:
    own = {name: value for name, value in vars(kind).items() if not name.startswith("__") or callable(value)}
    return own | {"__bases__": kind.__bases__}


def of_object(value: Any, place: Place) -> Iterator[tuple[Holder, bool]]:
    kind: Any = type(value)
    if kind.__dictoffset__:
        attributes = object.__getattribute__(value, "__dict__")
        yield Holder(place, ".{}", attributes.copy, attributes.__setitem__), True
    if slots := _slots(kind):
        yield Holder(place, ".{}", partial(attributes_named, value, slots), partial(object.__setattr__, value)), True
    yield Holder(place, "", lambda: {"": kind}), False


@lru_cache(maxsize=4096)
def _slots(kind: type) -> tuple[str, ...]:
    declared = (vars(base).items() for base in kind.__mro__ if "__slots__" in vars(base))
    return tuple(name for items in declared for name, value in items if isinstance(value, MemberDescriptorType))


@lru_cache(maxsize=4096)
def has_open_instances(kind: type) -> bool:
    """Whether its instances' attributes are searched."""
    if kind is Case or any(base.__module__ == "torch.nn.modules.module" for base in kind.__mro__):
        return True
    module = f"{kind.__module__}."
    package = module.partition(".")[0]
    standard = package in sys.stdlib_module_names and package not in _OPEN_PACKAGES
    arrays = any(base.__module__ in ("torch", "cupy", "numpy") for base in kind.__mro__)
    return not (standard or arrays or module.startswith(_CLOSED) or issubclass(kind, ModuleType))


_is_users_file = cache(is_users_file)


def is_users_module(value: object) -> bool:
    if not issubclass(type(value), ModuleType):
        return False
    space = vars(value)
    return space.get("__name__") == "__main__" or bool(space.get("__file__") and _is_users_file(space["__file__"]))
