"""nsys does not trace a process that is forked without exec."""

import subprocess
import sys
import threading

import pytest

from dualmode.exports.readers import read_export
from dualmode.profiling.forks import untraced
from dualmode.profiling.program import ProgramRequest, profile_program
from dualmode.runs.folder import RunFolder
from dualmode.runs.settings import ProfileSettings

WITHOUT_GPU = """
import multiprocessing, os, sys, threading, time
from pathlib import Path

def start_thread(name):
    thread = threading.Thread(target=time.sleep, args=(60,), daemon=True)
    thread.start()
    time.sleep(0.1)
    Path(f"/proc/self/task/{thread.native_id}/comm").write_text(name)

def work(name):
    start_thread(name)
    Path(sys.argv[0]).with_name("worker.pid").write_text(str(os.getpid()))
    time.sleep(0.6)

if __name__ == "__main__":
    method, in_parent, in_worker = sys.argv[1:]
    start_thread(in_parent)
    if method == "daemon":
        if not os.fork():
            os.setsid()
            os.fork() or work(in_worker)
            os._exit(0)
        time.sleep(1)
    else:
        worker = multiprocessing.get_context(method).Process(target=work, args=(in_worker,))
        worker.start()
        worker.join()
"""
UNTIL_A_WORKER_RUNS = """
import sys, time
from pathlib import Path

while not Path(sys.argv[0]).with_name("worker.pid").exists():
    time.sleep(0.05)
time.sleep(0.3)
"""
ON_GPU = """
import multiprocessing, sys, threading, time

def launch(name):
    import cupy as cp
    cp.RawKernel(f'extern "C" __global__ void {name}() {{}}', name)((1,), (32,), ())
    cp.cuda.Device().synchronize()

def load():
    thread = threading.Thread(target=time.sleep, args=(1,))
    thread.start()
    thread.join()

def in_worker(method, target, *arguments):
    worker = multiprocessing.get_context(method).Process(target=target, args=arguments)
    worker.start()
    worker.join()
    assert worker.exitcode == 0

if __name__ == "__main__":
    if sys.argv[1] == "loader":
        launch("in_parent")
        in_worker("fork", load)
    else:
        in_worker("spawn" if sys.argv[1] == "spawn" else "fork", launch, "in_worker")
        if sys.argv[1] != "alone":
            launch("in_parent")
"""
CONTEXT = "cuda-EvtHandlr"


@pytest.fixture
def profile(tmp_path):
    def run(source, *arguments, tool="nsys"):
        (tmp_path / "app.py").write_text(source)
        command = (sys.executable, str(tmp_path / "app.py"), *arguments)
        request = ProgramRequest(command=command, tool=tool, settings=ProfileSettings(from_start=True), timeout_s=120)
        return profile_program(request, RunFolder(tmp_path / "run"))

    return run


def notes(result):
    return {note.code: note for note in result.run.profiles[0].record.notes}


@pytest.mark.parametrize("method", ["fork", "forkserver", "daemon"])
def test_a_forked_process_that_starts_cuda_gets_a_warning(stand_ins, profile, tmp_path, method):
    stand_ins()
    result = profile(WITHOUT_GPU, method, "other", CONTEXT)
    (note,) = notes(result).values()
    assert (result.error, note.code, note.level) == (None, "forked-worker", "warning")
    assert f"(pid {(tmp_path / 'worker.pid').read_text()})" in note.evidence and "spawn" in note.advice
    assert "dualmode-forks" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("nsys", ("fork", CONTEXT, "pt_data_worker")),  # forked after CUDA had started
        ("nsys", ("spawn", "other", CONTEXT)),
        ("ncu", ("fork", "other", CONTEXT)),
    ],
)
def test_other_workers_get_none(stand_ins, profile, tool, arguments):
    stand_ins()
    result = profile(WITHOUT_GPU, *arguments, tool=tool)
    assert (result.error, notes(result)) == (None, {})


def test_another_programs_worker_gets_none(stand_ins, profile, tmp_path):
    stand_ins()
    (tmp_path / "other.py").write_text(WITHOUT_GPU)
    with subprocess.Popen([sys.executable, tmp_path / "other.py", "fork", "other", CONTEXT]):
        result = profile(UNTIL_A_WORKER_RUNS)
    assert (result.error, notes(result)) == (None, {})


def test_it_is_the_cause_when_nothing_was_traced(stand_ins, profile):
    stand_ins(nsys="never-started")
    result = profile(WITHOUT_GPU, "fork", "other", CONTEXT)
    assert list(notes(result)) == ["nothing-traced", "forked-worker"]
    assert "forked process" in str(result.error) and "spawn" in str(result.error)
    assert "no work" not in str(result.error)


@pytest.mark.nsight
@pytest.mark.parametrize(("in_worker", "codes"), [(CONTEXT, ["forked-worker"]), ("other", [])])
def test_the_worker_is_found_below_the_real_nsys(profile, in_worker, codes):
    assert list(notes(profile(WITHOUT_GPU, "fork", "other", in_worker))) == ["nothing-traced", *codes]


def test_a_process_is_traced_if_any_timeline_has_its_gpu_work(tmp_path):
    header = "Kind,Start (ns),Duration (ns),PID,Name\n"
    (tmp_path / "1.csv").write_text(f"{header}kernel,1,2,7,k\napi,1,2,8,cudaFree\n")
    (tmp_path / "2.csv").write_text(f"{header}memory,1,2,9,memset\n")
    assert untraced({7, 8, 9, 10}, sorted(tmp_path.glob("*.csv"))) == [8, 10]


@pytest.mark.gpu
@pytest.mark.nsight
@pytest.mark.parametrize(
    ("case", "kernels", "codes"),
    [
        ("fork", {"in_parent"}, ["forked-worker"]),
        ("alone", set(), ["nothing-traced", "forked-worker"]),
        ("spawn", {"in_parent", "in_worker"}, []),
        ("loader", {"in_parent"}, []),
    ],
)
def test_a_workers_kernel_is_listed_or_said_to_be_missing(profile, case, kernels, codes):
    result = profile(ON_GPU, case)
    stored = result.run.profiles[0]
    listed = {name for export in stored.record.exports for name in read_export(stored.folder / export).launches.kernel}
    assert (listed, [code for code in notes(result) if code != "tool-passed-over"]) == (kernels, codes)
