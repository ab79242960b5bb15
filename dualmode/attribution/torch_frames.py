"""What the Python calls in a trace of torch.profiler say about the modules and lines that were running.

The tracer names a call `path(first line): function`, `nn.Module: Linear_3` or `<built-in function sleep>`.
"""

import re
import sys
from functools import cache
from typing import NamedTuple

from dualmode.attribution.nesting import NONE, Nesting
from dualmode.attribution.places import FileNames, Owner, is_framework, owner_of

_FUNCTION = re.compile(r"(.+)\((\d+)\): ([^ ]+)")
_MODULE = re.compile(r"nn\.Module: (.+?)(?:_\d+)?")
_BUILT_IN = re.compile(r"<built-in (?:function|method) (\w+)(?: of (?:\w+\.)*(\w+) object.*)?>")
# The tracer leaves out the module of a built-in function. These are the ones that are known for taking time.
_QUALIFIED = {"sleep": "time.sleep", "collect": "gc.collect"}
_PYTHONS = re.compile(r"/lib(64)?/python3[.\d]*t?/(?!(site|dist)-packages/)")
_OPTIMIZER = re.compile(r"(^|-packages/)torch/optim/")
_TRITON_LAUNCH = re.compile(r"(^|-packages/)triton/runtime/jit\.py")
# The tracer cuts every folder of sys.path from a path, so the user's packages look like installed ones. These are the
# libraries that commonly lie between a user's code and PyTorch, or around it. Any other package is taken as the user's.
_LIBRARIES = re.compile(
    r"transformers|diffusers|accelerate|peft|trl|timm|sentence_transformers|datasets|tokenizers|safetensors|einops"
    r"|torch(vision|audio|text|metrics|ao|tune|titan|rec|data|_geometric|_scatter|_sparse)|fbgemm_gpu|dgl|monai|kornia"
    r"|(pytorch_)?lightning(_fabric|_utilities)?|deepspeed|megatron|fairscale|fairseq|apex|transformer_engine|nemo"
    r"|flash_attn\w*|flashinfer|xformers|liger_kernel|bitsandbytes|mamba_ssm|unsloth\w*|vllm|sglang|sgl_kernel"
    r"|ultralytics|detectron2|mm(cv|engine|det)|keras|numpy|scipy|pandas|sklearn|numba|PIL|tqdm|ray|hydra|wandb|click"
    r"|typer|absl|fire|_?pytest|pluggy|IPython|ipykernel\w*|tornado|traitlets|typing_extensions|wrapt|dualmode"
)


class Frames(NamedTuple):
    """What a Python stack amounts to. The first three are as in a Site."""

    module: tuple[str, ...] = ()
    location: str | None = None
    user_location: str | None = None
    in_optimizer: bool = False
    in_triton: bool = False


def frames_of(functions: Nesting) -> list[Frames]:
    """For each call, with those around it. One more at the end is empty, and is found at the row NONE."""
    outermost = {name for name, parent in zip(functions.names, functions.parents, strict=True) if parent == NONE}
    # A script is the user's even if it is named like a module of Python's, as trace.py is.
    scripts = {found[1] for name in outermost if (found := _FUNCTION.fullmatch(name)) and found[3] == "<module>"}
    files = FileNames()

    @cache
    def entered(outer: Frames, name: str) -> Frames:
        if module := _MODULE.fullmatch(name):
            return outer._replace(module=(*outer.module, module[1]))
        if not (function := _FUNCTION.fullmatch(name)):
            return outer
        path = function[1].replace("\\", "/")
        owner = _owner(path, function[1] in scripts)
        location = outer.location if owner == "framework" else files.location(path, int(function[2]))
        return Frames(
            outer.module,
            location,
            location if owner == "user" else outer.user_location,
            # An optimizer may call a closure of the user's, which runs the model.
            bool(_OPTIMIZER.search(path)) or (outer.in_optimizer and owner != "user"),
            bool(_TRITON_LAUNCH.search(path)) or (outer.in_triton and owner == "framework"),
        )

    frames = [Frames()] * (len(functions.names) + 1)
    for row, (name, parent) in enumerate(zip(functions.names, functions.parents, strict=True)):
        frames[row] = entered(frames[parent], name)
    return frames


def built_in_name(call: str) -> str | None:
    """Such as `time.sleep` or `BufferedReader.read`. None for a function that is written in Python."""
    if not (found := _BUILT_IN.fullmatch(call)):
        return None
    name, owner = found.groups()
    return _QUALIFIED.get(name, name) if owner in (None, "type", "PyCapsule") else f"{owner}.{name}"


def _owner(path: str, is_script: bool) -> Owner:
    if _PYTHONS.search(path):
        return "framework"
    if (owner := owner_of(path)) != "user" or is_script:
        return owner
    package = path.partition("/")[0].removesuffix(".py")
    if is_framework(package) or package in sys.stdlib_module_names:
        return "framework"
    return "library" if _LIBRARIES.fullmatch(package) else "user"
