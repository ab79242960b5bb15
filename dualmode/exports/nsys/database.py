"""Writes the GPU operations, CUDA calls and NVTX ranges in nsys's SQLite export as one CSV timeline.

It keeps what `nsys stats` loses: the times of start/end ranges, each operation's process, and exact sizes.
"""

import csv
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from dualmode.errors import UsageError

GRAPH = "[CUDA graph]"

_HEADER = [
    "Kind",
    "Start (ns)",
    "Duration (ns)",
    "PID",
    "TID",
    "CorrId",
    "Style",
    "GridXYZ",
    "BlockXYZ",
    "Bytes (B)",
    "Device",
    "CC",
    "Strm",
    "Name",
]
# A global id has the process in bits 24 to 47 and the thread below them.
_HOST = "e.start, {end} - e.start, (e.globalTid >> 24) & 0xFFFFFF, e.globalTid & 0xFFFFFF"
_GPU = """
    SELECT '{kind}', e.start, e.end - e.start, (e.globalPid >> 24) & 0xFFFFFF, NULL, e.correlationId, NULL, {sizes},
        coalesce(g.name || ' (' || e.deviceId || ')', e.deviceId), g.capability, e.streamId, {name}
    FROM {table} e LEFT JOIN gpus g ON g.id = e.deviceId
"""
_STRING = "(SELECT value FROM StringIds WHERE id = e.{})"
_OPERATIONS = {
    "CUPTI_ACTIVITY_KIND_KERNEL": (
        "kernel",
        "e.gridX || ' ' || e.gridY || ' ' || e.gridZ, e.blockX || ' ' || e.blockY || ' ' || e.blockZ, NULL",
        _STRING.format("demangledName"),
    ),
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": ("kernel", "NULL, NULL, NULL", f"'{GRAPH}'"),
    "CUPTI_ACTIVITY_KIND_MEMCPY": (
        "memory",
        "NULL, NULL, e.bytes",
        "'memcpy' || coalesce(' ' || (SELECT label FROM copy_kinds WHERE id = e.copyKind), '')",
    ),
    "CUPTI_ACTIVITY_KIND_MEMSET": ("memory", "NULL, NULL, e.bytes", "'memset'"),
}
_CALLS = f"""
    SELECT 'api', {_HOST.format(end="e.end")}, e.correlationId, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
        CASE WHEN s.value GLOB '*_v[0-9][0-9][0-9][0-9]*' THEN rtrim(rtrim(rtrim(s.value, '0123456789'), 'v'), '_')
        ELSE s.value END
    FROM CUPTI_ACTIVITY_KIND_RUNTIME e JOIN StringIds s ON s.id = e.nameId
"""
_NVTX_TEXT = f"coalesce({_STRING.format('textId')}, e.text, '')"
# Event types: 59 and 70 are push/pop ranges, 60 and 71 start/end ranges, and 75 names a domain of its process.
# A range that was still open when the recording ended reaches to that end.
_RANGES = f"""
    WITH domains AS (
        SELECT e.domainId AS id, e.globalTid >> 24 AS process, {_NVTX_TEXT} AS name
        FROM NVTX_EVENTS e WHERE e.eventType = 75 GROUP BY 1, 2
    )
    SELECT 'range', {_HOST.format(end="coalesce(e.end, max(e.start, :last))")}, NULL,
        CASE WHEN e.eventType IN (59, 70) THEN 'PushPop' ELSE 'StartEnd' END, NULL, NULL, NULL, NULL, NULL, NULL,
        coalesce(d.name, '') || ':' || {_NVTX_TEXT}
    FROM NVTX_EVENTS e LEFT JOIN domains d ON d.id = e.domainId AND d.process = e.globalTid >> 24
    WHERE e.eventType IN (59, 60, 70, 71)
"""


def write_timeline(database: Path, timeline: Path) -> int:
    """Returns the number of kernels and memory operations, which is 0 when nsys recorded no GPU work."""
    operations = 0
    try:
        with (
            closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)) as connection,
            timeline.open("w", newline="", encoding="utf-8") as file,
        ):
            connection.text_factory = lambda data: data.decode(errors="replace")
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(_HEADER)
            for row in _rows(connection):
                operations += row[0] in ("kernel", "memory")
                writer.writerow(row)
    except sqlite3.Error as error:
        timeline.unlink(missing_ok=True)
        raise UsageError(f"Cannot read {database} as an export of Nsight Systems: {error}.") from error
    return operations


def _rows(connection: sqlite3.Connection) -> Iterator[tuple[object, ...]]:
    """nsys creates a table only when it has something to put in it."""
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    _copy(connection, "gpus", "TARGET_INFO_GPU", id="id", name="name", capability="computeMajor || '.' || computeMinor")
    _copy(connection, "copy_kinds", "ENUM_CUDA_MEMCPY_OPER", id="id", label="label")
    queries = {
        table: _GPU.format(table=table, kind=kind, sizes=sizes, name=name)
        for table, (kind, sizes, name) in _OPERATIONS.items()
    } | {"CUPTI_ACTIVITY_KIND_RUNTIME": _CALLS, "NVTX_EVENTS": _RANGES}
    present = [table for table in queries if table in tables]
    last = max((connection.execute(f"SELECT max(end) FROM {table}").fetchone()[0] or 0 for table in present), default=0)
    for table in present:
        yield from connection.execute(queries[table], {"last": last})


def _copy(connection: sqlite3.Connection, view: str, table: str, /, **columns: str) -> None:
    """A temporary copy of a table of names, which is empty where this version of nsys does not have them."""
    connection.execute(f"CREATE TEMP TABLE {view} ({', '.join(columns)})")
    with suppress(sqlite3.OperationalError):
        connection.execute(f"INSERT INTO {view} SELECT {', '.join(columns.values())} FROM {table} GROUP BY 1")
