"""Run folders for the tests: records made here, beside real ncu exports of the nine reference cases."""

import csv
import io
import itertools
import lzma
import random
import re
from pathlib import Path

from dualmode.results.model import RunSet
from dualmode.runs.folder import RunFolder
from dualmode.runs.names import RANGE_PREFIX, case_id, range_name
from dualmode.runs.records import (
    Axis,
    CaseRecord,
    CaseSpec,
    Check,
    Device,
    Machine,
    Manifest,
    Measurement,
    Note,
    ProfiledCase,
    ProfileRecord,
    Samples,
    Telemetry,
    Work,
    WorkloadInfo,
)

DATA = Path(__file__).parents[1] / "data"
H200 = Machine(
    host="node-1",
    device=Device(
        name="NVIDIA H200",
        uuid="GPU-0",
        compute_capability=(9, 0),
        sm_count=132,
        l2_bytes=60 << 20,
        memory_bytes=140 << 30,
        max_sm_clock_mhz=1980,
        memory_clock_mhz=3201,
        memory_bus_bits=6016,
        power_limit_w=700,
    ),
    versions={"driver": "580.1", "cuda": "13.0"},
)
GEMM = WorkloadInfo(name="gemm", target="gemm", axes=(Axis(name="size", kind="int", values=(), sets=("m", "n", "k")),))
TOOLS = {"counters": "ncu", "trace": "nsys", "cache": "ncu"}


def spec(workload="axpy", label=None, **params):
    return CaseSpec(id=case_id(workload, params), workload=workload, params=params, label=label)


def samples(time_us, count=21, noise=0.002, clock_mhz=1980.0, start_s=0.0):
    """Their median is exactly `time_us`."""
    times = [time_us * (1 + noise * (2 * step / (count - 1) - 1)) for step in range(count)]
    random.Random(time_us).shuffle(times)
    at_s = tuple(start_s + 0.002 * step for step in range(count))
    return Samples(launches_each=10, time_us=tuple(times), at_s=at_s, clock_mhz=(clock_mhz,) * count)


def measurement(time_us=10.0, clock_mhz=1980.0, **fields):
    defaults = {
        "variant": "default",
        "regime": "burst",
        "status": "ok",
        "timer": "graph",
        "cache": "cold",
        "copies": 4,
        "operations": 1,
        "host_launch_us": 8.0,
        "samples": samples(time_us, clock_mhz=clock_mhz),
        "check": Check(verdict="passed", error=1e-7, tolerance=1e-5),
        "telemetry": Telemetry(sm_clock_mhz=1755, power_w=310, temperature_c=41),
    }
    return Measurement(**defaults | fields)


def record(case, *measurements, work=None, machine=H200):
    return CaseRecord(spec=case, machine=machine, work=work or Work(), measurements=measurements or (measurement(),))


def write_run(path, records, specs=None, **fields):
    folder = RunFolder(path)
    defaults = {"command": ("dualmode",), "machine": H200, "workloads": (GEMM,)}
    cases = tuple(specs or (each.spec for each in records))
    folder.write_manifest(
        Manifest(dualmode_version="0.1.0", created="2026-01-02T03:04:05+00:00", cases=cases, **defaults | fields)
    )
    for each in records:
        folder.write_case(each)
    return folder


def add_profile(folder, purpose, text, specs, variants=("default",), **fields):
    place = folder.new_profile_folder(TOOLS[purpose], purpose)
    if text:
        (place / "export.csv").write_text(text)
    profiled = tuple(
        ProfiledCase(spec=case, status="ok", cache="cold", ranges={name: range_name(case, name) for name in variants})
        for case in specs
    )
    defaults = {"status": "ok", "machine": H200, "exports": ("export.csv",) if text else (), "cases": profiled}
    folder.write_profile(place, ProfileRecord(tool=TOOLS[purpose], purpose=purpose, **defaults | fields))
    return place


def nvtx(case, variant="default"):
    return RANGE_PREFIX + range_name(case, variant)


