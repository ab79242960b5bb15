"""Watching what a reference asks of PyTorch, and giving two calls the same random numbers."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from dualmode.gpu.arrays.compiling import without_compiling
from dualmode.gpu.arrays.libraries import known_dtype
from dualmode.gpu.protocol import Observed

_SELECTING = {"topk", "sort", "argsort", "argmax", "argmin", "max", "min", "kthvalue", "median", "nanmedian", "mode"}
_SELECTING |= {
    f"{kind}max_pool{axes}d{form}" for kind in ("", "adaptive_") for axes in "123" for form in ("", "_with_indices")
}
_MOST_KEYS = 4
# Outside their range these fail a device-side assertion, which ends the CUDA context, or stand for a kernel that
# takes its input for an address.
_NEEDING_RANGE = {"binary_cross_entropy", "multinomial", "bernoulli", "poisson", "normal", "histc", "_assert_async"}
_CASTS = {"to", "type", "type_as", "long", "int", "short"}
_CUDNN = ("conv", "lstm", "gru", "rnn_")
_CUBLAS = ("matmul", "linear", "einsum", "tensordot", "attention", "cdist")
_ALLOCATING = ("empty", "zeros", "__get__")


@contextmanager
def observing(torch: Any, unset_marked: bool) -> Iterator[Observed]:
    observed = Observed()
    with ExitStack() as stack:
        if torch:
            stack.enter_context(without_compiling("force_eager"))
            stack.enter_context(_observer(torch)(observed))
        if torch and unset_marked:
            # Not torch.use_deterministic_algorithms, which imports the compiler.
            mode, warn_only = (
                torch._C._get_deterministic_algorithms(),
                torch._C._get_deterministic_algorithms_warn_only(),
            )
            stack.callback(torch._C._set_deterministic_algorithms, mode, warn_only=warn_only)
            torch._C._set_deterministic_algorithms(True, warn_only=True)
        yield observed


@cache
def _observer(torch: Any) -> Any:
    class FunctionMode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __init__(self, observed: Observed) -> None:
            super().__init__()
            self.observed = observed

        def __torch_function__(
            self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = function(*args, **(kwargs or {}))
            name = getattr(function, "__name__", "").partition(".")[0]
            if not any(word in name for word in _ALLOCATING):
                _take_note(torch, self.observed, name, args, kwargs or {}, result)
            return result

    return FunctionMode


def _take_note(torch: Any, observed: Observed, name: str, args: Any, kwargs: Any, result: Any) -> None:
    made = [part for part in (result if isinstance(result, tuple) else (result,)) if isinstance(part, torch.Tensor)]
    types = [dtype for tensor in made if (dtype := known_dtype(tensor.dtype))]
    observed.seen |= bool(made)
    observed.types.update(dtype for dtype in types if dtype.floating)
    first = args[0] if args else kwargs.get("input")
    indices = any(not dtype.floating and dtype.itemsize > 1 for dtype in types)
    if name in _NEEDING_RANGE:
        observed.needs_range = f"calls {name}"
    elif not isinstance(first, torch.Tensor):
        pass
    elif name in _CASTS and indices and first.is_floating_point():
        observed.needs_range = "turns floating-point numbers into integers, which may be indices"
    elif name in _SELECTING and indices and not kwargs.get("stable"):
        observed.keys = [*observed.keys, first.detach()][-_MOST_KEYS:]
    if not observed.tf32 and any(dtype.short == "fp32" for dtype in types):
        cudnn, cublas = name.startswith(_CUDNN), name.rstrip("_").endswith("mm") or any(w in name for w in _CUBLAS)
        observed.tf32 = (cudnn and _allows_tf32(torch, "cudnn")) or (cublas and _allows_tf32(torch, "cublas"))


def _allows_tf32(torch: Any, library: str) -> bool:
    """From 2.9 on there is `fp32_precision`, and reading the older flag fails once that has been set."""
    older = torch.backends.cudnn if library == "cudnn" else torch.backends.cuda.matmul
    newer = getattr(older, "conv", None) if library == "cudnn" else older
    precision = getattr(newer, "fp32_precision", None)
    return bool(older.allow_tf32 if precision is None else precision == "tf32")


class TorchDraws:
    def __init__(self, torch: Any, device: int) -> None:
        self._generator = torch.cuda.default_generators[device] if torch and torch.cuda.is_initialized() else None
        self._state = self._generator.get_state() if self._generator else None

    @property
    def moved(self) -> bool:
        return self._generator is not None and not self._generator.get_state().equal(self._state)

    def rewind(self) -> None:
        if self._generator:
            self._generator.set_state(self._state)
