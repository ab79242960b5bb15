"""A test's results against those of a saved run, by the rules of `dualmode compare`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import pytest

from dualmode.comparison.model import Comparison
from dualmode.comparison.runs import compare_runs
from dualmode.comparison.verdict import RegressionGate
from dualmode.errors import UsageError
from dualmode.report.comparison.text import summarise
from dualmode.results.model import Run
from dualmode.runs.collecting import collected_run
from dualmode.runs.folder import RunFolder
from dualmode.runs.names import pytest_id
from dualmode.runs.records import CaseRecord
from dualmode.text.units import parse_percent


class SavedRun:
    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        self.path = config.invocation_params.dir / option.gpu_benchmark_compare
        self._run = RunFolder(self.path).read()
        self._cases = {record.spec.id: record for record in self._run.cases}
        self._gate = RegressionGate(
            threshold=parse_percent(option.gpu_benchmark_threshold),
            allowance=parse_percent(option.gpu_benchmark_allowance) if option.gpu_benchmark_allowance else None,
            rows=sum(len(record.measurements) for record in self._run.cases),  # each is a chance of a false alarm
        )

    def compared(self, record: CaseRecord) -> Comparison | None:
        """None if the saved run has no time for it."""
        if (base := self._cases.get(record.spec.id)) is None:
            return None
        manifest = msgspec.structs.replace(self._run.manifest, cases=(base.spec,))
        before = replace(self._run, manifest=manifest, cases=(base,))
        try:
            return compare_runs(Run(before), Run(collected_run([record])), self._gate, force=True)
        except UsageError:  # its variants or its parameters are all new
            return None

    def failures(self, records: Sequence[CaseRecord]) -> list[str]:
        lines = []
        for record, comparison in zip(records, map(self.compared, records), strict=True):
            if comparison is None:
                continue
            if unlike := [note for note in comparison.notes if note.code == "forced"]:
                lines.append(
                    f"{unlike[0].evidence} Use the same keywords as the run in {self.path}, or save that run again."
                )
            for line in (line for line in summarise(comparison).lines if line.row.failing):
                name = " ".join([pytest_id(record.spec), line.row.variant * (len(record.measurements) > 1)]).strip()
                slower = f"is slower than in {self.path}: {line.base} → {line.new}, {line.change}"
                lines.append(f"{name} {slower if line.row.ratio else f'ran in {self.path}, but no longer does'}.")
                lines += [f"  {detail}" for detail in line.details]
        return lines
