"""Which configurations `triton.autotune` launches, and how another process is made to launch the same."""

import importlib
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from dualmode.runs.records import Autotuned

_MODULE = "triton.runtime.autotuner"

Launch = Callable[[], Any]


@contextmanager
def noting_choices(choices: list[Autotuned]) -> Iterator[None]:
    """`choices` gets each kernel and configuration once, in the order of their launches."""

    def noting(tuner: Any, launch: Launch) -> Any:
        result = launch()
        if (choice := _described(tuner, tuner.best_config)) not in choices:
            choices.append(choice)
        return result

    with _around_launches(sys.modules.get(_MODULE), noting):
        yield


@contextmanager
def repeating_choices(choices: Collection[Autotuned]) -> Iterator[None]:
    """Each process tunes for itself, and under a profiler it may find another winner than the one that was timed."""

    def repeating(tuner: Any, launch: Launch) -> Any:
        configs = tuner.configs
        tuner.configs = [config for config in configs if _described(tuner, config) in choices] or configs
        try:
            return launch()
        finally:
            tuner.configs = configs

    with _around_launches(importlib.import_module(_MODULE) if choices else None, repeating):
        yield


@contextmanager
def _around_launches(module: Any, wrapper: Callable[[Any, Launch], Any]) -> Iterator[None]:
    if module is None:
        yield
        return
    run = module.Autotuner.run
    module.Autotuner.run = lambda tuner, /, *args, **options: wrapper(tuner, lambda: run(tuner, *args, **options))
    try:
        yield
    finally:
        module.Autotuner.run = run


def _described(tuner: Any, config: Any) -> Autotuned:
    """Triton 3.2 has options for warp specialisation, which are 0 unless they are used."""
    options = {name: value for name, value in config.all_kwargs().items() if value or name in config.kwargs}
    words = (f"{name}={value}" for name, value in options.items() if (name, value) != ("num_ctas", 1))
    return Autotuned(tuner.base_fn.__name__, " ".join(words))
