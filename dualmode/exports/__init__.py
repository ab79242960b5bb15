"""ncu and nsys CSV to tidy frames in base units."""

from dualmode.exports.model import Export
from dualmode.exports.profiles import combine
from dualmode.exports.tables.read import read_export

__all__ = ["Export", "combine", "read_export"]
