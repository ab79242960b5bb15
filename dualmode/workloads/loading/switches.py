"""PyTorch's global switches. A KernelBench solution's must not apply to Model, and a script's must reach its worker."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch


class _Switch(NamedTuple):
    """PyTorch refuses to read a TF32 switch that was changed through `fp32_precision`. It then is `changed`."""

    read: Callable[[], object]
    write: Callable[[Any], object]
    changed: object = False


def _attribute(holder: object, name: str) -> _Switch:
    return _Switch(partial(getattr, holder, name), partial(setattr, holder, name))


def _attention(kind: str) -> _Switch:
    cuda = torch.backends.cuda
    return _Switch(getattr(cuda, f"{kind}_sdp_enabled"), getattr(cuda, f"enable_{kind}_sdp"))


_SWITCHES = {
    "matmul precision": _Switch(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "high"),
    "fp16 reduction": _attribute(torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),
    "bf16 reduction": _attribute(torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction"),
    "default dtype": _Switch(torch.get_default_dtype, torch.set_default_dtype),
    "flash attention": _attention("flash"),
    "memory-efficient attention": _attention("mem_efficient"),
    "cudnn attention": _attention("cudnn"),
    "plain attention": _attention("math"),
    "cudnn": _attribute(torch.backends.cudnn, "enabled"),
    "cudnn tf32": _attribute(torch.backends.cudnn, "allow_tf32"),
    "cudnn benchmark": _attribute(torch.backends.cudnn, "benchmark"),
    "cudnn deterministic": _attribute(torch.backends.cudnn, "deterministic"),
}
_LASTING = ExitStack()
TF32: dict[str, object] = {"matmul precision": "high", "cudnn tf32": True}


def read_switches() -> dict[str, object]:
    found = {}
    for name, switch in _SWITCHES.items():
        try:
            found[name] = switch.read()
        except RuntimeError:
            found[name] = switch.changed
    return found


class Switches:
    """One model's own settings. What it sets while they apply stays its own."""

    def __init__(self, own: dict[str, object]) -> None:
        self.own = dict(own)

    @contextmanager
    def applied(self) -> Iterator[None]:
        before = read_switches()
        inside = before | self.own
        _change(before, inside)
        try:
            yield
        finally:
            now = read_switches()
            self.own |= {name: value for name, value in now.items() if value != inside[name]}
            _change(now, before)

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def switched(*inputs: Any) -> Any:
            with self.applied():
                return function(*inputs)

        return switched


class TorchModes(NamedTuple):
    """All that a `with` block or a setting may have changed around a call. `autocast` is its type, if it is on."""

    switches: dict[str, object]
    gradients: bool
    inference: bool
    autocast: Any

    @classmethod
    def now(cls) -> "TorchModes":
        autocast = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else None
        return cls(read_switches(), torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast)

    def take_on(self) -> None:
        """For the rest of this thread's life."""
        _change(read_switches(), self.switches)
        if self.inference:
            _LASTING.enter_context(torch.inference_mode())
        if self.autocast is not None:
            _LASTING.enter_context(torch.autocast("cuda", self.autocast))
        torch.set_grad_enabled(self.gradients)


def _change(now: dict[str, object], wanted: dict[str, object]) -> None:
    for name, value in wanted.items():
        if now[name] != value:
            _SWITCHES[name].write(value)
