"""Keeping torch.compile from compiling again."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def without_compiling(stance: str) -> AbstractContextManager[object]:
    """Other types or an active mode would make torch.compile compile again, for seconds."""
    compiler: Any = sys.modules.get("torch.compiler")
    if "torch._dynamo" not in sys.modules or not hasattr(compiler, "set_stance"):
        return nullcontext()
    taken: AbstractContextManager[object] = compiler.set_stance(stance)
    return taken
