"""The traced steps in Chrome's trace format, which Perfetto opens."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from dualmode.results.model import RunSet
from dualmode.runs.steps import GpuOperation, Site, StepTrace
from dualmode.runs.writing import write_whole
from dualmode.text.kernel_names import short_name
from dualmode.text.module_names import module_name

Event = dict[str, Any]
_OPENING = b'{"otherData": {"source": "dualmode"}, "traceEvents": [\n'
_LAUNCHES, _WAITS, _FIRST_STREAM = 1, 2, 3
_LAUNCH_US = 0.5  # only so that a launch can be seen and an arrow can start from it


def write_timeline(results: RunSet, path: Path) -> None:
    """Each step is a process, with a track for each stream, one for the host's launches and one for its waits."""
    steps = enumerate(results.explained, 1)
    events = (event for pid, each in steps for event in _events(pid, each.title, each.explanation.step))
    write_whole(path, _OPENING + b",\n".join(map(msgspec.json.encode, events)) + b"\n]}\n")


def is_timeline(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING
    return False


def _events(pid: int, title: str, step: StepTrace) -> Iterator[Event]:
    # Perfetto drops an event with a negative time, and a step's first launches come before the GPU starts on it.
    starts_us = (each.start_us if each.launched_us is None else each.launched_us for each in step.operations)
    zero_us = min(*starts_us, *(wait.start_us for wait in step.waits), 0.0)

    def span(name: str, category: str, tid: int, start_us: float, end_us: float, args: Event) -> Event:
        times = {"ts": round(start_us - zero_us, 3), "dur": round(end_us - start_us, 3)}
        return {"ph": "X", "name": name, "cat": category, "pid": pid, "tid": tid, **times, "args": args}

    facts, tracks = list(map(_facts, step.sites)), _Tracks()
    names = [short_name(kernel.name, 80) for kernel in step.kernels]
    for number, each in sorted(enumerate(step.operations), key=lambda pair: pair[1].start_us):
        kernel, site = step.kernels[each.kernel], step.calls[each.call].site
        launch = {"kernel": kernel.name, "grid": kernel.grid, "block": kernel.block} if kernel.grid else {}
        category, tid = "memory" if kernel.on_memory else "kernel", tracks.place(each)
        yield (ran := span(names[each.kernel], category, tid, each.start_us, each.end_us, facts[site] | launch))
        if (at_us := each.launched_us) is not None:
            name = step.sites[site].op or names[each.kernel]
            yield (launched := span(name, "launch", _LAUNCHES, at_us, at_us + _LAUNCH_US, facts[site]))
            arrow = {"name": "launch", "cat": "flow", "pid": pid, "id": pid << 32 | number}
            yield arrow | {"ph": "s", "tid": _LAUNCHES, "ts": launched["ts"]}
            yield arrow | {"ph": "f", "bp": "e", "tid": tid, "ts": ran["ts"]}
    for wait in step.waits:
        yield span(wait.name, "wait", _WAITS, wait.start_us, wait.end_us, facts[wait.site])
    yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}}
    for tid, name in {_LAUNCHES: "host: launches", _WAITS: "host: waits", **tracks.names}.items():
        yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}


class _Tracks:
    """Kernels of one stream may overlap a little. Perfetto drops those on one track, so they get another."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self._ends_us: dict[tuple[int, int], dict[int, float]] = {}

    def place(self, operation: GpuOperation) -> int:
        ends_us = self._ends_us.setdefault((operation.device, operation.stream), {})
        tid = next((tid for tid, end_us in ends_us.items() if end_us <= operation.start_us), None)
        if tid is None:
            tid = _FIRST_STREAM + len(self.names)
            self.names[tid] = f"GPU {operation.device}, stream {operation.stream}"
        ends_us[tid] = operation.end_us
        return tid


def _facts(site: Site) -> Event:
    return {
        name: value
        for name, value in (msgspec.structs.asdict(site) | {"module": module_name(site.module)}).items()
        if value
    }
