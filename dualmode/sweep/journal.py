"""An append-only file of typed entries, written by one process and polled by another.

A pipe would be simpler, but a profiler need not hand it on, and a Slurm job runs on another host.
"""

from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from dualmode.runs.writing import cannot_write, encode

T = TypeVar("T")


class Journal(Generic[T]):
    def __init__(self, path: Path, entry_type: Any) -> None:
        self.path = path
        self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(entry_type)
        self._offset = 0

    def write(self, entry: T) -> None:
        self._append(b"\n" + encode(entry) + b"\n")

    def require_room(self) -> None:
        """Raises the error that a writer would get on a full disk."""
        self._append(b"\n" * 8192)

    def _append(self, data: bytes) -> None:
        """The file is closed each time, which is what makes NFS pass the data on."""
        try:
            with self.path.open("ab") as file:
                file.write(data)
        except OSError as error:
            raise cannot_write(self.path, error) from error

    def read(self) -> list[T]:
        """The whole entries that have come since the last call."""
        try:
            with self.path.open("rb") as file:
                file.seek(self._offset)
                whole, end, _ = file.read().rpartition(b"\n")
        except FileNotFoundError:
            return []
        self._offset += len(whole) + len(end)
        entries = []
        for line in filter(None, whole.split(b"\n")):
            try:
                entries.append(self._decoder.decode(line))
            except msgspec.DecodeError:  # its writer was killed in the middle of it, and another went on
                continue
        return entries
