"""Requests for the workloads of workloads.py, and a light parent process that the tests can kill."""

import pickle
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from dualmode.errors import DualmodeError
from dualmode.results.status import exit_status
from dualmode.runs.names import case_id
from dualmode.runs.records import CaseSpec, WorkloadInfo
from dualmode.sweep.execute import execute
from dualmode.sweep.request import Request

WORKLOADS = Path(__file__).with_name("workloads.py")


def request(folder, *does, workload="single", **options):
    params = [{"n": n, "does": act} for n, act in enumerate(does)]
    return Request(
        workloads=(WorkloadInfo(name=workload, target=f"{WORKLOADS}:{workload}", source_hash="1"),),
        cases=tuple(CaseSpec(id=case_id(workload, values), workload=workload, params=values) for values in params),
        folder=folder,
        **options,
    )


def start(asked, env=None):
    parent = subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=env)
    with parent.stdin:
        pickle.dump(asked, parent.stdin)
    parent.stdin = None
    return parent


def wait_for(condition, limit_s=90):
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.003)
    return value


def alive(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


def processes_of(folder):
    """The workers and their guards, as {pid: is a worker}."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if f"{folder}/".encode() in (line := path.read_bytes()):
                found[int(path.parent.name)] = b"guard.py" not in line
    return found


def statuses(run):
    return [[row.status for row in record.measurements] for record in run.cases]


if __name__ == "__main__":
    try:
        sys.exit(exit_status(execute(pickle.load(sys.stdin.buffer), lambda event: print(event, file=sys.stderr))))
    except DualmodeError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
