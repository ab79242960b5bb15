"""`--watch` on the scripted GPU. Each edit sets the kernel's duration, so a time shows which code was measured."""

import json
import os
import signal

import pytest

from tests.scripted import profilers
from tests.sweep.driver import WORKLOADS, alive, processes_of, wait_for
from tests.sweep.watching import times_us, watching, write

pytestmark = pytest.mark.usefixtures("builds")

WORK = """
    import dualmode as dm
    from kernel import run
    from tests.scripted import gpu

    @dm.workload
    def work():
        x, y = dm.fill(8192, "float32"), dm.fill(8192, "float32")
        return dm.Case(run, (x,), (y,), reference=lambda x: x.copy())
"""
KERNEL = """
    from tests.scripted import gpu
    {top}

    def run(x, y):
        def copy():
            y[:] = {result}
        {before}
        gpu.launch({us}, copy)
"""
COUNTED = """
    import os
    with open("imports", "a") as file:
        print(os.getpid(), file=file)
    US = int(os.environ.get("LIBRARY_US", 2000))
"""


def kernel(us=2000, result="x", before="", top=""):
    return KERNEL.format(us=us, result=result, before=before, top=top)


def watch_in(folder, files, *arguments):
    files = {"work.py": WORK, "site-packages/library.py": COUNTED, **files}
    return watching(folder, files, *arguments or ("bench", "work.py"), libraries=[folder / "site-packages"])


def about(*times):
    return pytest.approx(list(times), rel=0.01)


def test_each_save_is_measured_against_the_last_good_run_whatever_went_wrong_between(tmp_path):
    with watch_in(tmp_path, {"kernel.py": kernel(top="import library")}) as watch:
        first = watch.until()
        assert (times_us(first), "Against" in first) == (about(2000), False)

        faster = watch.save("kernel.py", kernel(1000, top="import library"))
        assert "Saved: kernel.py" in faster
        assert "last good run, runs/1: 1 faster" in faster and "2.00 ms → 1.00 ms, -50.0%" in faster

        for said, mistake in {
            "SyntaxError": {"us": "("},
            "work: wrong": {"result": "x + 1"},
            "gpu-fault": {"before": "gpu.fault()"},
            "SIGSEGV": {"before": "import ctypes; ctypes.string_at(8)"},
        }.items():
            output = watch.save("kernel.py", kernel(**mistake, top="import library"))
            assert (said in output, times_us(output)) == (True, []), output

        slower = watch.save("kernel.py", kernel(3000, top="import library"))
        assert "last good run, runs/2: 1 slower" in slower and "1.00 ms → 3.00 ms" in slower
        os.link(tmp_path / "site-packages/library.py", tmp_path / "in-another-environment")
        assert "1 same" in watch.save("work.py", WORK)
    assert watch.process.returncode == 130
    assert len((tmp_path / "imports").read_text().split()) == 2, "the first worker and the server"
    assert (tmp_path / "runs/2/report.html").is_file()


@pytest.mark.parametrize("last_line", ["^Watching", ""], ids=["while it waits", "during a run"])
def test_it_ends_when_its_reader_has_gone_and_keeps_the_run(tmp_path, last_line):
    with watch_in(tmp_path, {"kernel.py": kernel()}) as watch:
        watch.until(last_line)
        watch.process.stdout.close()
        assert watch.process.wait(60) == 0
    assert (tmp_path / "runs/1/report.html").is_file()


def test_an_edit_that_the_bytecode_cache_would_miss_is_timed_and_profiled(tmp_path, monkeypatch):
    def version(us):
        return kernel(us, top=f"print({us}, file=open('versions', 'a'), flush=True)")

    monkeypatch.setenv("PATH", profilers.install(tmp_path / "bin")["PATH"])
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    write(tmp_path, {"kernel.py": version(2000)})
    os.utime(tmp_path / "kernel.py", (1e9, 1e9))
    with watch_in(tmp_path, {}, "run", "work.py") as watch:
        watch.until()
        write(tmp_path, {"next.py": version(4000)})
        os.utime(tmp_path / "next.py", (1e9, 1e9))
        (tmp_path / "next.py").replace(tmp_path / "kernel.py")
        assert times_us(watch.until()) == about(4000)
    assert (tmp_path / "versions").read_text().split() == ["2000"] * 4 + ["4000"] * 4


