"""The source that calls a lifted operator or Triton kernel."""

import keyword
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from dualmode.attribution.lifting.snapshot import Snapshot, UnliftableError
from dualmode.attribution.spots import Invocation
from dualmode.attribution.tensors import instances_in

# Attention also returns what its backward pass needs, some of which it leaves unset.
_BY_PRODUCTS = re.compile(r"philox|rng_|unused|debug_|cum_seq|max_[qk]|max_seqlen|log_?sum_?exp")
_TAKEN = ("torch", "np", "dm", "memory", "tensor", "operator", "reference", "results", "triton", "saved", "inputs")


@dataclass(frozen=True)
class LiftedCall:
    """`inputs` and `outputs` have the source of each tensor, or list of them, by its name in `expression`.

    `kept` are the positions of the results that count, for an operator that has several. `blanks` makes each output
    for the reference. `fixed_types` are those of a Triton kernel's arguments, since it may not work on wider ones.
    """

    snapshot: Snapshot
    expression: str
    inputs: Mapping[str, str]
    updates: Sequence[str] = ()
    outputs: Mapping[str, str] = field(default_factory=dict)
    blanks: Mapping[str, str] = field(default_factory=dict)
    kept: Sequence[int] | None = None
    preamble: Sequence[str] = ()
    fixed_types: Sequence[str] = ()


def lifted_operator(torch: Any, invocation: Invocation) -> LiftedCall:
    function, args, kwargs = invocation
    schema = function._schema
    parameters = {parameter.name: parameter for parameter in schema.arguments}
    given = dict(zip(parameters, args, strict=False)) | dict(kwargs)
    snapshot = Snapshot(torch, given.values())
    arrays = {name: _variable(name) for name, value in given.items() if _on_gpu(torch, value)}
    written = [name for name in arrays if parameters[name].alias_info and parameters[name].alias_info.is_write]
    outputs = [name for name in written if parameters[name].is_out]
    inputs = [name for name in arrays if name not in outputs]
    words = [f"{name}=" * (name in kwargs) + (arrays.get(name) or snapshot.source(v)) for name, v in given.items()]

    def blank(output: Any) -> str:
        """In the type of an input, which the check may have widened."""
        alike = (name for name in inputs if getattr(given[name], "dtype", None) == output.dtype)
        dtype = next((f"{arrays[name]}.dtype" for name in alike), output.dtype)
        return f'torch.empty({tuple(output.shape)}, dtype={dtype}, device="cuda")'

    if any(not isinstance(given[name], torch.Tensor) for name in outputs):
        raise UnliftableError("it writes to a list of tensors")
    kept = [at for at, result in enumerate(schema.returns) if not _BY_PRODUCTS.match(result.name)]
    return LiftedCall(
        snapshot=snapshot,
        expression=f"{_callee(function)}({', '.join(words)})",
        inputs={arrays[name]: snapshot.source(given[name]) for name in inputs},
        updates=[arrays[name] for name in written if name not in outputs],
        outputs={arrays[name]: snapshot.source(given[name]) for name in outputs},
        blanks={arrays[name]: blank(given[name]) for name in outputs},
        kept=kept if len(schema.returns) > 1 else None,
        preamble=_registration(function.namespace),
    )


def _callee(function: Any) -> str:
    """One overload of random_ is called `from`."""
    packet, _, overload = f"torch.ops.{function}".rpartition(".")
    return f'getattr({packet}, "{overload}")' if keyword.iskeyword(overload) else f"{packet}.{overload}"


def _registration(namespace: str) -> list[str]:
    if namespace in ("aten", "prims"):
        return []
    if namespace in sys.modules and namespace.isidentifier():
        return [f"import {namespace}"]
    return [f"# Import here whatever defines torch.ops.{namespace}."]


