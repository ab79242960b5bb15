"""A hash of the code behind a workload, so that an edit shows in a resumed or compared run."""

import hashlib
import re
import sys
from pathlib import Path

import msgspec

from dualmode.runs.records import WorkloadInfo
from dualmode.workloads.definition import Workload

_CUDA_FILE = re.compile(r"""["']([^"'\n]+\.(?:cu|cuh|h|hpp))["']""")


def with_source_hash(found: Workload, target: str) -> WorkloadInfo:
    """Hashes the workload's file, the modules it imported from beside it, and the CUDA files that they name."""
    users_file = target.rpartition(":")[0]  # empty for a built-in name
    file = Path(users_file or found.function.__code__.co_filename)
    pending, contents = [file], {}
    if users_file:
        for name, module in list(sys.modules.items()):
            source = getattr(module, "__dict__", {}).get("__file__")
            beside = str(file.parent / name.partition(".")[0])
            if isinstance(source, str) and source.startswith((beside + ".py", beside + "/")):
                pending += [] if name.partition(".")[0] == "dualmode" else [Path(source)]
    while pending:
        path = pending.pop().resolve()
        if path not in contents and path.is_file():
            contents[path] = path.read_bytes()
            pending += [path.parent / named for named in _CUDA_FILE.findall(contents[path].decode(errors="replace"))]
    digest = hashlib.sha256(b"".join(contents[path] for path in sorted(contents))).hexdigest()[:16]
    return msgspec.structs.replace(found.info, target=target, source_hash=digest)
