"""What one Slurm job runs: a share of the cases, straight into the run folder. Run again, it does only the rest."""

import signal
from pathlib import Path

from dualmode.errors import DualmodeError
from dualmode.runs.folder import RunFolder
from dualmode.sweep.entries import Done, Refused
from dualmode.sweep.events import Event
from dualmode.sweep.journal import Journal
from dualmode.sweep.request import Request
from dualmode.sweep.supervisor.devices import find_slots
from dualmode.sweep.supervisor.host import WorkerHost, shared_folder
from dualmode.sweep.supervisor.stages import run_stages
from dualmode.sweep.supervisor.standby import Standbys
from dualmode.sweep.supervisor.supervisor import Supervisor

ShardEntry = Event | Done | Refused


def run_shard(request: Request, folder: Path, journal_path: Path, gpu_models: tuple[str, ...]) -> None:
    assert request.slurm
    # submitit ignores SIGTERM, but a job that is cancelled or pre-empted must not blame its case for the lost worker.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    journal: Journal[ShardEntry] = Journal(journal_path, ShardEntry)
    try:
        with shared_folder() as shared, Standbys() as standbys:
            scratch, host = journal_path.parent, WorkerHost(shared)
            supervisor = Supervisor(
                request, RunFolder(folder), scratch, gpu_models, journal.write, lambda machine: None, host, standbys
            )
            run_stages(supervisor, find_slots(supervisor, list(range(request.slurm.gpu_count or 1))))
    except DualmodeError as error:
        journal.write(Refused(str(error), error.exit_status))
    else:
        journal.write(Done())
