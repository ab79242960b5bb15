"""An operator's arguments, described without their data."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from dualmode.dtypes import DType
from dualmode.text.phrases import format_first

T = TypeVar("T")
_MOST_SHOWN = 6


class TensorSpec(NamedTuple):
    """`strides` are in elements. `address` is that of its first element. Each may be unknown."""

    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    dtype: DType | None = None
    on_host: bool = False
    address: int | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int | None:
        """Of its distinct elements: a broadcast axis repeats the same ones, and so do sliding windows."""
        if self.dtype is None:
            return None
        if self.strides is None or not self.size:
            return self.size * self.dtype.itemsize
        axes = [(length, abs(stride)) for length, stride in zip(self.shape, self.strides, strict=True) if stride]
        reach = 1 + sum((length - 1) * stride for length, stride in axes)
        return min(math.prod(length for length, _ in axes), reach) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype.short if self.dtype else ''}[{','.join(map(str, self.shape))}]"


class OperatorUse(NamedTuple):
    """One call. `name` is as torch.profiler gives it, such as `aten::mm`.

    `arguments` are in the order of its schema: each a TensorSpec, a list, a number, a flag or None. `results` are None
    where they were not seen. `changed` are the positions of the arguments that it changes, and `filled` of those that
    it only writes. `flops` is PyTorch's own count.
    """

    name: str
    arguments: Sequence[object]
    results: Sequence[TensorSpec] | None = None
    changed: tuple[int, ...] = ()
    filled: tuple[int, ...] = ()
    flops: float | None = None

    @property
    def short(self) -> str:
        """Without the namespace, and the underscore of an in-place form."""
        return self.name.rpartition("::")[2].removesuffix("_")

    @property
    def inputs(self) -> list[TensorSpec]:
        return list(tensors_in([each for at, each in enumerate(self.arguments) if at not in self.filled]))

    @property
    def shapes(self) -> str | None:
        """Such as `bf16[8,4096], bf16[4096,14336]`. A list of many tensors is given by its total size."""
        parts = [text for at, each in enumerate(self.arguments) if at not in self.filled and (text := _text(each))]
        parts = parts or [str(result) for result in self.results or ()]
        return format_first(parts, _MOST_SHOWN) or None


def instances_in(kind: type[T], value: object) -> Iterator[T]:
    """An operator's argument may be a list of them."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from instances_in(kind, part)


def tensors_in(value: object) -> Iterator[TensorSpec]:
    return instances_in(TensorSpec, value)


def _text(argument: object) -> str:
    tensors = [tensor for tensor in tensors_in(argument) if tensor.shape or not tensor.on_host]
    if len(tensors) > _MOST_SHOWN // 2:
        return (
            f"{TensorSpec((sum(tensor.size for tensor in tensors),), None, tensors[0].dtype)} in {len(tensors)} tensors"
        )
    return ", ".join(map(str, tensors))
