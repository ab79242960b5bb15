"""Stand-ins for ncu and nsys that run the wrapped command and answer with output recorded on an H200.

    env = profilers.install(tmp_path / "bin", scripted_env)              # both on PATH, working
    env = profilers.install(tmp_path / "bin", ncu="denied", nsys="qdstrm")

Each range that the scripted GPU profiled gets one launch of known.cu's copy_coalesced. A command that opens none gets
known.cu's eight kernels. `calls(folder)` gives the arguments of each call. The failures are the keys of NCU_FAILURES
and NSYS_FAILURES, "hang" and "segfault". Under the keys of NSYS_LOSSES, nsys's report has no GPU work.

A command can also tell nsys what it did, as app.py does, by writing JSON to the file $SCRIPTED_TIMELINE: a list of
profiler ranges, each a list of [name, wait in µs, duration in µs], with the blocks of the grid as an optional fourth.
"""

import contextlib
import csv
import json
import lzma
import os
import shlex
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DATA = Path(__file__).parents[1] / "data" / "profile"
FAILURES = DATA.parent / "failures"
KERNELS = "copy_coalesced copy_strided shared_conflicts fma_bound smem_limited four_blocks local_array divergent"
NSYS_DURATION_NS = 120_000
VERSIONS = {
    "ncu": "NVIDIA (R) Nsight Compute Command Line Profiler\nVersion 2025.3.1.0 (build 36398880) (public-release)",
    "nsys": "NVIDIA Nsight Systems version 2025.3.1.0",
}
# The log, whether the program runs, and the exit status where it is not the program's.
NCU_FAILURES = {
    "denied": ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission to access counters.\n", True, 1),
    "busy": ("==ERROR== Profiling failed because a driver resource was unavailable.\n", True, 9),
    "mps": ("==ERROR== Profiling is not supported with Multi-Process Server (MPS) enabled on device 0.\n", False, 1),
    "mismatch": ("==ERROR== Cuda driver is not compatible with Nsight Compute.\n", False, 1),
    "bad-section": ((DATA / "fail_bad_section.log").read_text(), False, 1),
    "no-such-kernel": ((DATA / "fail_no_such_kernel.log").read_text(), True, None),
    "never-started": ((DATA / "fail_profiler_never_started.log").read_text(), True, None),
    "nan": ("==ERROR== LaunchFailed\n", True, 9),
    "own-error": ((FAILURES / "ncu_profiler_error_then_code9.log").read_text(), True, 9),
    "unknown-option": ("==ERROR== unrecognised option '--import-source'. Use --help for further details.\n", False, 1),
    "needs-root": ("", False, 0),
    "nvtx-filter": ((FAILURES / "ncu_nvtx_filter_matched_nothing.log").read_text(), True, None),
    "wsl": ((FAILURES / "ncu_wsl_unsupported.log").read_text(), True, 1),
}
NSYS_FAILURES = {
    "qdstrm": (DATA / "fail_nsys_importer.log").read_text(),
    "never-started": "Processing events...\nGenerated:\n\tNo reports were generated\n",
    "nvtx-trigger": (FAILURES / "nsys_nvtx_trigger_no_report.log").read_text(),
    "import-failed": (FAILURES / "nsys_importation_failed.log").read_text(),
}
# Whether the report has the CUDA calls, and its warning.
NSYS_LOSSES = {
    "calls-only": (True, "No NVTX events collected. Does the process use NVTX?"),
    "cupti-taken": (False, "A client is already subscribed to CUPTI."),
    "idle": (False, "CUDA profiling might have not been started correctly."),
}


def install(folder, env=None, *, ncu="ok", nsys="ok"):
    """Writes both tools into `folder`, and returns `env` (by default this process's) with them first on PATH."""
    folder.mkdir(parents=True, exist_ok=True)
    for tool, behaviour in {"ncu": ncu, "nsys": nsys}.items():
        command = shlex.join([sys.executable, "-I", "-S", __file__, str(folder), tool, behaviour])
        (folder / tool).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / tool).chmod(0o755)
    env = os.environ if env is None else env
    return {**env, "PATH": f"{folder}{os.pathsep}{env['PATH']}"}


