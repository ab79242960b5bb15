"""Notes with one code, gathered so that a sweep of 400 cases does not say the same thing 400 times."""

from dataclasses import dataclass, field

from dualmode.results.groups import RowGroup, full_name
from dualmode.runs.records import Note

_LEVELS = ("error", "warning", "info")
_NAMES_SHOWN = 3
_NAMES_WIDTH = 48


@dataclass(frozen=True)
class NoteGroup:
    """`notes` maps each distinct note to the names of its rows, which are none for a note on the whole run."""

    code: str
    level: str
    notes: dict[Note, list[str]] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return len({name for names in self.notes.values() for name in names})

    def examples(self, most: int) -> list[tuple[str, str]]:
        """Some rows' names with their evidence."""
        return [(some_names(names), note.evidence) for note, names in list(self.notes.items())[:most]]

    def others(self, most: int) -> str:
        """The rows that `examples` leaves out."""
        rest = list(self.notes.values())[most:]
        return some_names([name for names in rest for name in names]) or (f"{len(rest)} more" if rest else "")

    def advice(self, most: int) -> list[str]:
        return list(dict.fromkeys(note.advice for note in list(self.notes)[:most] if note.advice))


def group_notes(run_notes: tuple[Note, ...], groups: list[RowGroup]) -> list[NoteGroup]:
    """The gravest first."""
    found: dict[tuple[str, str], NoteGroup] = {}

    def names_of(note: Note) -> list[str]:
        return found.setdefault((note.code, note.level), NoteGroup(note.code, note.level)).notes.setdefault(note, [])

    several = sum(len(group.rows) for group in groups) > 1
    for note in run_notes:
        names_of(note)
    for group in groups:
        for row in group.rows:
            for note in row.notes:
                names_of(note).extend([full_name(groups, group, row)] if several else [])
    return sorted(found.values(), key=lambda group: _LEVELS.index(group.level))


def some_names(names: list[str]) -> str:
    """As many as make a short phrase, and at least one."""
    shown = names[:_NAMES_SHOWN]
    while len(shown) > 1 and len(", ".join(shown)) > _NAMES_WIDTH:
        shown.pop()
    more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")
