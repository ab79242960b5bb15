"""Which tensor of a solution stands for which of Model's."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from dualmode.text.phrases import format_first

_NAMES_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Weight:
    """A parameter, a buffer or a plain tensor attribute: `key` of the module `owner`."""

    name: str
    owner: Any
    key: str

    @property
    def tensor(self) -> Any:
        return getattr(self.owner, self.key)

    @property
    def flat_name(self) -> str:
        """A solution that unpacks the layer `conv` tends to call its bias `conv_bias`."""
        return self.name.replace(".", "_")

    @property
    def shape(self) -> tuple[int, ...]:
        """Without axes of length 1, which only serve to broadcast."""
        return tuple(length for length in self.tensor.shape if length != 1)

    @property
    def floating(self) -> bool:
        return bool(self.tensor.is_floating_point())

    @property
    def constant(self) -> bool:
        values = self.tensor.reshape(-1)
        return bool((values == values[0]).all())

    def values_for(self, other: "Weight") -> Any:
        values = self.tensor if self.shape == other.shape else self.tensor.squeeze().T
        return values.reshape(other.tensor.shape)

    def equals(self, other: "Weight") -> bool:
        """In the coarser type, since Model's weights have been cast already and a solution may keep them narrow."""
        mine, theirs = self.values_for(other), other.tensor
        dtype = min(mine.dtype, theirs.dtype, key=lambda dtype: dtype.itemsize)
        return bool(torch.equal(mine.to(dtype), theirs.to(mine.device, dtype)))


Likeness = Callable[[Weight], Hashable]

# From the surest to the least sure. Weights that are alike are paired in order, if both models have as many of them.
_LIKENESSES: tuple[Likeness, ...] = (
    # Model's `bias` of shape (n, 1, 1) is not the solution's `bias` of shape (n,) if another has exactly its shape.
    lambda weight: tuple(weight.tensor.shape) if 1 in weight.tensor.shape else weight,
    lambda weight: (weight.flat_name, weight.shape),
    lambda weight: (weight.key, weight.shape),
    lambda weight: (isinstance(weight.tensor, torch.nn.Parameter), weight.shape),
    lambda weight: weight.shape,
    lambda weight: tuple(sorted(weight.shape)) if len(weight.shape) == 2 else weight.shape,
)


class WeightMatch:
    """Pairs by name, then by equal values, then by order and shape. `differing` are the pairs with other values."""

    def __init__(self, model: Any, solution: Any) -> None:
        self._sources, self._targets = list(weights_of(model)), list(weights_of(solution))
        self._pairs: list[tuple[Weight, Weight]] = []
        self._pair_alike(lambda weight: (weight.flat_name, tuple(weight.tensor.shape)))
        self._pair_equal()
        for likeness in _LIKENESSES:
            self._pair_alike(likeness, guess=True)
        self._by_name = all(source.flat_name == target.flat_name for source, target in self._pairs)
        self.differing = [(source, target) for source, target in self._pairs if not source.equals(target)]
        self._unmatched = [weight.name for weight in self._sources if not weight.constant]

    def copy(self) -> None:
        for source, target in self.differing:
            target.tensor.detach().copy_(source.values_for(target))

    def describe(self, copied: bool) -> str | None:
        """None where the two are surely the same."""
        doubts = [*self._unmatched]
        if copied:  # what the constructor derived from the old values is out of date now
            doubts += [weight.name for weight in self._targets if not weight.constant]
        else:
            doubts += [source.name for source, _ in self.differing]
        if doubts:
            return f"may differ: {format_first(doubts, _NAMES_SHOWN)}"
        if self._by_name:
            return "copied by name" if copied else None
        return f"{'copied' if copied else 'matched'} by order and shape"

    def _pair_alike(self, likeness: Likeness, guess: bool = False) -> None:
        """Integers are never guessed at: the wrong indices would make a kernel fault."""
        groups: dict[Hashable, tuple[list[Weight], list[Weight]]] = defaultdict(lambda: ([], []))
        for side, weights in enumerate((self._sources, self._targets)):
            for weight in weights:
                if weight.floating or not guess:
                    groups[likeness(weight), weight.floating][side].append(weight)
        for sources, targets in groups.values():
            if len(sources) == len(targets):
                for source, target in zip(sources, targets, strict=True):
                    self._take(source, target)

    def _pair_equal(self) -> None:
        """Equal random values came from the same draw. Equal constants prove nothing."""
        for source in [weight for weight in self._sources if not weight.constant]:
            alike = (
                target for target in self._targets if (target.shape, target.floating) == (source.shape, source.floating)
            )
            if target := next(filter(source.equals, alike), None):
                self._take(source, target)

    def _take(self, source: Weight, target: Weight) -> None:
        self._pairs.append((source, target))
        self._sources.remove(source)
        self._targets.remove(target)


def weights_of(model: Any) -> Iterator[Weight]:
    """A tensor with several names, as in tied embeddings, comes once."""
    seen: set[int] = set()
    for prefix, owner in model.named_modules():
        # torch.compile wraps a module, and puts its weights under another name.
        path = [part for part in prefix.split(".") if part not in ("", "_orig_mod")]
        held = (*owner.named_parameters(recurse=False), *owner.named_buffers(recurse=False), *vars(owner).items())
        for key, value in held:
            if _has_values(value) and id(value) not in seen:
                seen.add(id(value))
                yield Weight(".".join([*path, key]), owner, key)


def unshare(model: Any, solution: Any) -> None:
    """Gives the solution its own copy of each tensor that both took from a global, so that it cannot change Model."""
    storages = {weight.tensor.untyped_storage().data_ptr() for weight in weights_of(model)}
    for weight in list(weights_of(solution)):
        if weight.tensor.untyped_storage().data_ptr() in storages:
            own, is_parameter = weight.tensor.detach().clone(), isinstance(weight.tensor, torch.nn.Parameter)
            setattr(weight.owner, weight.key, torch.nn.Parameter(own, requires_grad=False) if is_parameter else own)


def _has_values(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or torch.nn.parameter.is_lazy(value):
        return False
    return bool(value.layout == torch.strided and not value.is_meta and value.numel())
