"""Making a problem's inputs and models, the same ones each time."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy
import torch

from dualmode.dtypes import find_dtype
from dualmode.errors import UsageError


@dataclass(frozen=True)
class Setup:
    """With a `dtype` or `mode` of "as-written", the types and the mode stay as the files make them."""

    device: str
    seed: int = 0
    dtype: str = "as-written"
    mode: str = "as-written"

    def reseed(self) -> None:
        random.seed(self.seed)
        numpy.random.seed(self.seed % 2**32)
        torch.manual_seed(self.seed % 2**64)

    def place(self, value: Any) -> Any:
        """A tensor or a module, on the device. Integers keep their type, since they are indices or labels."""
        value, dtype = value.to(self.device), find_dtype(self.dtype)
        if dtype and (isinstance(value, torch.nn.Module) or value.is_floating_point()):
            return value.to(getattr(torch, dtype.name))
        return value


class ProblemInstance:
    """A problem's file with one setup."""

    def __init__(self, module: ModuleType, setup: Setup) -> None:
        self._module, self.setup = module, setup
        self.inputs = self._make_inputs()

    def construct(self, kind: Callable[..., Any] | None = None) -> Any:
        """Model, or else `kind`, on the host as in KernelBench. It gets its own arguments, since it may keep them."""
        kind = kind or self._module.Model
        arguments = _map_tensors(self._call("get_init_inputs"), lambda tensor: self.setup.place(tensor).clone())
        self.setup.reseed()
        model = kind(*arguments)
        if not isinstance(model, torch.nn.Module):
            raise UsageError(f"{getattr(kind, '__name__', kind)} must be a torch.nn.Module.")
        return model

    def finish(self, model: Any) -> Any:
        """Puts it on the device. A lazy layer draws its weights in its first call, so that call is seeded too."""
        self.setup.place(model)
        if self.setup.mode != "as-written":
            model.train(self.setup.mode == "train")
        if any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):
            self.run(model)
        return model

    def run(self, model: Any) -> Any:
        """One seeded call on copies of the inputs."""
        self.setup.reseed()
        return model(*_map_tensors(self.inputs, torch.clone))

    def _make_inputs(self) -> Sequence[Any]:
        """The device is tried first: the host takes many seconds to draw the gigabytes that some problems ask for."""
        try:
            with torch.device(self.setup.device):
                inputs = self._call("get_inputs")
        except Exception:  # it needs host tensors, as for NumPy; any other error comes again
            inputs = None
        if inputs is None:
            inputs = self._call("get_inputs")
        return tuple(_map_tensors(inputs, lambda tensor: self.setup.place(tensor.detach())))

    def _call(self, name: str) -> Sequence[Any]:
        self.setup.reseed()
        values = getattr(self._module, name)()
        if values is None and name == "get_init_inputs":
            return []
        if not isinstance(values, list | tuple):
            raise UsageError(f"{name}() must return a list of arguments, not {type(values).__name__}.")
        return values


def _map_tensors(tree: Any, change: Callable[[Any], Any]) -> Any:
    """A tensor that is passed twice stays one tensor."""
    changed: dict[int, Any] = {}

    def visit(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if id(value) not in changed:
                changed[id(value)] = change(value)
            return changed[id(value)]
        if type(value) is dict:
            return {key: visit(part) for key, part in value.items()}
        if type(value) in (list, tuple) or hasattr(value, "_make"):
            return getattr(value, "_make", type(value))(map(visit, value))
        return value

    try:
        return visit(tree)
    finally:
        changed.clear()  # `visit` refers to itself, and that cycle would keep gigabytes alive
