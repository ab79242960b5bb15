"""What PyTorch knows of a running step: its modules' names, and the forward line behind each autograd node."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from string import ascii_lowercase
from typing import Any

from dualmode.attribution.spots import Spot
from dualmode.gpu.arrays.compiling import without_compiling


class TorchState:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self._next_node, self._current_node = torch._C._autograd._get_sequence_nr, torch._C._current_autograd_node
        # Autograd numbers its nodes as it makes them. Maker i made those from start i up to the next start.
        self._starts: list[int] = [self._next_node()]
        self._makers: list[Spot] = []
        self._backward: dict[object, Spot] = {}
        self._readers: dict[int, Spot] = {}
        self._paths: dict[int, tuple[object, list[tuple[str, ...]]]] = {}
        self._roots: dict[str, dict[int, int]] = {}

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Compiled code stays in use, and the compiler leaves the observer's own functions alone."""
        with without_compiling("eager_on_recompile"), self.torch.autograd.set_multithreading_enabled(False):
            yield

    def note_new_nodes(self, spot: Spot) -> None:
        if (number := self._next_node()) != self._starts[-1]:
            self._starts.append(number)
            self._makers.append(spot)

    def note_reader(self, tensor: Any, spot: Spot) -> None:
        """The node that accumulates a parameter's gradient has no number, so it goes by the parameter."""
        if tensor.requires_grad and tensor.is_leaf:
            self._readers.setdefault(id(tensor), spot)

    def in_its_pass(self, spot: Spot) -> Spot:
        """`spot`, or in a backward pass the forward one. That stays `spot` if the forward pass was not seen."""
        if (node := self._current_node()) is None:
            return spot
        parameter = getattr(node, "variable", None) if node.name().endswith("AccumulateGrad") else None
        key = node._sequence_nr() if parameter is None else -id(parameter)
        if spot.node == key:
            return spot
        if key not in self._backward:
            at = bisect_right(self._starts, key) - 1
            maker = self._makers[at] if 0 <= at < len(self._makers) else self._readers.get(-key)
            self._backward[key] = maker.backward(key) if maker else spot.within(spot.module, "backward")
        return self._backward[key]

    def module_path(self, value: object, outer: tuple[str, ...]) -> tuple[str, ...]:
        """`outer` for anything but a module. One that no module seen so far holds goes by its class.

        A module that several others share goes by the one that calls it.
        """
        if not issubclass(type(value), self.torch.nn.Module):
            return outer
        if id(value) not in self._paths:
            if (children := vars(value).get("_modules")) is None:  # it is still being made
                return outer
            root = children["_orig_mod"] if "_orig_mod" in children else value  # noqa: SIM401 (TorchScript's has no get)
            start = (*outer, type(root).__name__) if outer or not children else (self._root_name(root),)
            self._paths[id(value)] = value, [start]
            for name, module in self.torch.nn.Module.named_modules(root, remove_duplicate=False):
                names = (part for part in name.split(".") if part not in ("", "_orig_mod"))
                self._paths.setdefault(id(module), (module, []))[1].append((*start, *names))
        paths = self._paths[id(value)][1]
        return next((path for path in paths if path[: len(outer)] == outer), paths[0])

    def _root_name(self, root: object) -> str:
        """A teacher and its student may be of one class, so the second is `Net#b`."""
        name = type(root).__name__
        earlier = self._roots.setdefault(name, {})
        number = earlier.setdefault(id(root), len(earlier))
        return f"{name}#{ascii_lowercase[number % 26]}" if number else name
