"""The text of a shapes file as numbered rows of cells, however it was saved: encoding, delimiter, title and header."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dualmode.errors import UsageError
from dualmode.text.decoding import decoded_lines
from dualmode.workloads.axes.values import match_name

SPACE = " "
# Neither a spreadsheet's error (#REF!, #N/A) nor a first column named # starts a comment.
COMMENT = re.compile(r"#(?!N/A|NV\b|[A-Z/0]+[!?]|[,;]\s*\w)|//")
_DELIMITERS = (";", "|", ",", "\t", SPACE)
_HEADER_REACH = 100
_NO_CONTENT = re.compile(r"""[\s,;|:"=+\x1a-]*|```\w*\s*""")  # an empty row, a rule, or a Markdown fence

_Numbered = Sequence[tuple[int, str]]


@dataclass(frozen=True)
class TextRow:
    number: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class TextTable:
    """Without a header, `lines` includes any title. `comments` has the words of each line that is a comment."""

    delimiter: str
    header: TextRow | None
    lines: tuple[TextRow, ...]
    comments: tuple[TextRow, ...]


def read_table(path: Path, names: Collection[str]) -> TextTable:
    """The header is the line above the numbers that holds most of `names`."""
    texts = _decode(path).split("\n")
    numbered = [(n, text) for n, text in enumerate(texts, 1) if not _NO_CONTENT.fullmatch(text)]
    body = [(n, text) for n, text in numbered if not _is_comment(text)]
    comments = tuple(TextRow(n, tuple(re.findall(r"\w+", text))) for n, text in numbered if _is_comment(text))
    try:
        if (found := _find_header(body[:_HEADER_REACH], names)) is None:
            sample = next((text for _, text in body if is_data(_words(text))), body[-1][1] if body else "")
            delimiter = next((d for d in _DELIMITERS if d in _uncommented(sample) and not d.isspace()), SPACE)
            return TextTable(
                delimiter, None, tuple(TextRow(n, _split_plain(text, delimiter)) for n, text in body), comments
            )
        header, delimiter = found
        lines = _split([(n, text) for n, text in body if n > header.number], delimiter)
        return TextTable(delimiter, header, tuple(line for line in lines if line.cells != header.cells), comments)
    except csv.Error as error:
        raise UsageError(f"{path}: {error}. Check that it is CSV, and that each quote is closed.") from None


def is_data(cells: Sequence[str]) -> bool:
    """Whether the first cell, or half of them, start with a number. A typing error must not make a row a title."""
    numbers = [bool(re.match(r"[+-]?\.?\d", cell)) for cell in cells if cell]
    return any(numbers) and (numbers[0] or 2 * sum(numbers) >= len(numbers))


def _decode(path: Path) -> str:
    try:
        text = "".join(decoded_lines(path.read_bytes()))
    except OSError as error:
        raise UsageError(f"Cannot read the shapes file {path}: {error.strerror}.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not plain text. Save it as CSV in UTF-8.")
    return text.replace("\u200b", "")


def _find_header(body: _Numbered, names: Collection[str]) -> tuple[TextRow, str] | None:
    best: tuple[TextRow, str] | None = None
    rank = (0, 0.0)
    for index, (number, text) in enumerate(body):
        words = _words(text)
        has_number = any(is_data([word]) for word in words)
        if best and has_number and len(_split_line(text, best[1])) > 1:
            break
        # The N of a transpose is not the axis n.
        if has_number and sum(bool(match_name(word, names)) for word in set(words)) < 2:
            continue
        for delimiter in (d for d in _DELIMITERS if d == SPACE or d in text):
            cells = _split_line(_uncommented(text), delimiter)
            hits = len({name for cell in cells if (name := match_name(cell, names))})
            if hits and (hits, hits / len(cells)) > rank and _fits(len(cells), hits, body[index + 1 :], delimiter):
                best, rank = (TextRow(number, cells), delimiter), (hits, hits / len(cells))
                break
    return best


def _fits(width: int, hits: int, rest: _Numbered, delimiter: str) -> bool:
    """A title may name an axis too, so a header with other words in it must suit the rows below."""
    if hits == width or not rest:
        return True
    if delimiter != SPACE:
        return any(delimiter in text for _, text in rest)
    return 2 * hits >= width and len(_split_line(_uncommented(rest[0][1]), SPACE)) >= width


def _split(numbered: _Numbered, delimiter: str) -> Iterator[TextRow]:
    if delimiter == SPACE:
        yield from (TextRow(number, _split_line(_uncommented(text), SPACE)) for number, text in numbered)
        return
    # An open quote would swallow the rows after it, and with them this last, empty one.
    reader = csv.reader([*(text + "\n" for _, text in numbered), "\n"], delimiter=delimiter, skipinitialspace=True)
    start = 0
    for cells in filter(None, reader):
        if reader.line_num > len(numbered):
            raise csv.Error(f"the quote on line {numbered[start][0]} runs to the end of the file")
        yield TextRow(numbered[start][0], tuple(" ".join(cell.split()) for cell in cells))
        start = reader.line_num


def _split_line(text: str, delimiter: str) -> tuple[str, ...]:
    if delimiter == SPACE:
        return tuple(word.strip('"') for word in re.findall(r'"[^"]*"|\S+', text))
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    return tuple(" ".join(cell.split()) for cell in cells)


def _split_plain(text: str, delimiter: str) -> tuple[str, ...]:
    """Python's `(m, n, k),` is a plain line too."""
    text = re.sub(r"^\s*[(\[](.*)[)\]],?\s*$", r"\1", _uncommented(text)).rstrip().rstrip(delimiter)
    return _split_line(text, delimiter if delimiter in text else SPACE)


def _words(text: str) -> list[str]:
    return re.findall(r"""[^\s,;|"'()\[\]]+""", _uncommented(text))


def _is_comment(text: str) -> bool:
    return bool(COMMENT.match(text.lstrip()))


def _uncommented(text: str) -> str:
    return COMMENT.split(text, maxsplit=1)[0]
