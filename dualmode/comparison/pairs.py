"""The rows of two runs side by side, and the outcome of each pair that has no two times to compare."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from dualmode.comparison.matching import Pair
from dualmode.comparison.model import Outcome
from dualmode.results.row import Row
from dualmode.runs.records import OUT_OF_RESOURCES, CaseSpec

Key = tuple[str, str]
"""A variant and a regime."""
_WHOLE: Key = ("", "")


class Paired(Struct, frozen=True):
    """A side is None where that run has no such case or variant. `common` says that both have the case."""

    spec: CaseSpec
    variant: str
    regime: str
    base: Row | None
    new: Row | None
    common: bool

    @property
    def untimed_outcome(self) -> Outcome | None:
        """None where both sides ran well."""
        if self.new is None:
            return "removed"
        base = self.base.status if self.base else None
        if base == self.new.status == "ok":
            return None
        unfit = any(note.code == OUT_OF_RESOURCES for note in self.new.notes)
        if unfit and self.base and base == "ok" and self.base.gpu == self.new.gpu:
            return "new-failure"
        was_failing = base in ("wrong", "failed")
        outcomes: dict[str, Outcome] = {
            "ok": "fixed" if was_failing else "added",
            "wrong": "still-failing" if was_failing else "new-failure",
            "failed": "still-failing" if was_failing else "new-failure",
            "skipped": "skipped",
            "missing": "not-run",
        }
        return outcomes[self.new.status]


def pair_rows(base: Sequence[Row], new: Sequence[Row], cases: Iterable[Pair]) -> Iterator[Paired]:
    base_cases, new_cases = _by_case(base), _by_case(new)
    for base_spec, new_spec in cases:
        first = base_cases[base_spec.id] if base_spec else {}
        second = new_cases[new_spec.id] if new_spec else {}
        # A case that ended before its variants were known has one row, which stands for every one of them.
        first_whole, second_whole = first.pop(_WHOLE, None), second.pop(_WHOLE, None)
        for base_key, new_key in _key_pairs(first, second):
            sides = first.get(base_key, first_whole), second.get(new_key, second_whole)
            if row := sides[1] or sides[0]:
                yield Paired(new_spec or row.spec, *new_key, *sides, common=bool(base_spec and new_spec))


def _by_case(rows: Sequence[Row]) -> defaultdict[str, dict[Key, Row]]:
    cases: defaultdict[str, dict[Key, Row]] = defaultdict(dict)
    for row in rows:
        cases[row.spec.id].setdefault((row.variant, row.variant and (row.regime or "")), row)
    return cases


def _key_pairs(base: dict[Key, Row], new: dict[Key, Row]) -> list[tuple[Key, Key]]:
    """A variant that has one regime on one side and the other on the other is one pair, for the caller to refuse."""
    common = {variant for variant, regime in new if (variant, regime) in base}
    across = {key[0]: key for key in base if key[0] not in common}
    pairs = [(across.get(key[0], key), key) for key in new]
    taken = {key for key, _ in pairs}
    return [*pairs, *((key, key) for key in base if key not in taken)] or [(_WHOLE, _WHOLE)]
