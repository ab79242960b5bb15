"""What an NVTX range says of the work inside it: it is the user's own, or one that PyTorch's `emit_nvtx` opened."""

import json
import re
from typing import NamedTuple

from dualmode.attribution.flops import count_flops
from dualmode.attribution.tensors import OperatorUse, TensorSpec
from dualmode.runs.steps import Part, Site

_INDUCTOR_KERNEL = re.compile(r"triton_(poi|per|red|tem|for|spl|unk)_\w+")
_CUSTOM_OPERATOR = re.compile(r"[a-z_]\w*::[\w.]+")
_BACKWARD_NODE = re.compile(r"\w+Backward\d*|torch::autograd::\w+")
# PyTorch's own labels, which are neither operators nor the user's, with the part that each begins.
_LABELS: tuple[tuple[Part | None, re.Pattern[str]], ...] = (
    ("backward", re.compile(r"autograd::engine::evaluate_function: ")),
    ("optimizer", re.compile(r"Optimizer\.\w+#")),
    (None, re.compile(r"detach$|Torch-Compiled Region|TorchDynamo Cache Lookup|## Call Compiled|AOTDispatcher ")),
)


class RangeMeaning(NamedTuple):
    """`own` holds its name, if it is the user's. `use` is there only where the sizes give the operator's FLOPs."""

    own: tuple[str, ...] = ()
    op: str | None = None
    shapes: str | None = None
    use: OperatorUse | None = None
    part: Part | None = None


def range_meaning(name: str, has_op_id: bool = False, has_seq: bool = False, sizes: str | None = None) -> RangeMeaning:
    """By what `emit_nvtx` appended. A `record_function` label has an op_id too, but no seq."""
    if not (has_op_id or has_seq or sizes or name.startswith("aten::")):
        return RangeMeaning(own=(name,))
    for part, pattern in _LABELS:
        if pattern.match(name):
            return RangeMeaning(part=part)
    backward = bool(_BACKWARD_NODE.fullmatch(name)) and (has_seq or "::" in name)
    op = inductor_op(name) or (name if backward or has_seq or _CUSTOM_OPERATOR.fullmatch(name) else None)
    if op is None:
        return RangeMeaning(own=(name,))
    use = OperatorUse(op, _arguments(sizes))
    return RangeMeaning((), op, use.shapes, use if count_flops(use) else None, "backward" if backward else None)


def inductor_op(kernel: str) -> str | None:
    return f"triton::{kernel}" if _INDUCTOR_KERNEL.fullmatch(kernel) else None


def enter(site: Site, meaning: RangeMeaning) -> Site:
    """The site inside a range that is opened at `site`."""
    outermost = site.code or (site.op if site.op and site.op.startswith("aten::") else None)
    op, shapes = (meaning.op, meaning.shapes) if meaning.op else (site.op, site.shapes)
    return Site(
        op=op,
        shapes=shapes,
        code=None if outermost == op else outermost,
        part=meaning.part or site.part or ("forward" if meaning.op else None),
        ranges=site.ranges + meaning.own,
    )


def _arguments(sizes: str | None) -> list[TensorSpec | None]:
    """`[]` stands both for a tensor without axes and for anything that is no tensor."""
    try:
        return [TensorSpec(tuple(map(int, shape))) if shape else None for shape in json.loads(sizes or "[]")]
    except (TypeError, ValueError):  # with a list of tensors as one argument
        return []
