"""An NVTX range's name, apart from what PyTorch's `emit_nvtx` appends to make each call's range unique.

aten::mm, seq = 66, op_id = 30, sizes = [[8, 64], [64, 64]], input_op_ids = [(26,0), (27,0)]
"""

import math
import re
import sys
from typing import NamedTuple

_APPENDED = re.compile(
    r"(?=, (?:stashed seq|seq|op_id|sizes) ?= ?[-\d\[])"
    r"(?:, (?P<stashed>stashed )?seq ?= ?(?P<seq>-?\d+))?"
    r"(?:, op_id = (?P<op_id>\d+))?"
    r"(?:, sizes = (?P<sizes>\[[\[\]][-\d\[\], ]*\]))?"
    r"(?:, input_op_ids = .*)?$"
)
_PYTORCH_NAME = re.compile(r"^aten::|Backward\d*$")


class Label(NamedTuple):
    name: str
    op_id: float = math.nan
    seq: float = math.nan
    sizes: str | None = None


def parse_label(cell: str) -> Label:
    """nsys writes `domain:name`, with an empty default domain."""
    text = cell.removeprefix(":")
    if "=" not in text or (comma := text.find(", ")) < 0 or not (found := _APPENDED.search(text, comma)):
        return Label(text)
    name = text[: found.start()]
    stashed, seq, op_id, sizes = found.groups()
    # Older versions of PyTorch append `seq` alone, but `prefill, seq = 128` is a name of the user's.
    if not (op_id or sizes or stashed or _PYTORCH_NAME.search(name)):
        return Label(text)
    return Label(sys.intern(name), float(op_id or "nan"), float(seq or "nan"), sizes and sys.intern(sizes))
