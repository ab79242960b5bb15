"""A worker until its first order. It imports little, so that a worker can soon make way for one that is timing."""

import gc
import os
import sys
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from dualmode.errors import DualmodeError, MachineError
from dualmode.gpu import presence
from dualmode.processes import prepare_log
from dualmode.runs.writing import cannot_write
from dualmode.sweep.entries import Entered, JournalEntry, Refused, Started
from dualmode.sweep.job import Briefing, Order
from dualmode.sweep.journal import Journal
from dualmode.sweep.quiet import Quiet, starting_mark
from dualmode.sweep.worker.preloading import Preloader
from dualmode.workloads.loading.leaving import run_to_end

if TYPE_CHECKING:
    from dualmode.sweep.worker.freshness import Inheritance

_POLL_S = 0.005


class Orders:
    def __init__(self, path: Path) -> None:
        self._journal: Journal[Order] = Journal(path, Order)
        self._unread: deque[Order] = deque()

    def waiting(self) -> bool:
        self._unread += self._journal.read()
        return bool(self._unread)

    def take(self) -> Order:
        while not self.waiting():
            time.sleep(_POLL_S)
        return self._unread.popleft()


def main(shared: Path, briefing_file: Path, original: Mapping[str, str], inherited: "Inheritance | None" = None) -> int:
    """`original` is the environment that the process, or the server that forked it, began with."""
    return run_to_end(lambda: _work(shared, briefing_file, original, inherited))


def _work(shared: Path, briefing_file: Path, original: Mapping[str, str], inherited: "Inheritance | None") -> int:
    briefing = msgspec.json.decode(briefing_file.read_bytes(), type=Briefing)
    journal: Journal[JournalEntry] = Journal(Path(briefing.journal), JournalEntry)
    orders, quiet = Orders(Path(briefing.orders)), Quiet(shared)
    sys.path += [entry for entry in briefing.python_path if entry not in sys.path]
    starting_mark(shared, briefing_file).unlink(missing_ok=True)
    try:
        journal.write(Started(os.getpid()))
        _send_output_to(Path(briefing.log))
        prepare_log()
        if not inherited and not _stand_by(Preloader(shared, quiet), orders, journal):
            return 0
        from dualmode.sweep.worker.account import Account
        from dualmode.sweep.worker.worker import Worker

        account = Account(shared, original, briefing.watched_since, inherited, journal)
        Worker(briefing.device, journal, quiet, account).run(orders.take)
        journal.write(Entered("leaving"))
        gc.freeze()  # the next worker waits while this one ends, and a last collection takes a third of a second
    except DualmodeError as error:
        with suppress(MachineError):
            journal.write(Refused(str(error), error.exit_status))
        return error.exit_status
    return 0


def _stand_by(preloader: Preloader, orders: Orders, journal: Journal[JournalEntry]) -> bool:
    """Returns False if a library has made a context, which the timing worker would count as another process."""
    if orders.waiting():
        return True
    journal.write(Entered("importing"))
    with preloader.giving_way():
        preloader.import_own()
        with suppress(DualmodeError):
            from dualmode.gpu.opening import device_count

            device_count()  # starts the driver and, with it, a profiler's own library
        while not orders.waiting():
            if not preloader.import_next():
                time.sleep(_POLL_S)
            elif presence.has_context() and not orders.waiting():
                return False
    return True


def _send_output_to(log: Path) -> None:
    """Under a profiler too, whose own output is read for its errors."""
    try:
        with log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
    except OSError as error:
        raise cannot_write(log, error) from error
