"""The same standard input for every run of a program."""

import fcntl
import os
import stat
import struct
import termios

from dualmode.errors import UsageError
from dualmode.runs.records import Note

_STDIN = 0
_ADVICE = "Save the input in a file and pass it with `< FILE`. If the program needs none, add `< /dev/null`."


class RepeatedInput:
    """A file is rewound. A pipe or a terminal can be read only once, so no run is given it.

    A pipe is not copied to a file either: the one that CI or ssh leaves open would never end.
    """

    def __init__(self) -> None:
        mode = os.fstat(_STDIN).st_mode
        self._start = os.lseek(_STDIN, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
        self._is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self.passed_on = not (self._is_pipe or os.isatty(_STDIN))
        if self._is_waiting():
            raise UsageError(f"The standard input is a pipe with data, which only the first run could read. {_ADVICE}")

    def rewind(self) -> None:
        if self._start is not None:
            os.lseek(_STDIN, self._start, os.SEEK_SET)

    def notes(self) -> list[Note]:
        """For a pipe whose writer was too slow to be noticed at the start."""
        evidence = "Data arrived in the pipe on the standard input, but every run got an empty input."
        return [Note("input-ignored", evidence, _ADVICE)] if self._is_waiting() else []

    def _is_waiting(self) -> bool:
        return self._is_pipe and struct.unpack("i", fcntl.ioctl(_STDIN, termios.FIONREAD, bytes(4)))[0] > 0
