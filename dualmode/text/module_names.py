"""The paths of PyTorch's modules, and of ranges, as they are shown."""

import re
from collections.abc import Sequence

_NUMBER = re.compile(r"(?<![^\W_])\d+(?![^\W_])")


def folded(path: Sequence[str]) -> tuple[str, ...]:
    """`layers.3.mlp` becomes `layers.*.mlp`, and `step 12` becomes `step *`. `fc1` stays."""
    return tuple(_NUMBER.sub("*", part) for part in path)


def module_name(path: Sequence[str]) -> str | None:
    """As `named_modules` gives it. The outermost module has only its class."""
    return ".".join(path[1:] or path) or None
