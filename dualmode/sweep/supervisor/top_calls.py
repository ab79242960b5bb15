"""Narrowing ncu's tasks to the calls that launch each explained row's top kernels."""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from dualmode.profiling.top_kernels import once_for_each_grid, top_operations
from dualmode.results.steps.explanation import Explanation
from dualmode.sweep.job import Task
from dualmode.sweep.supervisor.supervisor import Supervisor

_MOST_OTHER_LAUNCHES = 12
"""In one row's calls. ncu needs longer for more of them than for starting again with a filter."""


def only_top_calls(supervisor: Supervisor, shares: Mapping[int, Sequence[Task]], count: int) -> dict[int, list[Task]]:
    """A row with no trace, or with only copies and memsets, is left out."""
    names: list[str] = []
    crowded = False
    narrowed: dict[int, list[Task]] = {}
    for device, task in ((device, task) for device, tasks in shares.items() for task in tasks):
        record, calls = supervisor.folder.read_case(task.spec), {}
        for row in record.measurements if record else ():
            explanation = Explanation.of(row, record.machine.device if record and record.machine else None)
            if explanation and row.variant in (task.variants or ()) and (top := top_operations(explanation, count)):
                step = explanation.step
                calls[row.variant] = tuple(dict.fromkeys(map(step.visit_key, top)))
                names += [step.kernel_at(at).name for at in top]
                chosen = {step.operations[at].call for at in top}
                launches = sum(
                    each.call in chosen and not step.kernels[each.kernel].on_memory for each in step.operations
                )
                crowded |= launches - len(top) > _MOST_OTHER_LAUNCHES
        if calls:
            narrowed.setdefault(device, []).append(replace(task, variants=tuple(calls), calls=calls))
    if crowded:
        supervisor.standbys.keep_only(lambda place: place[0] != "counters")
        settings = once_for_each_grid(supervisor.request.profile, names)
        supervisor.request = dataclasses.replace(supervisor.request, profile=settings)
    return narrowed
