"""The cases of accuracy.py: nine of dualmode's own kernels, and PyTorch, Triton and CuPy code as people write it.

Each function builds one instance with arrays of its own, so the reference rotates by building several.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import FunctionType, SimpleNamespace
from typing import Any

import cupy
import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.nn import functional

import dualmode as dm
from dualmode.suite.axpy import axpy
from dualmode.suite.gemm import gemm
from dualmode.suite.gemv import gemv

BF16: dict[str, Any] = {"device": "cuda", "dtype": torch.bfloat16}


@dataclass
class Instance:
    """`read_bytes` is what one launch reads of the instance's own arrays. Only the reference is told."""

    run: Callable[..., object]
    args: tuple[Any, ...]
    read_bytes: int
    case: dm.Case | None = None

    def __call__(self) -> object:
        return self.run(*self.args)


def rand(*shape: int) -> Tensor:
    return torch.randn(*shape, **BF16)


def size(*things: Any) -> int:
    return sum(size(*thing.parameters()) if isinstance(thing, nn.Module) else thing.nbytes for thing in things)


def frozen(module: nn.Module) -> nn.Module:
    return module.to(**BF16).requires_grad_(False).eval()


def built_in(build: Callable[[], dm.Case]) -> Instance:
    case = build()
    run = case.variants.get("float4") or next(iter(case.variants.values()))
    return Instance(run, (*case.inputs, *case.outputs), size(*case.inputs), dm.Case(**{**vars(case), "run": run}))


def operator(run: Callable[..., object], *shapes: tuple[int, ...]) -> Instance:
    args = tuple(rand(*shape) for shape in shapes)
    return Instance(run, args, size(*args))


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def embedding() -> Instance:
    rows = torch.randint(0, 128256, (512,), device="cuda")
    return Instance(functional.embedding, (rows, rand(128256, 4096)), 512 * 4096 * 2)


def paged_gather() -> Instance:
    pages, table = rand(16384, 16, 8, 128), torch.randperm(16384, device="cuda")[:256]
    return Instance(lambda: pages[table], (), 256 * pages[0].nbytes)


def linear_module() -> Instance:
    module, x = frozen(nn.Linear(4096, 3072, bias=False, device="cuda")), rand(8, 4096)
    return Instance(module, (x,), size(module, x))


def module_as_argument() -> Instance:
    module, x = frozen(nn.Linear(2048, 2048, device="cuda")), rand(64, 2048)
    return Instance(lambda module, x: module(x), (module, x), size(module, x))


def mlp(width: int = 1024) -> nn.Module:
    with torch.device("cuda"):
        return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


def mlp_module(wrap: Callable[[nn.Module], Any] = lambda module: module) -> Instance:
    module, x = frozen(mlp()), rand(128, 1024)
    return Instance(wrap(module), (x,), size(module, x))


def encoder_layer() -> Instance:
    layer, x = frozen(nn.TransformerEncoderLayer(512, 8, batch_first=True, device="cuda")), rand(4, 128, 512)
    return Instance(lambda: layer(x), (), size(layer, x))


def large_model() -> Instance:
    with torch.device("cuda"):
        model, x = frozen(nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(12)))), rand(16, 4096)
    return Instance(model, (x,), size(model, x))


def one_layer_of_many() -> Instance:
    layers, x = [frozen(nn.Linear(2048, 2048, device="cuda")) for _ in range(24)], rand(16, 2048)
    return Instance(lambda: layers[5](x), (), size(layers[5], x))


def closure() -> Instance:
    x, y = rand(1024, 2048), rand(1024, 2048)
    return Instance(lambda: x + y, (), size(x, y))


def global_variables() -> Instance:
    names = {"x": rand(2048, 2048), "torch": torch}
    return Instance(FunctionType(compile("torch.softmax(x, -1)", __file__, "eval"), names), (), size(names["x"]))


