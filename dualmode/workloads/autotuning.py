"""Which configurations `triton.autotune` launches, and how another process is made to launch the same."""

import importlib
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from dualmode.runs.records import Autotuned

_MODULE = "triton.runtime.autotuner"

Launch = Callable[[], Any]
Wrapper = Callable[[Any, str, Launch], Any]
"""Is given the autotuner, the key of this launch, and the launch."""


@contextmanager
def noting_choices(choices: list[Autotuned]) -> Iterator[None]:
    """`choices` gets each one once, in the order of the launches."""

    def noting(tuner: Any, key: str, launch: Launch) -> Any:
        result = launch()
        if (choice := _described(tuner, tuner.best_config, key)) not in choices:
            choices.append(choice)
        return result

    with _around_launches(sys.modules.get(_MODULE), noting):
        yield


@contextmanager
def repeating_choices(choices: Collection[Autotuned]) -> Iterator[list[Autotuned]]:
    """Each process tunes for itself, and under a profiler it may find another winner than the one that was timed.

    The list gets what was launched instead where a choice is not among the kernel's own configurations.
    """
    launched: list[Autotuned] = []
    others: list[Autotuned] = []

    def repeating(tuner: Any, key: str, launch: Launch) -> Any:
        configs = tuner.configs
        tuner.configs = [config for config in configs if _described(tuner, config, key) in choices][:1] or configs
        try:
            return launch()
        finally:
            tuner.configs = configs

    module = importlib.import_module(_MODULE) if choices else None
    with _around_launches(module, repeating), noting_choices(launched) if choices else nullcontext():
        yield others
    others += [choice for choice in launched if choice not in choices]


@contextmanager
def _around_launches(module: Any, wrapper: Wrapper) -> Iterator[None]:
    if module is None:
        yield
        return
    run = module.Autotuner.run

    def wrapped(tuner: Any, /, *args: Any, **options: Any) -> Any:
        key = _key(tuner, dict(zip(tuner.arg_names, args, strict=False)) | options)
        return wrapper(tuner, key, lambda: run(tuner, *args, **options))

    module.Autotuner.run = wrapped
    try:
        yield
    finally:
        module.Autotuner.run = run


def _key(tuner: Any, arguments: Mapping[str, Any]) -> str:
    """Triton tunes again for each value of the arguments that `key=` names, and for each type of its arrays."""
    named = (f"{name}={value}" for name in tuner.keys if isinstance(value := arguments.get(name), int | float | str))
    return " ".join([*named, *(str(value.dtype) for value in arguments.values() if hasattr(value, "dtype"))])


def _described(tuner: Any, config: Any, key: str) -> Autotuned:
    """Triton 3.2 has options for warp specialisation, which are 0 unless they are used."""
    options = {name: value for name, value in config.all_kwargs().items() if value or name in config.kwargs}
    words = (f"{name}={value}" for name, value in options.items() if (name, value) != ("num_ctas", 1))
    return Autotuned(tuner.base_fn.__name__, " ".join(words), key)
