"""What a timing worker tells others of the user's code, and what it checks when that code has run."""

import os
from collections.abc import Mapping
from pathlib import Path

from dualmode.sweep.entries import JournalEntry, Outdated
from dualmode.sweep.journal import Journal
from dualmode.sweep.uses import FirstCaseBuilt
from dualmode.sweep.worker.freshness import Inheritance
from dualmode.sweep.worker.recording import UseRecorder, surroundings
from dualmode.workloads.loading.importing import users_modules
from dualmode.workloads.loading.source_hash import imported_packages


class Account:
    def __init__(
        self,
        shared: Path,
        original: Mapping[str, str],
        watched_since: float | None,
        inherited: Inheritance | None,
        journal: Journal[JournalEntry],
    ) -> None:
        self._original, self._inherited, self._journal = original, inherited, journal
        self._recorder = UseRecorder(shared, original, watched_since)
        self._unchecked = watched_since is not None

    def begin(self, timing: bool) -> None:
        """Under --watch the other workers need it too, so that they read edited modules from source."""
        if timing or self._unchecked:
            self._recorder.begin(timing)

    def update(self) -> None:
        self._recorder.note_files()

    def settle(self, whole: bool) -> None:
        """After a case is built (`whole`), or the user's code has failed. An outdated worker ends here."""
        self.update()
        if not self._unchecked:
            return
        self._unchecked, packages = not whole, imported_packages(users_modules())
        if self._inherited and (reason := self._inherited.outdated(packages, whole)):
            self._journal.write(Outdated(reason))
            os._exit(0)
        if whole:
            self._recorder.write(FirstCaseBuilt(surroundings(self._original), frozenset(packages)))
