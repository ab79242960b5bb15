"""Whether a cold row really read its inputs from DRAM, by a one-pass ncu run that leaves the caches alone."""

from dataclasses import dataclass

from dualmode.results.captures import metric_total
from dualmode.results.join import Row
from dualmode.runs.records import Note
from dualmode.text.units import format_bytes

_READ_METRIC = "dram__bytes_read.sum"
# Rotation that works reads 98% or more, and a warm cache 2% or less, so the line between them is not delicate.
_COLD_SHARE = 0.75
# A kernel that touches no input still reads a few kB of code and constants after a flush.
_NOISE_BYTES = 32e3


@dataclass(frozen=True)
class CacheProof:
    """`expected_bytes` is what a cold launch reads. It is `certain` if a launch after a flush was seen to read that."""

    read_bytes: float
    expected_bytes: float | None
    certain: bool

    @property
    def cold(self) -> bool | None:
        """None where there is too little to read for the counter to tell."""
        if self.expected_bytes is None or self.expected_bytes < _NOISE_BYTES:
            return None
        return self.read_bytes >= _COLD_SHARE * self.expected_bytes

    def __str__(self) -> str:
        read = f"In the rotation, one launch read {format_bytes(self.read_bytes)} from DRAM"
        if not self.expected_bytes:
            return f"{read}."
        return f"{read}; a cold one reads at least {format_bytes(self.expected_bytes)}."


def prove_cache(row: Row) -> CacheProof | None:
    read = metric_total(row.captures.get("cache"), _READ_METRIC)
    if read is None:
        return None
    # A gather reads only part of its inputs. The counters' run flushes the caches, so it shows how large a part.
    flushed = metric_total(row.captures.get("counters"), _READ_METRIC)
    declared = [size for size in (row.work.input_bytes, row.work.bytes) if size]
    expected = min([*declared, *([] if flushed is None else [flushed])]) if declared else None
    return CacheProof(read, expected, certain=flushed is not None)


def cache_notes(row: Row, proof: CacheProof | None) -> list[Note]:
    if proof is None or row.cache != "cold" or proof.cold is not False:
        return []
    if proof.certain:
        advice = "The rest came from L2, so the time is partly warm. Pass every array that it reads as inputs=."
        return [Note("cache-not-cold", str(proof), advice)]
    advice = "Either the kernel reads only part of its inputs (then declare bytes=), or the time is partly warm."
    return [Note("cache-not-cold", str(proof), advice, "info")]
