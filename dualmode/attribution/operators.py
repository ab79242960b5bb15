"""Seeing each operator that PyTorch runs, with its arguments and results, through a dispatch mode."""

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from typing import Any, NamedTuple

from dualmode.attribution.spots import Invocation, Operator
from dualmode.attribution.tensors import OperatorUse, TensorSpec, instances_in, tensors_in
from dualmode.attribution.torch_state import TorchState
from dualmode.dtypes import DType, find_dtype

Running = Callable[[OperatorUse, Invocation], AbstractContextManager[Operator]]

_FLOP_COUNTER = "torch.utils.flop_counter"
_COUNTED = re.compile(r"mm$|convolution|attention")  # the formulas import Triton, which no other step should wait for


class _Schema(NamedTuple):
    name: str
    arguments: tuple[tuple[str, object], ...]  # with their defaults
    changed: tuple[int, ...]
    filled: tuple[int, ...]
    composite: bool


def watching_operators(state: TorchState, running: Running, pause: Callable[[None], None]) -> Any:
    """A context, in which each operator runs inside `running`. `pause` is called before the work of describing it."""
    return _mode(state.torch)(_Watcher(state, running, pause))


@cache
def _mode(torch: Any) -> Any:
    class OperatorMode(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        def __init__(self, watcher: _Watcher) -> None:
            super().__init__()
            self.watcher = watcher

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            """Or else compiled code would run eagerly."""
            return True

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            """That would import the compiler, which takes seconds."""
            return False

        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
                return NotImplemented  # the subclass comes back with operators on plain tensors
            if not hasattr(function, "_op_dk"):
                return function(*args, **(kwargs or {}))
            if _schema(torch, function).composite:
                with self:
                    return function._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **(kwargs or {}))
            return self.watcher.run(Invocation(function, args, kwargs or {}))

    return OperatorMode


@cache
def _schema(torch: Any, function: Any) -> _Schema:
    """In inference mode an operator such as linear arrives whole, and not as the operators that it calls."""
    arguments, has_kernel = function._schema.arguments, torch._C._dispatch_has_kernel_for_dispatch_key
    written = [at for at, argument in enumerate(arguments) if argument.alias_info and argument.alias_info.is_write]
    name = function.name()
    return _Schema(
        function._schema.name,
        tuple((argument.name, argument.default_value) for argument in arguments),
        tuple(at for at in written if not arguments[at].is_out),
        tuple(at for at in written if arguments[at].is_out),
        torch._C._dispatch_has_kernel(name)
        and has_kernel(name, "CompositeImplicitAutograd")
        and not has_kernel(name, "CUDA"),
    )


class _Watcher:
    def __init__(self, state: TorchState, running: Running, pause: Callable[[None], None]) -> None:
        self._state, self._torch, self._running, self._pause = state, state.torch, running, pause
        self._writers: dict[int, Operator] = {}
        self._tensors: Callable[[object], Iterator[Any]] = partial(instances_in, state.torch.Tensor)

    def run(self, invocation: Invocation) -> Any:
        self._pause(None)
        function, args, kwargs = invocation
        schema = _schema(self._torch, function)
        values = [*args, *(kwargs.get(name, default) for name, default in schema.arguments[len(args) :])]
        use = OperatorUse(schema.name, described(values), None, schema.changed, schema.filled)
        given = list(self._tensors(values))
        with self._running(use, invocation) as operator:
            result = function(*args, **kwargs)
            self._pause(None)
            read = {_memory(tensor) for tensor in given}
            made = [tensor for tensor in self._tensors(result) if _memory(tensor) not in read]
            results = list(tensors_in(described(made)))
            operator.use = use._replace(results=results, flops=_flops(invocation, result))
            operator.sources = tuple(self._writers[memory] for memory in read if memory in self._writers)
            for tensor in (*made, *self._tensors([values[at] for at in (*schema.changed, *schema.filled)])):
                self._writers[_memory(tensor)] = operator
            self._writers.pop(0, None)
            for tensor in given:
                self._state.note_reader(tensor, operator.spot)
        return result


def triton_use(invocation: Invocation) -> OperatorUse:
    """Inductor's names for its arguments say which are written. One that is read too is listed a second time."""
    launcher, args, kwargs = invocation
    name = getattr(getattr(launcher, "fn", None), "__name__", "kernel")
    names = list(getattr(launcher, "triton_meta", {}).get("signature", ()))
    both = [value for name, value in zip(names, args, strict=False) if str(name).startswith("in_out_ptr")]
    arguments = described([*args, *kwargs.values(), *both])
    filled = [at for at, name in enumerate(names[: len(args)]) if str(name).startswith("out_ptr")]
    return OperatorUse(
        f"triton::{name}", arguments, filled=(*filled, *range(len(arguments))[len(arguments) - len(both) :])
    )


def described(values: Any) -> list[object]:
    torch = sys.modules.get("torch")

    def one(value: Any) -> object:
        if torch and isinstance(value, torch.Tensor):
            return _spec(value)
        if isinstance(value, list | tuple):
            return list(map(one, value))
        return value if isinstance(value, bool | int | float) else None

    return list(map(one, values))


def _spec(tensor: Any) -> TensorSpec:
    try:
        dtype = _dtype(tensor.dtype)
        return TensorSpec(tuple(tensor.shape), tensor.stride(), dtype, not tensor.is_cuda, tensor.data_ptr())
    except RuntimeError:  # a sparse or nested tensor
        return TensorSpec(())


@cache
def _dtype(dtype: Any) -> DType:
    name = str(dtype).removeprefix("torch.")
    return find_dtype(dtype) or DType(name, name, dtype.itemsize)


def _memory(tensor: Any) -> int:
    """The same for all views of a tensor; 0 where there is none."""
    try:
        return int(tensor.untyped_storage().data_ptr())
    except RuntimeError:
        return 0


def _flops(invocation: Invocation, result: object) -> float | None:
    """Once they are imported, the formulas may also be for a user's own operators."""
    function, args, kwargs = invocation
    if _FLOP_COUNTER in sys.modules or _COUNTED.search(function._schema.name):
        formula = importlib.import_module(_FLOP_COUNTER).flop_registry.get(function.overloadpacket)
        with suppress(Exception):  # a formula asserts what it expects, such as as many heads of keys as of queries
            return float(formula(*args, **kwargs, out_val=result)) if formula else None
    return None
