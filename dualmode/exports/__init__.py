"""Profilers' files as tidy frames in base units."""

from dualmode.exports.model import Export
from dualmode.exports.profiles import combine
from dualmode.exports.readers import read_export

__all__ = ["Export", "combine", "read_export"]