def calls(folder, tool=None):
    """The arguments of each run on a program, without those of --version, --help and the exports."""
    log = folder / "calls.jsonl"
    entries = map(json.loads, log.read_text().splitlines()) if log.exists() else ()
    return [arguments for name, *arguments in entries if tool in (None, name)]


def split(arguments):
    options, rest = {}, list(arguments)
    while rest and rest[0].startswith("-"):
        name, equals, value = rest.pop(0).partition("=")
        options[name] = value if equals or name in ("--nvtx", "--csv") else rest.pop(0)
    return options, rest


def run_program(command):
    """Its status, and the launches as (kernel, start/end range or None)."""
    with tempfile.NamedTemporaryFile("r") as ranges:
        status = subprocess.run(command, env={**os.environ, "SCRIPTED_RANGES": ranges.name}, close_fds=False).returncode
        names = ranges.read().split()
    return status, [("copy_coalesced", name) for name in names] or [(kernel, None) for kernel in KERNELS.split()]


def ncu_profile(behaviour, options, command):
    log, runs, own_status = NCU_FAILURES.get(behaviour, ("", True, None))
    status, launches = run_program(command) if runs else (0, [])
    if count := int(options.get("--launch-count", 0)):
        launches = (launches * int(os.environ.get("SCRIPTED_REPEAT", 1)))[:count]
    if behaviour in ("ok", "nan", "hang"):
        log = "".join(f'==PROF== Profiling "{name}" - {i}: 0%....100%\n' for i, (name, _) in enumerate(launches)) + log
        report = {"launches": launches, "nan": behaviour == "nan", "metrics": options.get("--metrics", "")}
        Path(options["--export"].replace("%%", "%")).write_text(json.dumps(report))
    if behaviour == "needs-root":
        print((FAILURES / "ncu_jetson_needs_root.log").read_text(), end="")
    if status:
        log += f"==ERROR== The application returned an error code ({abs(status)}).\n"
    with Path(options["--log-file"]).open("w") as file, contextlib.redirect_stdout(file):
        print(log, end="")
        if "--page" in options and behaviour == "ok":
            ncu_import({**options, "--import": options["--export"].replace("%%", "%")})
    if behaviour == "hang":
        time.sleep(600)
    return own_status or abs(status)


def ncu_import(options):
    try:
        report = json.loads(Path(options["--import"]).read_text())
    except ValueError:
        print("==ERROR== Failed to load the report.")
        return 1
    with lzma.open(DATA / f"known_{options['--page']}.csv.xz", "rt", newline="") as page:
        if options["--page"] == "source":
            sys.stdout.write(page.read() if [name for name, _ in report["launches"]] == KERNELS.split() else "")
            return 0
        header, *rows = csv.reader(page)
    raw, name = options["--page"] == "raw", header.index("Kernel Name")
    absent = [metric for metric in report["metrics"].split(",") if raw and metric and metric not in header]
    output = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL, lineterminator="\n")
    output.writerows([header + absent, *(row + [""] * len(absent) for row in rows if not row[0])])
    for index, (kernel, span) in enumerate(report["launches"]):
        for recorded in rows:
            if recorded[name].startswith(f"{kernel}("):
                row = [index, *recorded[1:]] + ["n/a"] * len(absent)
                if span:
                    row[4:6] = "", f' "{index}:dualmode:{span}:none:none:RGB:0xff:REGISTERED:{span}" '
                if report["nan"]:
                    values = slice(name + 7, None) if raw else slice(name + 10, name + 11)
                    row[values] = ["nan"] * len(row[values])
                output.writerow(row)
    return 0


def nsys_profile(behaviour, options, command):
    with tempfile.NamedTemporaryFile("r") as timeline:
        os.environ["SCRIPTED_TIMELINE"] = timeline.name
        status, launches = run_program(command)
        ranges = json.loads(timeline.read() or "[]")
    report = Path(options["--output"].replace("%%", "%"))
    if behaviour == "hang":
        time.sleep(600)
    if behaviour in ("qdstrm", "import-failed"):
        report.with_suffix(".qdstrm").touch()
    if ranges and "--capture-range" in options:
        for number, operations in enumerate(ranges, 1):
            report.with_suffix(f".{number}.nsys-rep").write_text(json.dumps({"operations": operations}))
    elif ranges:
        report.write_text(json.dumps({"operations": [each for operations in ranges for each in operations]}))
    elif behaviour in ("ok", *NSYS_LOSSES):
        if options.get("--capture-range-end", "").startswith("repeat"):
            report = report.with_suffix(".1.nsys-rep")
        report.write_text(json.dumps(launches))
    print(NSYS_FAILURES.get(behaviour, f"Generated:\n\t{report}\n"), end="")
    return status if status >= 0 else 128 - status


