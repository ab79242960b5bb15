"""What the `gpu_benchmark` fixture gives to a test."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import pytest
from msgspec.structs import replace

from dualmode.errors import DualmodeError
from dualmode.pytest_plugin.cases import spec_of_test
from dualmode.runs.callers import BENCH
from dualmode.runs.folder import encode_case
from dualmode.runs.records import OUT_OF_RESOURCES, CaseRecord, Measurement, Note, Status
from dualmode.text.escaping import one_line, shortened

if TYPE_CHECKING:
    from dualmode.report.results import Results

_LONGEST_CAUSE = 500


class GpuBenchmark:
    """`other_workers` are xdist's, which may have the GPU open, but wait while this test runs."""

    def __init__(self, test: pytest.Item, other_workers: int) -> None:
        self._test, self._caller = test, dataclasses.replace(BENCH, idle_processes=other_workers)
        self._records: list[CaseRecord] = []
        self._taken = 0
        self.did_not_fit = False

    def __call__(self, run: Any, /, *args: Any, **options: Any) -> Results:
        """As `dualmode.bench`. A wrong result fails the test, and `dualmode.Skip` skips it."""
        from dualmode.api.timing import SkippedCase, bench, called_by
        from dualmode.report.results import stored_run

        __tracebackhide__ = True
        try:
            with called_by(self._caller):
                results = bench(run, *args, **options)
        except SkippedCase as reason:
            if reason.record.measurements[0].notes[0].code == OUT_OF_RESOURCES:
                self._keep(reason.record)
                self.did_not_fit = True
            pytest.skip(str(reason))
        except DualmodeError as error:
            raise error.with_traceback(None) from error.__cause__  # dualmode's frames would bury the message
        self._keep(*stored_run(results).cases)
        return results

    def _keep(self, record: CaseRecord) -> None:
        self._records.append(replace(record, spec=spec_of_test(self._test, len(self._records) + 1)))

    def take_new(self) -> list[CaseRecord]:
        new, self._taken = self._records[self._taken :], len(self._records)
        return new

    def ended_by(self, report: pytest.TestReport) -> None:
        """A test that fails has no time, as a wrong result has none. One that is skipped keeps those that it has."""
        status: Status = "failed" if report.failed else "skipped"
        if report.failed or not self._records:
            crash = getattr(report.longrepr, "reprcrash", None)
            cause = report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(crash, "message", status)
            evidence = one_line(shortened(cause, _LONGEST_CAUSE))
            note = Note(f"test-{status}", evidence, level="error" if report.failed else "info")
            row = Measurement(variant="", regime="burst", status=status, notes=(note,))
            self._records = [CaseRecord(spec=spec_of_test(self._test), machine=None, measurements=(row,))]
            self._taken = 1

    def encoded(self) -> list[str]:
        return [encode_case(record).decode() for record in self._records]
