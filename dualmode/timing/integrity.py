"""Functions of a user's that stand in the place of those that time and check. This catches carelessness, no more."""

import operator
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import FunctionType, MethodType

from dualmode.checking import faults
from dualmode.gpu.protocol import Gpu

_PARTS = ("timing.", "checking.", "statistics", "gpu.timers.", "gpu.tracing.", "gpu.device", "gpu.arrays.operations")
_WATCHED = tuple(f"dualmode.{part}" for part in _PARTS)
_LIBRARY_NAMES = {"cupy.cuda": ("Event", "get_elapsed_time"), "cupy.cuda.runtime": ("deviceSynchronize",)}
_TRUSTED = frozenset({"dualmode", "cupy", "cupy_backends", "cuda", "msgspec", "numpy", *sys.stdlib_module_names})


_clean: dict[str, dict[str, object]] = {}


def foreign_code(gpu: Gpu) -> faults.WrongResultError | None:
    for owner, namespace in _namespaces(gpu):
        if _is_as(_clean.get(owner, {}), namespace):
            continue
        for name, value in namespace.items():
            origin = None if name.startswith("__") else _origin(value)
            if origin and (origin.partition(".")[0] not in _TRUSTED or origin == "unittest.mock"):
                return faults.timer_patched(f"{owner}.{name}", origin)
        _clean[owner] = dict(namespace)
    return None


def _is_as(earlier: Mapping[str, object], namespace: Mapping[str, object]) -> bool:
    return len(earlier) == len(namespace) and all(map(operator.is_, earlier.values(), namespace.values()))


def _namespaces(gpu: Gpu) -> Iterator[tuple[str, Mapping[str, object]]]:
    for owner in [name for name in list(sys.modules) if name.startswith(_WATCHED)]:
        yield owner, (namespace := vars(sys.modules[owner]))
        classes = [value for value in namespace.values() if isinstance(value, type) and value.__module__ == owner]
        yield from ((f"{owner}.{value.__name__}", vars(value)) for value in classes)
    for owner, names in _LIBRARY_NAMES.items():
        yield owner, {name: getattr(sys.modules.get(owner), name, None) for name in names}
    for instance in (gpu, gpu.arrays) if type(gpu).__module__.startswith(_WATCHED) else ():
        yield type(instance).__name__, vars(instance)


def _origin(value: object) -> str | None:
    """The module whose code a callable runs. `functools.wraps` does not change a function's globals."""
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__", "<unnamed>"))
    if isinstance(value, MethodType | staticmethod | classmethod):
        return _origin(value.__func__)
    if isinstance(value, partial):
        return _origin(value.func)
    if isinstance(value, property):
        return _origin(value.fget)
    return (value if isinstance(value, type) else type(value)).__module__ if callable(value) else None
