"""The plugin's hooks. They use only what pytest 6 has, and import the rest of dualmode when a benchmark needs it."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from dualmode.errors import MachineError

if TYPE_CHECKING:
    from dualmode.pytest_plugin.fixture import GpuBenchmark
    from dualmode.pytest_plugin.gate import SavedRun
    from dualmode.pytest_plugin.turns import Turns

_FIXTURE = "gpu_benchmark"
_SENT = "dualmode"  # a report's own attributes and a worker's output travel to xdist's controller


class BenchmarkSession:
    """Under xdist, each worker has one that measures, and the controller has one that concludes."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._option = config, config.option
        self._worker: dict[str, Any] | None = getattr(config, "workerinput", None)
        self._saved: SavedRun | None = None
        self._turns: Turns | None = None
        self._running: dict[pytest.Item, GpuBenchmark] = {}
        # JSON, by the test's id: the first case of each collected benchmark, and the records of each that ended.
        self._planned: dict[str, str] = {}
        self._records: dict[str, list[str]] = {}
        self._summary: list[str] = []
        if self._option.gpu_benchmark_compare:
            from dualmode.pytest_plugin import gate

            self._saved = gate.SavedRun(config)
        if not self._worker and (self._option.gpu_benchmark_save or self._option.gpu_benchmark_json):
            from dualmode.pytest_plugin.ending import check_outputs

            check_outputs(config)

    @pytest.fixture(name=_FIXTURE)
    def gpu_benchmark(self, request: pytest.FixtureRequest) -> GpuBenchmark:
        """Times GPU work. It takes the arguments of dualmode.bench, and returns its Results."""
        _require_gpu()
        return self._benchmark_of(request.node)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not (tests := list(filter(_benchmarks, session.items))):
            return
        from dualmode.pytest_plugin import cases, turns

        self._planned = {test.nodeid: cases.encoded_spec(test) for test in tests}
        if self._worker:
            self._config.workeroutput[_SENT] = self._planned  # type: ignore[attr-defined]
            self._turns = turns.Turns(self._worker["testrunuid"])
            self._config.add_cleanup(self._turns.close)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._planned |= getattr(node, "workeroutput", {}).get(_SENT, {})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # outside pytest-timeout's, so that waiting does not count
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None]:
        if self._turns is None:
            yield
            return
        with self._turns.taken(alone=_benchmarks(item)):
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Before any fixture, since those of a benchmark make arrays on the GPU."""
        if _benchmarks(item):
            _require_gpu()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # outermost, so that xfail has had its say
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any]:
        report: pytest.TestReport = (yield).get_result()
        if not (_benchmarks(item) or item in self._running):
            return
        benchmark = self._benchmark_of(item)
        if not report.passed:
            benchmark.ended_by(report)
        gated = report.when != "setup" and (report.passed or (report.skipped and benchmark.did_not_fit))
        if self._saved and gated and (failures := self._saved.failures(benchmark.take_new())):
            report.outcome, report.longrepr = "failed", "\n".join(failures)
        if report.when == "teardown":
            setattr(report, _SENT, self._running.pop(item).encoded())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (sent := getattr(report, _SENT, None)) is not None:
            self._records[report.nodeid] = sent

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        asked = self._saved or self._option.gpu_benchmark_save or self._option.gpu_benchmark_json
        if self._worker or self._option.collectonly or not (self._records or asked):
            return
        from dualmode.pytest_plugin.cases import decoded
        from dualmode.pytest_plugin.ending import conclude

        self._summary, done = conclude(self._config, *decoded(self._planned, self._records), self._saved)
        if asked and not done and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.section("GPU benchmarks")
            terminalreporter.line("\n\n".join(self._summary))

    def _benchmark_of(self, test: pytest.Item) -> GpuBenchmark:
        from dualmode.pytest_plugin import fixture

        other_workers = self._worker["workercount"] - 1 if self._worker and self._turns else 0
        return self._running.setdefault(test, fixture.GpuBenchmark(test, other_workers))


def _benchmarks(item: pytest.Item) -> bool:
    return _FIXTURE in getattr(item, "fixturenames", ())


def _require_gpu() -> None:
    from dualmode.gpu.opening import device_count

    try:
        device_count()
    except MachineError as error:
        pytest.skip(str(error).partition(". ")[0])
