"""Runs with chosen times, and profiles cut from known.cu's eight kernels as recorded on an H200."""

import csv
import functools
import io
import lzma
from pathlib import Path

from msgspec.structs import replace

from dualmode.comparison import compare as comparison
from dualmode.results.model import RunSet
from dualmode.results.opening import open_results
from dualmode.runs.folder import RunFolder, StoredRun
from dualmode.runs.names import case_id, range_name
from dualmode.runs.records import (
    CaseRecord,
    CaseSpec,
    Device,
    Machine,
    Manifest,
    Measurement,
    Note,
    ProfiledCase,
    ProfileRecord,
    Samples,
    Work,
)
from dualmode.runs.settings import ProfileSettings

DEVICE = Device(
    name="NVIDIA H200",
    uuid="GPU-1",
    compute_capability=(9, 0),
    sm_count=132,
    l2_bytes=60 << 20,
    memory_bytes=140 << 30,
    memory_clock_mhz=3201,
    memory_bus_bits=6016,
)
MACHINE = Machine(host="node", device=DEVICE, versions={"driver": "580.1", "cublas": "13.0.0"})


def timed(time_us, variant="default", *, clock=1980.0, count=10, **fields):
    samples = Samples(launches_each=20, time_us=(time_us,) * count, at_s=(0.0,) * count, clock_mhz=(clock,) * count)
    defaults = {"regime": "burst", "status": "ok", "timer": "graph", "cache": "cold"}
    return Measurement(variant=variant, samples=samples, **defaults | fields)


def untimed(status, variant="default"):
    return Measurement(variant=variant, regime="burst", status=status, notes=(Note(status, "The reason."),))


def case(*measurements, workload="scale", machine=MACHINE, moved=None, occurrence=0, **params):
    """A bare number is a time. With no measurement, the run ended before the case."""
    spec = CaseSpec(id=case_id(workload, params, occurrence), workload=workload, params=params)
    rows = tuple(m if isinstance(m, Measurement) else timed(m) for m in measurements)
    return CaseRecord(spec=spec, machine=machine, work=Work(bytes=moved), measurements=rows)


def run(*cases, **fields):
    specs = tuple(record.spec for record in cases)
    manifest = Manifest(dualmode_version="0.1.0", created="2026-01-01T00:00:00", command=(), cases=specs, **fields)
    return StoredRun(Path("run"), manifest, tuple(record for record in cases if record.measurements))


def save(stored, path, kernels=()):
    """With `kernels`, every case has an ncu profile of those launches."""
    folder = RunFolder(path)
    folder.write_manifest(stored.manifest)
    for record in stored.cases:
        folder.write_case(record)
    if kernels:
        ranges = {spec.id: range_name(spec, "default") for spec in stored.manifest.cases}
        place = folder.new_profile_folder("ncu", "counters")
        export(place / "raw.csv", *(kernel | {RANGE: nvtx(name)} for name in ranges.values() for kernel in kernels))
        cases = tuple(
            ProfiledCase(spec=spec, status="ok", cache="cold", ranges={"default": ranges[spec.id]})
            for spec in stored.manifest.cases
        )
        record = ProfileRecord(tool="ncu", purpose="counters", status="ok", exports=("raw.csv",), cases=cases)
        folder.write_profile(place, record)
    return folder.read()


def on(**fields):
    return replace(MACHINE, device=replace(DEVICE, **fields))


RANGE = "Id:Domain:Start/Stop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"


def nvtx(name):
    return f'"1:dualmode:{name}:none:none:none:none:none:none" '


@functools.cache
def recorded():
    packed = Path(__file__).parents[1] / "data" / "profile" / "known_raw.csv.xz"
    return list(csv.DictReader(io.StringIO(lzma.decompress(packed.read_bytes()).decode())))


def kernel(recorded_name, name=None, **cells):
    row = next(row for row in recorded() if row["Kernel Name"].startswith(recorded_name))
    return row | {"Kernel Name": name or row["Kernel Name"]} | cells


def export(path, *kernels):
    units = recorded()[0]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, units, quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows([units, *(row | {"ID": number} for number, row in enumerate(kernels))])
    return path


def compare(*sides, **options):
    """Of stored runs, or of exports."""
    opened = (
        RunSet.of(side) if isinstance(side, StoredRun) else open_results([side], None, ProfileSettings())
        for side in sides
    )
    return comparison.compare(*opened, **options)
