"""Run folders as `dualmode bench -- PROGRAM` writes them, from lists of operations."""

from dualmode.results.model import RunSet
from dualmode.runs.folder import RunFolder
from dualmode.runs.records import Manifest, Note, ProfileRecord, RepeatedProgram
from dualmode.runs.settings import ProfileSettings
from tests.scripted.app import loop

HEADER = "Kind,Start (ns),Duration (ns),PID,TID,CorrId,Style,GridXYZ,BlockXYZ,Bytes (B),Device,CC,Strm,Name"
CRASH = Note("program-failed", "The profiled program was ended by SIGSEGV.", level="error")


def timeline_text(operations):
    lines, now_ns = [HEADER], 1_000_000
    for number, (name, wait_us, time_us, *blocks) in enumerate(operations, 1):
        start_ns, time_ns = now_ns + round(1e3 * wait_us), round(1e3 * time_us)
        kind, sizes = ("memory", ",,4") if name == "memcpy" else ("kernel", f"{(*blocks, 64)[0]} 1 1,256 1 1,")
        quoted = name.replace('"', '""')
        lines.append(f'{kind},{start_ns},{time_ns},1,,{number},,{sizes},NVIDIA H200 (0),9.0,7,"{quoted}"')
        now_ns = start_ns + time_ns
    return "\n".join(lines) + "\n"


def loops(count=6, seed=0, **options):
    return [loop(seed=seed + number, **options) for number in range(count)]


def repeated(path, runs, *, pair=None, planned=None, notes=None, program=("./app",), from_start=True):
    """A run is a list of operations, or a tuple of such lists for its ranges. `notes` are by the run's number."""
    folder, plan = RunFolder(path), RepeatedProgram(program=program, runs=planned or len(runs), pair=pair)
    command, settings = ("dualmode", "bench", "--", *program), ProfileSettings(from_start=from_start)
    created = "2026-01-01T00:00:00"
    folder.write_manifest(
        Manifest(dualmode_version="0.1.0", created=created, command=command, profile=settings, repeats=plan)
    )
    for number, run in enumerate(runs, 1):
        place, ranges = folder.new_profile_folder("nsys", "trace"), run if isinstance(run, tuple) else (run,)
        names = tuple(f"profile.{at}.timeline.csv" for at in range(1, len(ranges) + 1))
        for name, operations in zip(names, ranges, strict=True):
            (place / name).write_text(timeline_text(operations))
        own = tuple((notes or {}).get(number, ()))
        status = "failed" if any(note.level == "error" for note in own) else "ok"
        folder.write_profile(
            place, ProfileRecord(tool="nsys", purpose="trace", status=status, exports=names, notes=own)
        )
    return path


def opened(path):
    return RunSet.of(RunFolder(path).read())