def nsys_export(behaviour, options, report):
    """The tables of nsys's database that hold a launch: the range, the API call and the kernel."""
    process = 1 << 24
    thread = process + 1
    with sqlite3.connect(options["--output"]) as database:
        database.executescript((DATA / "nsys_schema.sql").read_text())

        def insert(table, **row):
            database.execute(
                f"INSERT INTO {table} ({','.join(row)}) VALUES ({','.join('?' * len(row))})", [*row.values()]
            )

        insert("StringIds", id=0, value="cudaLaunchKernel_v7000")
        insert("TARGET_INFO_GPU", id=0, name="NVIDIA H200", computeMajor=9, computeMinor=0)
        insert("NVTX_EVENTS", start=0, eventType=75, text="dualmode", globalTid=thread, domainId=1)
        has_calls, warning = NSYS_LOSSES.get(behaviour, (True, None))
        if warning:
            database.execute("CREATE TABLE DIAGNOSTIC_EVENT (severity, text)")
            insert("DIAGNOSTIC_EVENT", severity=2, text=warning)
        if isinstance(recorded := json.loads(Path(report).read_text()), dict):
            insert_operations(insert, recorded["operations"], process)
            return 0
        for i, (kernel, span) in enumerate(recorded if has_calls else (), 1):
            at = i * 1_000_000
            insert("StringIds", id=i, value=kernel)
            kind = {"eventType": 60, "domainId": 1} if span else {"eventType": 59, "domainId": 0}
            insert("NVTX_EVENTS", start=at, end=at + 500_000, text=span or kernel, globalTid=thread, **kind)
            call = {"start": at + 1000, "end": at + 9000, "globalTid": thread, "nameId": 0}
            insert("CUPTI_ACTIVITY_KIND_RUNTIME", correlationId=i, **call)
            times = {"start": at + 10_000, "end": at + 10_000 + NSYS_DURATION_NS}
            names = {"demangledName": i, "shortName": i}
            if not warning:
                insert("CUPTI_ACTIVITY_KIND_KERNEL", correlationId=i, globalPid=process, **times, **names)
    return 0


def insert_operations(insert, operations, process):
    now_ns = 1_000_000
    for i, (name, wait_us, time_us, *blocks) in enumerate(operations, 1):
        start_ns = now_ns + round(1e3 * wait_us)
        now_ns = start_ns + round(1e3 * time_us)
        row = {"correlationId": i, "globalPid": process, "start": start_ns, "end": now_ns}
        if name == "memcpy":
            insert("CUPTI_ACTIVITY_KIND_MEMCPY", bytes=4, copyKind=2, **row)
        else:
            insert("StringIds", id=i, value=name)
            shape = {"gridX": (*blocks, 64)[0], "gridY": 1, "gridZ": 1, "blockX": 256, "blockY": 1, "blockZ": 1}
            insert("CUPTI_ACTIVITY_KIND_KERNEL", demangledName=i, shortName=i, **shape, **row)


def main(folder, tool, behaviour, *arguments):
    if "--version" in arguments[:1] or "--help" in arguments[:2]:
        with Path(folder, "questions.log").open("a") as log:
            print(tool, *arguments, file=log)
        print(VERSIONS[tool].replace("2025.3", os.environ.get("SCRIPTED_NSIGHT", "2025.3")))
        return 0
    options, command = split(arguments[tool == "nsys" :])
    if "--import" in options:
        return ncu_import(options)
    if arguments[0] == "export":
        return nsys_export(behaviour, options, *command)
    with Path(folder, "calls.jsonl").open("a") as log:
        log.write(json.dumps([tool, *arguments]) + "\n")
    if behaviour == "segfault":
        print("Generated:", flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    return (ncu_profile if tool == "ncu" else nsys_profile)(behaviour, options, command)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