def lifted_triton(torch: Any, invocation: Invocation, grid: tuple[int, int, int]) -> LiftedCall:
    """Inductor's launcher holds the kernel, and the configuration that it chose."""
    kernel, args, kwargs = invocation
    options = {name: value for name, value in kwargs.items() if name != "grid"}
    if launchers := getattr(kernel, "launchers", None):
        config = launchers[0].config
        # One that another process compiled has lost its Python function.
        kernel = kernel.fn if kernel.fn.fn else kernel._reload_kernel().fn
        options |= {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    given = dict(zip(kernel.arg_names, args, strict=False)) | options
    snapshot = Snapshot(torch, given.values())
    arrays = {name: _variable(name) for name, value in given.items() if _on_gpu(torch, value)}
    words = (f"{name}={arrays.get(name) or _triton_value(snapshot, value)}" for name, value in given.items())
    return LiftedCall(
        snapshot=snapshot,
        expression=f"{kernel.fn.__name__}[{grid}]({', '.join(words)})",
        inputs={variable: snapshot.source(given[name]) for name, variable in arrays.items()},
        updates=[arrays[name] for name in _written(torch, kernel, grid, given)],
        preamble=list(dict.fromkeys(("import triton", *_definitions(snapshot, kernel, set())))),
        fixed_types=[str(given[name].dtype) for name in arrays],
    )


def _written(torch: Any, kernel: Any, grid: tuple[int, int, int], given: Mapping[str, Any]) -> list[str]:
    """By a launch on copies. They get new values, since an output may still hold the right ones from the last step."""
    copies = {}
    for name, value in given.items():
        if isinstance(value, torch.Tensor) and value.is_cuda:
            memory = torch.empty(0, dtype=value.dtype, device=value.device).set_(value.untyped_storage().clone())
            if value.is_floating_point():
                memory.copy_(torch.rand(memory.shape, device=value.device, generator=torch.Generator(value.device)))
            copies[name] = (
                memory,
                memory.clone(),
                memory.as_strided(value.shape, value.stride(), value.storage_offset()),
            )
    kernel[grid](**{**given, **{name: view for name, (_, _, view) in copies.items()}})
    changed = (name for name, (now, old, _) in copies.items() if not now.view(torch.uint8).equal(old.view(torch.uint8)))
    return list(dict.fromkeys((*changed, *(name for name in copies if "out_ptr" in name))))


def _definitions(snapshot: Snapshot, kernel: Any, seen: set[str]) -> list[str]:
    """Of all that its source names, and then of itself."""
    lines, scope = [], kernel.fn.__globals__
    seen.add(kernel.fn.__name__)
    for name in dict.fromkeys(re.findall(r"(?<![.\w])[^\W\d]\w*", kernel.src)):
        used = name in kernel.fn.__code__.co_names or isinstance(scope.get(name), ModuleType)
        if name not in scope or name in seen or not used:
            continue
        seen.add(name)
        value, home = scope[name], str(getattr(scope[name], "__module__", ""))
        if isinstance(value, ModuleType):
            lines.append(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif callable(value) and home.startswith(("triton.", "torch.")) and hasattr(value, "__name__"):
            lines.append(f"from {home} import {value.__name__} as {name}")
        elif hasattr(value, "src"):
            lines += [
                *_definitions(snapshot, value, seen),
                *[f"{name} = {value.fn.__name__}"] * (name != value.fn.__name__),
            ]
        else:
            lines.append(f"{name} = triton.language.constexpr({_triton_value(snapshot, value)})")
    return [*lines, f"\n\n@triton.jit\n{kernel.src.rstrip()}\n"]


def _triton_value(snapshot: Snapshot, value: Any) -> str:
    language = sys.modules["triton.language"]
    value = value.value if isinstance(value, language.constexpr) else value
    return repr(value) if isinstance(value, language.dtype) else snapshot.source(value)


def _on_gpu(torch: Any, value: object) -> bool:
    return any(tensor.is_cuda for tensor in instances_in(torch.Tensor, value))


def _variable(name: str) -> str:
    return "x" if name == "self" else f"{name}_" if keyword.iskeyword(name) or name in _TAKEN else name
