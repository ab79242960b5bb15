"""What the host was doing at each launch in a trace of torch.profiler: the operator, its arguments, module and line."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd

from dualmode.attribution.building import UNKNOWN, Origin
from dualmode.attribution.flops import has_formula
from dualmode.attribution.nesting import NONE, Nesting, Thread
from dualmode.attribution.tensors import OperatorUse
from dualmode.attribution.torch_arguments import operator_use
from dualmode.attribution.torch_frames import Frames, built_in_name, frames_of
from dualmode.exports.model import BACKWARD_NODE, PROFILER_STEP, Export
from dualmode.runs.steps import GRAPH, Part, Site

_GRAPH_LAUNCH = re.compile(r"(cu|cuda|hip)GraphLaunch")
_BACKWARD_CALL = re.compile(r"(.*/)?torch/autograd/__init__\.py\(\d+\): (backward|grad)")
_OPTIMIZER_LABELS = ("Optimizer.step#", "Optimizer.zero_grad#")


class TorchHistory:
    """The HostHistory of an export that has `host`. Operators and Python functions are nested apart from each other."""

    def __init__(self, export: Export) -> None:
        assert export.host is not None
        self._host = export.host
        self._operators, self._functions = Nesting(export.host.operators), Nesting(export.host.functions)
        self._frames = frames_of(self._functions)
        self._inputs: list[bytes | None] = export.host.operators["inputs"].tolist()
        self._kernels = set(export.launches["kernel"].unique())
        calls = export.api_calls
        graphs = calls[calls["name"].isin(list(filter(_GRAPH_LAUNCH.match, calls["name"].unique())))]
        self._graph_launches = set(zip(_threads(graphs), graphs["start_ns"].tolist(), strict=True))
        self._use, self._has_formula = cache(_described), cache(has_formula)
        self._labels = cache(_without_steps)
        self._sites: dict[Site, Site] = {}

    def origins(self, events: pd.DataFrame) -> Sequence[Origin]:
        names, times, ranges = (events[column].tolist() for column in ("name", "launched_ns", "ranges"))
        threads, origins = _threads(events), [UNKNOWN] * len(events)
        visits: dict[Hashable, int] = {}
        earlier: Counter[Hashable] = Counter()
        for at in np.argsort(times, kind="stable").tolist():
            if math.isnan(times[at]):
                continue
            call, site, use = self._origin(names[at], threads[at], times[at], ranges[at] or ())
            if call not in visits:
                visits[call] = earlier[alike := (site.op, site.shapes, site.location)]
                earlier[alike] += 1
            origins[at] = Origin(call, site, use, visits[call])
        return origins

    def busiest(self, spans: pd.DataFrame) -> Sequence[Site | None]:
        return list(map(self._busiest, _threads(spans), spans["start_ns"].tolist(), spans["end_ns"].tolist()))

    def _origin(
        self, name: str, thread: Thread, time_ns: float, ranges: tuple[str, ...]
    ) -> tuple[Hashable, Site, OperatorUse | None]:
        nest = list(self._operators.outwards(self._operators.innermost(thread, time_ns)))
        op, row = self._launcher(name, thread, time_ns, nest)
        use, shapes = (None, None) if row == NONE else self._use(op, self._inputs[row])
        site = self._site(op, shapes, thread, time_ns, nest, ranges)
        return (thread, time_ns, site) if row == NONE else row, site, use

    def _launcher(self, name: str, thread: Thread, time_ns: float, nest: list[int]) -> tuple[str | None, int]:
        """The operator of a launch, and the row that has its arguments."""
        names = self._operators.names
        if (thread, time_ns) in self._graph_launches:
            return GRAPH, NONE
        if name in self._kernels:
            if nest and (names[nest[0]] == name or names[nest[0]].startswith("triton_")):
                return f"triton::{names[nest[0]]}", nest[0]
            if name.startswith("triton_") or self._frames_at(thread, time_ns).in_triton:
                return f"triton::{name}", NONE
        if not nest:
            return None, NONE
        # The FLOPs belong to all the kernels of a product, a convolution or an attention, but not to a copy in it.
        counted = [row for row in nest if self._has_formula(names[row])]
        row = counted[-1] if counted and names[nest[0]] != "aten::copy_" else nest[0]
        return names[row], row

    def _site(
        self,
        op: str | None,
        shapes: str | None,
        thread: Thread,
        time_ns: float,
        nest: list[int],
        ranges: tuple[str, ...] = (),
    ) -> Site:
        names, frames, forward = self._operators.names, self._frames_at(thread, time_ns), None
        part: Part | None = "forward" if op else None
        if (node := self._node(nest)) != NONE:
            part, forward = "backward", self._forward_frames.get(node)
            outer = forward or self._caller_frames(thread[0], time_ns)
            frames = _continued(outer, self._frames_at(thread, self._operators.starts[node]), frames)
        elif frames.in_optimizer or (not frames.module and any(r.startswith(_OPTIMIZER_LABELS) for r in ranges)):
            part = "optimizer"
        outermost = next((names[row] for row in reversed(nest) if names[row].startswith("aten::")), None)
        site = Site(
            op=op,
            shapes=shapes,
            module=frames.module,
            location=frames.location,
            user_location=frames.user_location,
            forward_location=forward.location if forward else None,
            code=None if outermost == op else outermost,
            part=part,
            ranges=self._labels(ranges),
        )
        return self._sites.setdefault(site, site)

    def _busiest(self, thread: Thread, start_ns: float, end_ns: float) -> Site | None:
        operators, functions = self._operators, self._functions
        operator, function = (calls.covering_half(thread, start_ns, end_ns) for calls in (operators, functions))
        if operator != NONE and (function == NONE or operators.starts[operator] >= functions.starts[function]):
            name, nest = operators.names[operator], list(operators.outwards(operator))
            return self._site(
                name, self._use(name, self._inputs[operator])[1], thread, operators.starts[operator], nest
            )
        if function == NONE:
            return None
        begun_ns = functions.starts[function]
        nest = list(operators.outwards(operator))
        site = self._site(built_in_name(functions.names[function]), None, thread, begun_ns, nest)
        return site if site.op or site.location else None

    def _frames_at(self, thread: Thread, time_ns: float) -> Frames:
        return self._frames[self._functions.innermost(thread, time_ns)]

    def _node(self, nest: Sequence[int]) -> int:
        """The innermost node of the backward pass."""
        return next((row for row in nest if self._operators.names[row].startswith(BACKWARD_NODE)), NONE)

    @cached_property
    def _forward_frames(self) -> dict[int, Frames]:
        """For each node of the backward pass, the stack of the operator that made it.

        An operator carries the sequence number that the next node will get, so the last one with a number made that
        node. Each thread counts for itself, which only the trace's own arrows take into account: they come first.
        """
        operators, found = self._operators, {}
        if not self._functions.names:
            return {}
        numbered = self._host.operators.dropna(subset="sequence")
        made: dict[tuple[float, float], tuple[Thread, float]] = {}
        for row, thread, number in zip(numbered.index, _threads(numbered), numbered["sequence"].tolist(), strict=True):
            node = self._node(list(operators.outwards(row)))
            if node == NONE:
                made[thread[0], number] = thread, operators.starts[row]
            elif node == row and (thread[0], number) in made:
                found[node] = self._frames_at(*made[thread[0], number])
        for process, thread_id, start_ns, backward_id, backward_ns in self._host.links.to_numpy().tolist():
            node = self._node(list(operators.outwards(operators.innermost((process, backward_id), backward_ns))))
            found[node] = self._frames_at((process, thread_id), start_ns)
        return found

    @cached_property
    def _backward_calls(self) -> tuple[list[int], list[float]]:
        """The rows of the calls that wait for a backward pass, and their processes."""
        functions = self._host.functions
        calls = functions[functions["name"].isin(list(filter(_BACKWARD_CALL.fullmatch, functions["name"].unique())))]
        return calls.index.tolist(), calls["process"].tolist()

    def _caller_frames(self, process: float, time_ns: float) -> Frames:
        """The stack of the thread that waits in `backward`."""
        (rows, processes), functions = self._backward_calls, self._functions
        for at in reversed(range(bisect_right(rows, time_ns, key=functions.starts.__getitem__))):
            if processes[at] == process and functions.ends[rows[at]] > time_ns:
                return self._frames[rows[at]]
        return Frames()


def _continued(outer: Frames, before: Frames, now: Frames) -> Frames:
    """`outer`, with what a node has entered since it began: a `backward` in Python, or a checkpointed module."""
    entered = now.module[len(before.module) :]
    kept = outer.module.index(entered[0]) if entered and entered[0] in outer.module else len(outer.module)
    return Frames(
        (*outer.module[:kept], *entered),
        (now.location if now.location != before.location else outer.location) or now.location,
        (now.user_location if now.user_location != before.user_location else outer.user_location) or now.user_location,
    )


def _described(name: str, inputs: bytes | None) -> tuple[OperatorUse | None, str | None]:
    use = operator_use(name, inputs) if inputs else None
    return use, use.shapes if use else None


def _without_steps(ranges: tuple[str, ...]) -> tuple[str, ...]:
    """The profiler's own label numbers each step, which would make every step's sites differ."""
    return tuple(label for label in ranges if not label.startswith(PROFILER_STEP))


def _threads(events: pd.DataFrame) -> list[Thread]:
    return list(zip(events["process"].tolist(), events["thread"].tolist(), strict=True))
