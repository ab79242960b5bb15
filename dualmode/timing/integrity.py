"""Functions of a user's that stand in the place of those that time and check. This catches carelessness, no more."""

import sys
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType

from dualmode.checking import faults
from dualmode.gpu.protocol import Gpu

_WATCHED = ("dualmode.timing.", "dualmode.checking.", "dualmode.gpu.timers.", "dualmode.gpu.tracing.")
_WATCHED_TOO = ("dualmode.statistics", "dualmode.gpu.device", "dualmode.gpu.arrays.operations")
_LIBRARY_NAMES = {"cupy.cuda": ("Event", "get_elapsed_time"), "cupy.cuda.runtime": ("deviceSynchronize",)}
_TRUSTED = frozenset({"dualmode", "cupy", "cupy_backends", "cuda", "msgspec", "numpy", *sys.stdlib_module_names})


def foreign_code(gpu: Gpu) -> faults.WrongResultError | None:
    for owner, name, value in _attributes(gpu):
        if (origin := _origin(value)) and (origin.partition(".")[0] not in _TRUSTED or origin == "unittest.mock"):
            return faults.timer_patched(f"{owner}.{name}", origin)
    return None


def _attributes(gpu: Gpu) -> Iterator[tuple[str, str, object]]:
    for owner, module in list(sys.modules.items()):
        if owner.startswith(_WATCHED) or owner in _WATCHED_TOO:
            for name, value in vars(module).items():
                yield owner, name, value
                if isinstance(value, type) and value.__module__ == owner:
                    members = vars(value).items()
                    yield from ((f"{owner}.{name}", key, member) for key, member in members if key[:2] != "__")
    for owner, names in _LIBRARY_NAMES.items():
        yield from ((owner, name, getattr(sys.modules.get(owner), name, None)) for name in names)
    for instance in (gpu, gpu.arrays) if type(gpu).__module__ in _WATCHED_TOO else ():
        yield from ((type(instance).__name__, name, value) for name, value in vars(instance).items())


def _origin(value: object) -> str | None:
    """The module whose code a callable runs. `functools.wraps` does not change a function's globals."""
    if isinstance(value, FunctionType):
        return value.__globals__.get("__name__", "<unnamed>")  # type: ignore[no-any-return]
    if isinstance(value, MethodType | staticmethod | classmethod):
        return _origin(value.__func__)
    if isinstance(value, partial):
        return _origin(value.func)
    if isinstance(value, property):
        return _origin(value.fget)
    return (value if isinstance(value, type) else type(value)).__module__ if callable(value) else None
