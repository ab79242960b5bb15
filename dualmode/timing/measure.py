"""Benchmark mode for one case: from its description to its record."""

from collections.abc import Callable

from dualmode.errors import UsageError
from dualmode.gpu.protocol import Gpu
from dualmode.runs.records import CaseRecord, CaseSpec, Measurement, Work
from dualmode.runs.settings import BenchSettings
from dualmode.timing.session import TimingSession
from dualmode.workloads.buffers.operands import work_of
from dualmode.workloads.building import build_case
from dualmode.workloads.case import Case
from dualmode.workloads.failure import failure_note


def measure_case(gpu: Gpu, build: Callable[[], Case], spec: CaseSpec, settings: BenchSettings) -> CaseRecord:
    """Whatever goes wrong in the user's code becomes a row. Only an unknown baseline raises."""
    began_s = gpu.now()
    try:
        case, operands, filled = build_case(gpu, build, settings)
    except (Exception, SystemExit) as error:
        status, note = failure_note(error)
        work = Work()
        rows = [Measurement(variant="", regime=regime, status=status, notes=(note,)) for regime in settings.regimes]
    else:
        if settings.baseline is not None and len(case.variants) > 1 and settings.baseline not in case.variants:
            valid = ", ".join(case.variants)
            raise UsageError(f"{spec.workload} has no variant {settings.baseline!r} for a baseline. Valid: {valid}.")
        work = work_of(case, operands)
        with gpu.activate():  # again, since building the case may have imported PyTorch
            rows = TimingSession(gpu, case, operands, work, settings, filled).measure()
    wall_s = round(gpu.now() - began_s, 4)
    return CaseRecord(spec=spec, machine=gpu.machine(), work=work, measurements=tuple(rows), wall_s=wall_s)
