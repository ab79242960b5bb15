"""A stand-in for compute-sanitizer, and the errors that a scripted kernel can make under it.

    tool = sanitizer.install(tmp_path / "bin")

The tool becomes the command that it is given, with its own output still open. `overrun` and `race` write there, in
the words of version 2025.3.1, and do nothing in a process that is not under that check. It can also be "unsupported",
which reports an error and watches nothing, or "broken", which starts nothing.
"""

import itertools
import os
import shlex
import sys

VERSION = "NVIDIA (R) Compute Sanitizer\nCopyright (c) 2020-2025 NVIDIA Corporation\nVersion 2025.3.1.0 (build 1)"
_printed = itertools.count()
_pools = ["cupy"]


def install(folder, behaviour="ok"):
    folder.mkdir(parents=True, exist_ok=True)
    tool = folder / "compute-sanitizer"
    tool.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-S", __file__, behaviour])} "$@"\n')
    tool.chmod(0o755)
    return tool


def under():
    """The check that this process runs under, or None."""
    return os.environ.get("SCRIPTED_CHECK")


def stop_pooling():
    _pools.clear()


def overrun(kernel, place="", threads=1):
    """`place` is file:line. As on a GPU, a memory pool hides it."""
    if under() == "memcheck" and not _pools and os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING") == "1":
        for thread in range(threads):
            report(
                "Invalid __global__ write of size 4 bytes",
                f"at {kernel}+0x90{place and ' in '}{place}",
                f"by thread ({thread},0,0) in block (0,0,0)",
                f"Access to 0x7f6510c{0x1000 + 4 * thread:05x} is out of bounds",
                f"and is {1 + 4 * thread:,} bytes after the nearest allocation at 0x7f6510c00000 of size 4,096 bytes",
            )


def race(kernel, place="", level="Error"):
    if under() == "racecheck":
        where = f"{place and ' in '}{place}"
        report(
            f"{level}: Race reported between Write access at {kernel}+0xf0{where}",
            f"and Read access at {kernel}+0x280{where} [256 hazards]",
        )


def report(heading, *body):
    if next(_printed) < int(os.environ["SCRIPTED_PRINT_LIMIT"]):
        lines = [heading, *(f"    {line}" for line in body), ""]
        os.write(int(os.environ["SCRIPTED_REPORTS"]), "".join(f"========= {line}\n" for line in lines).encode())


DELIBERATE = {
    "memcheck": lambda: overrun("dualmode_deliberate_overrun"),
    "racecheck": lambda: race("dualmode_deliberate_race"),
}


def main(behaviour, *arguments):
    if arguments == ("--version",):
        return print(VERSION)
    print("========= COMPUTE-SANITIZER", flush=True)
    if behaviour == "broken":
        print("========= Error: Target application terminated before first instrumented API call")
        return 255
    options = {}
    while arguments[0].startswith("--"):
        options[arguments[0]], arguments = arguments[1], arguments[2:]
    if behaviour == "unsupported":
        print("========= Error: Device not supported.\n=========", flush=True)
    else:
        os.set_inheritable(reports := os.dup(1), True)
        os.environ["SCRIPTED_CHECK"], os.environ["SCRIPTED_REPORTS"] = options["--tool"], str(reports)
        os.environ["SCRIPTED_PRINT_LIMIT"] = options.get("--print-limit", "100")
    return os.execv(arguments[0], arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
