"""Following one call of a step through its lines, modules and operators."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, Literal

from dualmode.attribution.operators import triton_use, watching_operators
from dualmode.attribution.places import is_framework, owner_of
from dualmode.attribution.spots import Invocation, Operator, Spot, Visit
from dualmode.attribution.tensors import OperatorUse
from dualmode.attribution.torch_state import TorchState

Listener = Callable[[Visit | None], None]
"""Hears of each change of place. None is the observer's own work."""

_Role = Literal["user", "library", "module", "optimizer", "triton", None]
_Tracer = Callable[[FrameType, str, Any], Any]
# The functions of the frameworks that say something, by their qualified names.
_ROLES: dict[str, _Role] = {
    "Module._call_impl": "module",
    "Optimizer.profile_hook_step.<locals>.wrapper": "optimizer",
    "Optimizer.zero_grad": "optimizer",
    "GradScaler.step": "optimizer",
    "GradScaler.unscale_": "optimizer",
    "GradScaler.update": "optimizer",
    "clip_grad_norm_": "optimizer",
    "clip_grad_value_": "optimizer",
    "JITFunction.run": "triton",
    "CachingAutotuner.run": "triton",
}


class Observer:
    """It sees this thread alone, and has PyTorch run its backward pass there.

    Following `lines` costs about 2 µs for each. Without them it sees only operators and Triton's launches.
    """

    def __init__(self, listener: Listener, lines: bool = True) -> None:
        self._listener, self._lines = listener, lines
        self._telling = False
        self._closures: set[object] = set()
        self._torch = TorchState(sys.modules["torch"]) if sys.modules.get("torch") else None
        self._roles: dict[CodeType, _Role] = {}
        self._visits: Counter[object] = Counter()
        self._now = Visit(Spot())

    @contextmanager
    def watching(self, operators: bool = True) -> Iterator[None]:
        """Without `operators`, PyTorch runs exactly as it does unobserved."""
        with ExitStack() as stack:
            if self._torch:
                stack.enter_context(self._torch.undisturbed())
                if operators:
                    stack.enter_context(watching_operators(self._torch, self._operator, self._tell))
            stack.callback(self._listener, None)
            stack.callback(sys.settrace, sys.gettrace())
            self._move(self._now)
            sys.settrace(self._enter)
            yield

    @contextmanager
    def _operator(self, use: OperatorUse, invocation: Invocation) -> Iterator[Operator]:
        before = self._now
        operator = self._begin(use, invocation)
        try:
            yield operator
        finally:
            self._move(before)

    def _begin(self, use: OperatorUse, invocation: Invocation) -> Operator:
        operator = Operator(self._base(), use, invocation)
        self._move(self._visit(operator, (use.name, operator.spot.location)))
        operator.invocation = None
        return operator

    def _base(self) -> Spot:
        return self._torch.in_its_pass(self._now.spot) if self._torch else self._now.spot

    def _visit(self, to: Spot | Operator, key: object) -> Visit:
        number = self._visits[key]
        self._visits[key] = number + 1
        return Visit(to, number)

    def _move(self, visit: Visit) -> None:
        if self._torch:
            self._torch.note_new_nodes(self._now.spot)
        self._now = visit
        self._tell(visit)

    def _tell(self, visit: Visit | None) -> None:
        """The listener may run a library's Python, which is no part of the step."""
        self._telling = True
        try:
            self._listener(visit)
        finally:
            self._telling = False

    def _enter(self, frame: FrameType, event: str, argument: object) -> _Tracer | None:
        code = frame.f_code
        if code not in self._roles:
            found = _role(frame)
            self._roles[code] = found if self._lines or found == "triton" else None
        if (role := self._roles[code]) is None or self._telling:
            return None
        before, base = self._now, self._base()
        # A line inside an operator is that operator's work, unless it launches a Triton kernel.
        inside = isinstance(before.to, Operator)
        if role == "triton":
            local = frame.f_locals
            grid = {"grid": local["grid"]} if "grid" in local else {}
            invocation = Invocation(local.get("self"), local.get("args", ()), local.get("kwargs", {}) | grid)
            self._begin(triton_use(invocation), invocation)
        elif inside:
            return None
        else:
            base = self._entered(frame, role, base)
        if role in ("module", "optimizer"):
            self._move(self._visit(base, base.location))
        frame.f_trace_lines = role in ("user", "library")
        path, users = code.co_filename, role == "user"

        def follow(frame: FrameType, event: str, argument: object) -> _Tracer:
            if event == "line":
                spot = base.on_line(path, frame.f_lineno, users)
                self._move(self._visit(spot, spot.location))
            elif event == "return":
                self._move(before)
            return follow

        return follow

    def _entered(self, frame: FrameType, role: _Role, base: Spot) -> Spot:
        code, module, part = frame.f_code, base.module, base.part
        if role == "optimizer":
            given = (*frame.f_locals.get("args", ()), *frame.f_locals.get("kwargs", {}).values())
            self._closures.update(each.__code__ for each in given if isinstance(each, FunctionType | MethodType))
            return base.within(module, "optimizer")
        if self._torch and "." in code.co_qualname and code.co_argcount:
            module = self._torch.module_path(frame.f_locals.get(code.co_varnames[0]), module)
        # An optimizer may be given a closure that runs the model.
        runs_model = part == "optimizer" and (role == "module" or code in self._closures)
        return base.within(module, "forward" if runs_model else part)


def _role(frame: FrameType) -> _Role:
    code, module = frame.f_code, str(frame.f_globals.get("__name__"))
    if is_framework(module):
        return _ROLES.get(code.co_qualname)
    if module == "__main__" and code.co_filename == "<string>":
        return "user"
    owner = owner_of(code.co_filename)
    return None if owner == "framework" else owner