def test_a_module_that_is_imported_only_as_the_kernel_runs_is_watched(tmp_path):
    late = "__import__('parts.size').size.US"
    with watch_in(tmp_path, {"kernel.py": kernel(late), "parts/size.py": "US = 2000"}) as watch:
        watch.until()
        assert times_us(watch.save("parts/size.py", "US = 5000")) == about(5000)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (
            {"kernel.py": kernel("library.US", top="import os; os.environ['LIBRARY_US'] = '3000'; import library")},
            "before the imports in kernel.py changed",
        ),
        ({"site-packages/library.py": "US = 3000"}, "library.py changed"),
        ({"library.py": "US = 3000"}, "library.py now hides the package library"),
        (
            {"kernel.py": kernel("2000 if 'library' in sys.modules else 3000", top="import sys")},
            "library is no longer imported",
        ),
    ],
)
def test_a_library_that_would_now_be_imported_differently_is_imported_again(tmp_path, files, reason):
    original = kernel("library.US", top="import library")
    with watch_in(tmp_path, {"kernel.py": original}) as watch:
        watch.until()
        assert times_us(watch.save("kernel.py", original)) == about(2000)
        write(tmp_path, {"kernel.py": original} | files)
        output = watch.until()
        assert (times_us(output), reason in output) == (about(3000), True), output
        assert "imports-outdated" not in watch.save("work.py", WORK)


SET = "os.environ['LIBRARY_US'] = '{}'"
COMPUTED = "import os; WANTED = {}; os.environ['LIBRARY_US'] = str(WANTED); import library"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"top": "import os, library; " + SET.format(3000)}, {"top": f"import os; {SET.format(3000)}; import library"}),
        ({"top": COMPUTED.format(2000)}, {"top": COMPUTED.format(3000)}),
        tuple({"before": f"import os; {SET.format(us)}; import library"} for us in (2000, 3000)),
        tuple({"before": COMPUTED.format(us)} for us in (2000, 3000)),
        ({"top": "import library, copier"}, {"top": "import library; library.US = 3000; import copier"}),
    ],
)
def test_an_edit_of_what_comes_before_an_import_is_measured(tmp_path, old, new):
    us = "copier.US" if "copier" in str(old) else "library.US"
    files = {"kernel.py": kernel(us, **old), "site-packages/copier.py": "from library import US"}
    with watch_in(tmp_path, files) as watch:
        assert times_us(watch.until()) == about(2000)
        assert times_us(watch.save("kernel.py", kernel(us, **new))) == about(3000)
        again = watch.save("work.py", WORK)
        assert (times_us(again), "imports-outdated" in again) == (about(3000), False)


def test_an_effect_after_the_imports_costs_no_new_imports_when_the_kernel_is_edited(tmp_path):
    top = "import library; library.US = 1"
    with watch_in(tmp_path, {"kernel.py": kernel(top=top)}) as watch:
        watch.until()
        assert "SyntaxError" in watch.save("kernel.py", kernel("(", top=top))
        assert times_us(watch.save("kernel.py", kernel(3000, top=top, before="str(x)"))) == about(3000)
    assert len((tmp_path / "imports").read_text().split()) == 2


def test_a_fault_in_the_first_of_two_targets_costs_its_own_case(tmp_path):
    other = WORK.replace("from kernel", "from second").replace("def work", "def other")
    files = {"kernel.py": kernel(top="import library"), "second.py": kernel(3000), "other.py": other}
    with watch_in(tmp_path, files, "bench", "work.py", "other.py") as watch:
        watch.until()
        output = watch.save("kernel.py", kernel(top="import library", before="gpu.fault()"))
        assert (times_us(output), "gpu-fault" in output, "imports-outdated" in output) == (about(3000), True, False)


def test_a_librarys_temporary_folder_lasts_and_a_runs_own_does_not(tmp_path):
    folder = "import tempfile\nfolder = tempfile.TemporaryDirectory(dir='.', prefix='{}')"
    text = kernel(top="import os, keeper, own", before="os.listdir(keeper.folder.name)")
    files = {"kernel.py": text, "site-packages/keeper.py": folder.format("kept"), "own.py": folder.format("own-")}
    with watch_in(tmp_path, files) as watch:
        watch.until()
        assert [times_us(watch.save("work.py", WORK)) for _ in range(2)] == [about(2000)] * 2
        assert not list(tmp_path.glob("own-*"))


def test_a_source_file_whose_path_is_put_together_is_watched(tmp_path):
    text = kernel("int((Path('csrc') / 'ops' / 'k.cu').read_text())", top="from pathlib import Path")
    with watch_in(tmp_path, {"kernel.py": text, "csrc/ops/k.cu": "2000"}) as watch:
        watch.until()
        assert times_us(watch.save("csrc/ops/k.cu", "3000")) == about(3000)


def test_a_link_that_is_pointed_at_an_earlier_version_is_a_save(tmp_path):
    (tmp_path / "kernel.py").symlink_to("v2000.py")
    with watch_in(tmp_path, {f"v{us}.py": kernel(us) for us in (2000, 3000)}) as watch:
        watch.until()
        for us in (3000, 2000):
            (tmp_path / "next").symlink_to(f"v{us}.py")
            (tmp_path / "next").replace(tmp_path / "kernel.py")
            assert times_us(watch.until()) == about(us)


def test_a_library_that_starts_a_thread_has_it_in_every_run(tmp_path):
    threaded = (
        "import threading, time\n(thread := threading.Thread(target=time.sleep, args=[600], daemon=True)).start()"
    )
    text = kernel("2000 if threaded.thread.is_alive() else 1000", top="import library, threaded")
    with watch_in(tmp_path, {"kernel.py": text, "site-packages/threaded.py": threaded}) as watch:
        watch.until()
        assert [times_us(watch.save("work.py", WORK)) for _ in range(2)] == [about(2000)] * 2


