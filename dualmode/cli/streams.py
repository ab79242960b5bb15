"""Standard streams that never raise. A reader that has gone away must not end a run, nor change its verdict."""

import io
import os
import select
import sys
from typing import Any, TextIO


class Outlet(io.FileIO):
    """After a write has failed, `error` says why, and all further output is dropped."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        while not self.error:
            try:
                if (written := super().write(data)) is not None:
                    return written
                select.select([], [self], [])  # the parent has made the pipe non-blocking, and it is full
            except OSError as error:
                self.error = error
        return len(data)


def replace_streams() -> Outlet:
    """Returns stdout's outlet. typer and rich would each turn a broken pipe into exit status 1."""
    # The next file to be opened would take the number of a closed stream, and receive what is printed.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    stdout, stderr = (Outlet(number, "w", closefd=False) for number in (1, 2))
    sys.stdout, sys.stderr = _as_text(stdout, sys.stdout), _as_text(stderr, sys.stderr)
    return stdout


def stdout_is_lost() -> bool:
    """Whether nothing more can reach its reader. A pipe or a terminal shows this without a write."""
    outlet = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    if not isinstance(outlet, Outlet):
        return False
    ends = select.poll()
    ends.register(outlet, select.POLLERR | select.POLLHUP)
    return bool(outlet.error or ends.poll(0))


def _as_text(outlet: Outlet, original: TextIO | None) -> TextIO:
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(outlet), encoding, "backslashreplace", line_buffering=True)
