"""The text cells that have a structure of their own: launch dimensions, NVTX ranges, kernel names."""

import re

# After a range's name ncu prints its payload's type and value, its colour's type and value, and its message again.
# Names may hold colons themselves, so it is these six that mark the end.
_RANGE = re.compile(
    r"(.*?):(?:none:none|\w+:(?!none:)[^:]*):(?:none:none|\w+:0x[0-9a-fA-F]+):(?:none:none$|(?!none:|A?RGB:)\w+:)",
    re.DOTALL,
)
_DEFAULT_DOMAIN = "<default domain>:"


def dimensions(cell: str) -> tuple[int, ...] | None:
    """`(256, 1, 1)`, `16384,    2,    1` or `256    1    1`. A launch that failed has zeros, which are no size."""
    parts = re.split(r"[,;]? +", cell.strip("() "))
    if len(parts) != 3:
        parts = re.split(r"[,;] *", cell.strip("() "))
    digits = [re.sub(r"[.,'\s]", "", part) for part in parts]
    if len(digits) != 3 or not all(part.isdecimal() and int(part) for part in digits):
        return None
    return tuple(map(int, digits))


def ncu_ranges(cell: str) -> tuple[str, ...]:
    """The ranges in one of ncu's NVTX cells, such as `917  "domain:outer:none:…"  "domain:inner:none:…"`."""
    if '"' not in cell:
        return ()
    entries = re.split(r'"\s+(?:\d+\s+)?"', cell[cell.index('"') + 1 : cell.rindex('"')])
    names = (match[1] if (match := _RANGE.match(entry)) else entry for entry in entries)
    return tuple(name.removeprefix(_DEFAULT_DOMAIN) for name in names)


def ncu_start_end_ranges(cell: str) -> tuple[str, ...]:
    """These have their id in front."""
    return tuple(name.partition(":")[2].removeprefix(_DEFAULT_DOMAIN) for name in ncu_ranges(cell))


def nsys_range(cell: str) -> str:
    """nsys writes `domain:name`, with an empty default domain."""
    return cell.removeprefix(":")


def function_name(kernel: str) -> str:
    """`void ns::scale<float>(float *)` is `scale`: the part that every page and option of both tools prints."""
    depth, outside = 0, []
    for character in kernel:
        depth += character in "<("
        if not depth:
            outside.append(character)
        depth -= character in ">)" and depth > 0
    words = "".join(outside).replace("::", " ").split()
    return words[-1] if words else kernel


def gpu_name(device: object) -> str | None:
    """From "NVIDIA H200 (0)"; a bare index names nothing."""
    if not isinstance(device, str):
        return None
    return re.sub(r"^\d+$| \(\d+\)$", "", device) or None
