"""Giving a copy of the caller's case to a profiler's worker."""

import tempfile
from dataclasses import replace
from pathlib import Path

from dualmode.gpu.layout import device_index
from dualmode.runs.folder import StoredRun
from dualmode.runs.records import CaseSpec, WorkloadInfo
from dualmode.sweep.execute import execute
from dualmode.sweep.request import Request
from dualmode.workloads.buffers.operands import leaves
from dualmode.workloads.case import Case
from dualmode.workloads.loading.parcel import pack


def execute_copy(case: Case, spec: CaseSpec, request: Request) -> StoredRun:
    """`request` says all but what to run, and on which GPU."""
    device = device_index(leaves((case.inputs, case.outputs)))
    with tempfile.TemporaryDirectory(prefix="dualmode-") as scratch:
        workload = WorkloadInfo(name=spec.workload, target=str(pack(case, Path(scratch))))
        return execute(
            replace(request, workloads=(workload,), cases=(spec,), devices=None if device is None else str(device))
        )