def attributes() -> Instance:
    state = SimpleNamespace(weights={"gate": rand(2048, 4096)}, x=rand(2048))
    return Instance(lambda state: state.x @ state.weights["gate"], (state,), size(state.weights["gate"], state.x))


@cache
def compiled_norm() -> Callable[..., object]:
    return torch.compile(rms_norm)


@triton.jit
def softmax_rows(x, out, WIDTH: tl.constexpr):  # noqa: ANN001, ANN201
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers))


@triton.jit
def add_blocks(x, y, out, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + tl.load(y + at))


def triton_softmax(x: Tensor) -> Tensor:
    out = torch.empty_like(x)
    softmax_rows[(len(x),)](x, out, WIDTH=x.shape[1])
    return out


def triton_closure() -> Instance:
    x, y, out = (rand(1 << 22) for _ in range(3))
    return Instance(lambda: add_blocks[(len(x) // 1024,)](x, y, out, BLOCK=1024), (), size(x, y))


def cupy_closure() -> Instance:
    arrays = tuple(dm.fill(1 << 21) for _ in range(3))
    return Instance(lambda: cupy.multiply(*arrays), (), size(*arrays[:2]))


def backward_pass() -> Instance:
    x, weight, gradient = rand(2048, 1024).requires_grad_(), rand(1024).requires_grad_(), rand(2048, 1024)
    y = functional.layer_norm(x, (1024,), weight)
    return Instance(lambda: torch.autograd.grad(y, (x, weight), gradient, retain_graph=True), (), size(x, gradient))


def training_step() -> Instance:
    model, x = mlp(512).to(**BF16), rand(256, 512)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> None:
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return Instance(step, (), size(model, x))


KERNELS: dict[str, Callable[[], Instance]] = {
    "axpy 16k": partial(built_in, partial(axpy, n=1 << 14)),
    "axpy 1m": partial(built_in, partial(axpy, n=1 << 20)),
    "axpy 64m": partial(built_in, partial(axpy, n=1 << 26)),
    **{f"gemv {n}": partial(built_in, partial(gemv, size=n)) for n in (2048, 8192)},
    **{f"gemm {n}": partial(built_in, partial(gemm, size=n)) for n in (256, 1024, 2048, 4096)},
}
EVERYDAY: dict[str, Callable[[], Instance]] = {
    "small add": partial(operator, torch.add, (64, 1024), (64, 1024)),
    "gelu": partial(operator, functional.gelu, (4096, 4096)),
    "layer norm": partial(operator, lambda x, w: functional.layer_norm(x, (4096,), w), (1024, 4096), (4096,)),
    "RMS norm by hand": partial(operator, rms_norm, (512, 4096), (4096,)),
    "sum": partial(operator, torch.sum, (2048, 4096)),
    "top-k": partial(operator, lambda x: x.topk(8), (4096, 256)),
    "matmul": partial(operator, torch.matmul, (512, 1024), (1024, 1024)),
    "convolution": partial(operator, partial(functional.conv2d, padding=1), (8, 64, 56, 56), (64, 64, 3, 3)),
    "attention": partial(operator, functional.scaled_dot_product_attention, *[(2, 16, 512, 64)] * 3),
    "embedding": embedding,
    "paged gather": paged_gather,
    "linear module": linear_module,
    "module as argument": module_as_argument,
    "MLP module": mlp_module,
    "encoder layer": encoder_layer,
    "large model": large_model,
    "one layer of many": one_layer_of_many,
    "closure": closure,
    "global variables": global_variables,
    "attributes": attributes,
    "compiled function": lambda: operator(compiled_norm(), (2048, 4096), (4096,)),
    "compiled module": partial(mlp_module, torch.compile),
    "Triton softmax": partial(operator, triton_softmax, (4096, 1024)),
    "Triton closure": triton_closure,
    "CuPy closure": cupy_closure,
    "backward pass": backward_pass,
    "training step": training_step,
}
CASES = KERNELS | EVERYDAY