def _csv(rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return text.getvalue()


def range_cell(name):
    return f' "0:{name}:none:none:RGB:0xff:REGISTERED:{name.partition(":")[2]}" '


def ncu_export(launches):
    """A raw page from (range, kernel, duration in ns, further metrics)."""
    metrics = list(dict.fromkeys(name for *_, further in launches for name in further))
    header = ["ID", "Process ID", "Id:Domain:Start/Stop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"]
    rows = [[*header, "Kernel Name", "gpu__time_duration.sum", *metrics]]
    rows.append(["", "", "", "", "ns", *("byte" if "bytes" in name else "" for name in metrics)])
    for number, (name, kernel, duration_ns, further) in enumerate(launches):
        rows.append([number, 1, range_cell(name), kernel, duration_ns, *(further.get(m, "n/a") for m in metrics)])
    return _csv(rows)


def nsys_export(ranges):
    """A timeline from {range: [(name, start in ns from the range's, duration in ns[, stream])]}."""
    header = "Kind,Start (ns),Duration (ns),PID,TID,CorrId,Style,GridXYZ,BlockXYZ,Bytes (B),Device,CC,Strm,Name"
    rows, begin = [header.split(",")], 1000
    for name, operations in ranges.items():
        length = max(start + duration for _, start, duration, *_ in operations) + 1000
        rows.append(["range", begin, length, 1, 1, "", "StartEnd", "", "", "", "", "", "", name])
        for operation, start, duration, *stream in operations:
            call, memory = len(rows), operation.startswith("mem")
            rows.append(["api", begin + start + 1, 5, 1, 1, call, "", "", "", "", "", "", "", "cuLaunchKernel"])
            shape = ["", "", 4096] if memory else ["132 1 1", "256 1 1", ""]
            where = ["NVIDIA H200 (0)", "9.0", *(stream or [7]), operation]
            rows.append(
                ["memory" if memory else "kernel", begin + start + 100, duration, 1, "", call, "", *shape, *where]
            )
        begin += length + 1000
    return _csv(rows)


def recorded(name):
    return lzma.decompress((DATA / f"{name}.csv.xz").read_bytes()).decode()


def published(name):
    """One of the real runs in reports/."""
    return RunSet.of(RunFolder(DATA.parents[1] / "reports" / name).read())


def _axpy(n):
    return spec("axpy", n=n), Work(flops=2 * n, bytes=12 * n, math="fp32", input_bytes=8 * n, output_bytes=4 * n)


def _gemv(n):
    size = 4 * n * (n + 1)
    return spec("gemv", n=n), Work(
        flops=2 * n * n, bytes=size + 4 * n, math="fp32", input_bytes=size, output_bytes=4 * n
    )


def _gemm(n):
    work = Work(flops=2 * n**3, bytes=6 * n * n, math="fp16", input_bytes=4 * n * n, output_bytes=2 * n * n)
    return spec("gemm", m=n, n=n, k=n, dtype="fp16"), work


# The range in the recorded exports: the case, its work, and a plausible event time, nsys time and clock.
REFERENCE = {
    "axpy_16k": (*_axpy(1 << 14), 1.35, 1.44, 1980),
    "axpy_1m": (*_axpy(1 << 20), 4.40, 4.51, 1980),
    "axpy_64m": (*_axpy(1 << 26), 183.6, 184.0, 1980),
    "gemv_2048": (*_gemv(2048), 6.95, 7.04, 1980),
    "gemv_8192": (*_gemv(8192), 87.4, 88.6, 1980),
    "hgemm_256": (*_gemm(256), 2.86, 2.78, 1980),
    "hgemm_1024": (*_gemm(1024), 5.90, 5.98, 1930),
    "hgemm_2048": (*_gemm(2048), 24.4, 24.4, 1760),
    "hgemm_4096": (*_gemm(4096), 178.0, 177.1, 1580),
}


def renamed(name):
    """A recorded export of the reference cases, with the ranges that dualmode gives them."""
    return re.sub(r"probe:(\w+)", lambda match: nvtx(REFERENCE[match[1]][0]), recorded(f"report/{name}"))


def reference_run(path, cache="cases_cache_rotate"):
    kernels = [row[6] for row in csv.reader(io.StringIO(renamed("cases_raw")))][2:]
    cases = list(zip(REFERENCE.values(), kernels, strict=True))
    records = [
        record(case, measurement(time_us, clock, kernels=(kernel,)), work=work)
        for (case, work, time_us, _, clock), kernel in cases
    ]
    folder, specs = write_run(path, records), [each.spec for each in records]
    trace = {nvtx(case): [(kernel, 0, round(1000 * nsys_us))] for (case, _, _, nsys_us, _), kernel in cases}
    add_profile(folder, "counters", renamed("cases_raw"), specs, tool_version="2025.3.1")
    add_profile(folder, "trace", nsys_export(trace), specs, tool_version="2025.3.2")
    add_profile(folder, "cache", renamed(cache), specs)
    return folder


def _sustained(time_us, variant="default"):
    steps = range(60)
    clocks = tuple(1400 + 580 * 0.9**step for step in steps)
    settling = Samples(
        launches_each=10,
        time_us=tuple(time_us * 1400 / clock for clock in clocks),
        at_s=tuple(0.05 * step - 3 for step in steps),
        clock_mhz=clocks,
    )
    telemetry = Telemetry(power_w=690, temperature_c=68, throttle_reasons=("power-cap",))
    fields = {"settling": settling, "telemetry": telemetry, "joules_per_launch": 690e-6 * time_us}
    return measurement(time_us, 1400.0, variant=variant, regime="sustained", **fields)


def varied_run(path):
    """Variants, both regimes, a depth study, every status, and a profiler that was denied."""
    records = []
    for n, time_us in ((512, 4.1), (1024, 6.0), (1032, 9.5), (1152, 7.2), (2048, 24.4), (8192, 1440.0)):
        case, work = _gemm(n)
        kernel = "odd_gemm" if n == 1032 else "nvjet_256x128" if n > 1200 else "nvjet_128x64"
        rows = [
            measurement(
                time_us * factor, variant=name, interleaved=True, kernels=(kernel,) if factor == 1 else ("wmma",)
            )
            for name, factor in (("cublas", 1), ("wmma", 1.002 if n == 512 else 0.9 if n == 1032 else 2.6))
        ]
        records.append(record(case, *rows, *([_sustained(1750.0, "cublas")] if n == 8192 else []), work=work))
    for stages, tflops, blocks in ((2, 315, 4), (3, 449, 4), (4, 432, 3), (5, 410, 2), (6, 415, 2)):
        row = measurement(2 * 8192**3 / tflops / 1e6, 1700.0, info={"blocks_per_sm": blocks})
        records.append(record(spec("cutlass", tile="128x128", stages=stages), row, work=_gemm(8192)[1]))
    failures = {
        "wrong": Note("wrong-result", "12 of 4,096 elements differ from the reference.", "Check the bounds.", "error"),
        "failed": Note(
            "exception", 'ValueError: bad size\n  File "mine.py", line 7\n    raise ValueError', level="error"
        ),
        "skipped": Note("skipped", "This card has no fp4.", level="info"),
    }
    for n, (status, note) in enumerate(failures.items()):
        records.append(record(spec("mine", n=n), measurement(status=status, samples=None, check=None, notes=(note,))))
    for n in (3, 4, 5):
        warm = Note("cache-warm", f"{n} MB of inputs stay in L2.", "Pass the arrays as inputs=.")
        records.append(record(spec("mine", n=n), measurement(3.0 * n, cache="warm", notes=(warm,))))
    folder = write_run(path, records, [*(each.spec for each in records), spec("mine", n=6)])
    denied = Note("counters-denied", "The driver denies the counters.", "Ask the administrator.", "error")
    add_profile(folder, "counters", "", [], status="unavailable", notes=(denied,))
    return folder


HOSTILE = "<script>window.ran=1</script>foo<b>[red]=|\x1b[2J"


def hostile_run(path):
    """Markup in every name that a user or a tool can give."""
    cases = [spec(f"w{HOSTILE}", label=f"={HOSTILE}", **{f"@n{HOSTILE}": n, "kind": f"-{HOSTILE}"}) for n in (1, 2, 4)]
    variants = (f"+{HOSTILE}", "<img src=x onerror=window.ran=1>")
    note = Note(f"code{HOSTILE}", f"evidence{HOSTILE}", f"advice{HOSTILE}")
    fields = {"interleaved": True, "notes": (note,), "info": {f"key{HOSTILE}": HOSTILE}}
    records = [
        record(
            case,
            *(measurement(10.0 + n, variant=name, kernels=(f"k{n}{HOSTILE}",), **fields) for name in variants),
            work=Work(flops=1e9 * (n + 1), bytes=1e6, math="fp16"),
        )
        for n, case in enumerate(cases)
    ]
    folder = write_run(path, records, command=("dualmode", "run", HOSTILE))
    ranges = [nvtx(case, name) for case in cases for name in variants]
    add_profile(
        folder, "counters", ncu_export([(name, f"=k{HOSTILE}", 10_000, {}) for name in ranges]), cases, variants
    )
    add_profile(folder, "trace", nsys_export({name: [(f"=k{HOSTILE}", 0, 10_000)] for name in ranges}), cases, variants)
    return folder


def large_run(path, count=1000):
    """Each case has one of the reference cases' whole sets of counters."""
    header, units, *launches = csv.reader(io.StringIO(recorded("report/cases_raw")))
    cases = [_gemm(64 + 8 * number) for number in range(count)]
    times = [2 + work.flops / 7e8 for _, work in cases]
    records = [
        record(case, measurement(samples=samples(time_us, 101), kernels=(f"gemm_{number // 50}",)), work=work)
        for number, ((case, work), time_us) in enumerate(zip(cases, times, strict=True))
    ]
    folder, specs = write_run(path, records), [case for case, _ in cases]
    rows = [
        [number, *launch[1:5], range_cell(nvtx(case)), *launch[6:]]
        for number, (case, launch) in enumerate(zip(specs, itertools.cycle(launches), strict=False))
    ]
    add_profile(folder, "counters", _csv([header, units, *rows]), specs)
    trace = {nvtx(case): [("gemm", 0, round(1000 * time_us))] for case, time_us in zip(specs, times, strict=True)}
    add_profile(folder, "trace", nsys_export(trace), specs)
    return folder
