"""Making ncu profile a trace's top kernels, and little else."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dualmode.profiling.kernel_name_pattern import name_pattern
from dualmode.results.steps.explanation import Explanation
from dualmode.runs.settings import ProfileSettings

_BY_NAME = ("--kernel-name-base", "demangled")


def top_operations(explanation: Explanation, count: int) -> list[int]:
    """One launch of each."""
    return [explanation.typical(row) for row in explanation.top(count)]


def once_for_each_grid(settings: ProfileSettings, names: Iterable[str]) -> ProfileSettings:
    """For a call that launches many kernels, as a CUDA graph or an optimizer does."""
    once = ("--filter-mode", "per-launch-config", "--launch-count", "1")
    return replace(
        settings, ncu_args=(*settings.ncu_args, *_BY_NAME, "--kernel-name", f"regex:{_any_of(names)}", *once)
    )


def these_launches(settings: ProfileSettings, explanation: Explanation, operations: Sequence[int]) -> ProfileSettings:
    """For a program that runs again. ncu takes one list of names and one of numbers, and profiles every pairing."""
    step, numbers = explanation.step, dict[int, int]()
    launches: Counter[object] = Counter()
    for at, each in enumerate(step.operations[: max(operations) + 1]):
        launches[key := (step.kernels[each.kernel].name, each.device)] += 1
        if at in operations:
            numbers[at] = launches[key]
    names = _any_of(step.kernels[step.operations[at].kernel].name for at in operations)
    # Colons part the fields of --kernel-id.
    names = re.sub(r"\(\?:", "(", names).replace(":", r"\x3a")
    chosen = f"::regex:{names}:^({'|'.join(map(str, sorted(set(numbers.values()))))})$"
    return replace(settings, launch_count=0, ncu_args=(*settings.ncu_args, *_BY_NAME, "--kernel-id", chosen))


def _any_of(names: Iterable[str]) -> str:
    return "|".join(f"({name_pattern(name)})" for name in dict.fromkeys(names))
