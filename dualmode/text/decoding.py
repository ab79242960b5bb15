"""A text file's lines, in whichever encoding it was saved."""

import codecs
import io
import re
from collections.abc import Iterator

# UTF-32's little-endian mark starts with UTF-16's.
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# A byte that is not UTF-8 is most likely Windows-1252; a BOM inside the text is where two files were joined.
_STRAY = re.compile("[\udc80-\udcff\ufeff]")
_MENDED = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)} | {0xFEFF: ""}


def decoded_lines(binary: io.BufferedReader) -> Iterator[str]:
    encoding = _encoding(binary.peek(4096)[:4096])
    with io.TextIOWrapper(binary, encoding, "surrogateescape" if encoding == "utf-8" else "ignore") as text:
        for line in text:
            yield line if line.isascii() or not _STRAY.search(line) else line.translate(_MENDED)


def _encoding(start: bytes) -> str:
    for bom, encoding in _BOMS:
        if start.startswith(bom):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