def test_a_save_during_a_run_stops_it_and_only_the_new_code_is_reported(tmp_path):
    stuck = kernel(before="open('running', 'w').close(); import time; time.sleep(600)")
    with watch_in(tmp_path, {"kernel.py": stuck}) as watch:
        wait_for((tmp_path / "running").exists)
        output = watch.save("kernel.py", kernel(4000))
        assert (times_us(output), "the current run was stopped" in output) == (about(4000), True)
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["1"]


def test_a_file_that_the_workload_writes_itself_does_not_keep_it_from_ending(tmp_path):
    top = "import time; open('made.py', 'w').write(f'AT = {time.time()}'); import made"
    with watch_in(tmp_path, {"kernel.py": kernel(top=top)}) as watch:
        watch.until()
        output = watch.save("kernel.py", kernel(3000, top=top))
        assert (times_us(output), "file-generated: made.py" in output) == (about(3000), True)


def test_a_module_that_is_saved_after_its_import_stops_any_number_of_runs(tmp_path):
    with watch_in(tmp_path, {"kernel.py": kernel(before="import time; time.sleep(600)")}) as watch:
        watch.until(r"^\[timing]")
        for n in range(4):
            write(tmp_path, {"kernel.py": kernel(before=f"open('at{n}', 'w').close(); import time; time.sleep(600)")})
            wait_for((tmp_path / f"at{n}").exists, 30)
        assert times_us(watch.save("kernel.py", kernel(4000))) == about(4000)


def test_a_file_that_is_always_saved_while_the_profilers_work_stops_each_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", profilers.install(tmp_path / "bin", ncu="hang")["PATH"])
    with watch_in(tmp_path, {"kernel.py": kernel()}, "run", "work.py") as watch:
        watch.until(r"^\[ncu]")
        for us in (3000, 4000, 5000, 6000):
            assert times_us(watch.save("kernel.py", kernel(us), r"^\[ncu]")) == about(us)


def test_a_file_named_like_a_module_that_every_worker_has_costs_no_new_imports(tmp_path):
    with watch_in(
        tmp_path, {"tools/work.py": WORK, "tools/kernel.py": kernel(), "tools/json.py": ""}, "bench", "tools/work.py"
    ) as watch:
        watch.until()
        assert "imports-outdated" not in watch.save("tools/work.py", WORK)


def test_a_watch_may_begin_with_a_file_that_does_not_load(tmp_path):
    with watch_in(tmp_path, {}) as watch:
        assert "No module named 'kernel'" in watch.until()
        assert times_us(watch.save("kernel.py", kernel())) == about(2000)


def test_run_gives_the_change_before_the_profilers_start(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", profilers.install(tmp_path / "bin")["PATH"])
    with watch_in(tmp_path, {"kernel.py": kernel()}, "run", "work.py") as watch:
        watch.until()
        output = watch.save("kernel.py", kernel(1000))
        assert output.index("1 faster") < output.index("[nsys]")
    records = (json.loads(path.read_text()) for path in tmp_path.glob("runs/2/profiles/*/profile.json"))
    assert [record["status"] for record in records] == ["ok"] * 3


def test_neither_the_server_nor_a_forked_worker_outlives_a_killed_watch(tmp_path):
    with watch_in(tmp_path, {"kernel.py": kernel(top="import library")}) as watch:
        watch.until()
        stuck = "import os, time; print(os.getpid(), file=open('imports', 'a'), flush=True); time.sleep(600)"
        write(tmp_path, {"kernel.py": kernel(top="import library", before=stuck)})
        pids = wait_for(lambda: len(found := (tmp_path / "imports").read_text().split()) == 3 and found)
        watch.process.send_signal(signal.SIGKILL)
        wait_for(lambda: not any(map(alive, pids)) and not processes_of(tmp_path), 15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gemm"], "a built-in workload has none"),
        ([WORKLOADS, "-o", "old", "--resume"], "--watch cannot be used with --resume"),
        ([WORKLOADS, "--slurm"], "--watch cannot be used with --slurm"),
        ([WORKLOADS, "--devices", "x"], "--devices takes all, or CUDA indices"),
        (["absent.py"], "There is no file absent.py"),
    ],
)
def test_what_cannot_be_watched_is_refused(dualmode_cli, arguments, message):
    done = dualmode_cli("bench", *arguments, "--watch")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_without_a_gpu_it_ends_at_once(tmp_path, dualmode_cli):
    write(tmp_path, {"work.py": WORK, "kernel.py": kernel()})
    done = dualmode_cli("bench", "work.py", "--watch", env={"SCRIPTED_GPUS": "0"})
    assert (done.returncode, "There is no GPU" in done.stderr) == (3, True), done.stderr
