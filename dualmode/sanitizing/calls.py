"""One variant under the sanitizer: the case's set-up, then one plain call on the case's own arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dualmode.gpu.protocol import Gpu
from dualmode.runs.records import Note
from dualmode.runs.sanitized import SET_UP, SanitizedCall
from dualmode.runs.settings import BenchSettings
from dualmode.sanitizing.watch import SanitizerWatch, WatchLostError
from dualmode.workloads.buffers.operands import build_case
from dualmode.workloads.case import Case
from dualmode.workloads.failure import failure_note


class WatchedCalls:
    """`on_start` hears of each variant, or SET_UP, before it runs, and `on_end` gets what the tool said of it."""

    def __init__(
        self, gpu: Gpu, watch: SanitizerWatch, on_start: Callable[[str], None], on_end: Callable[[SanitizedCall], None]
    ) -> None:
        self._gpu, self._watch, self._on_start, self._on_end = gpu, watch, on_start, on_end

    def call(self, build: Callable[[], Case], settings: BenchSettings, variant: str) -> bool:
        """Whether the case could be built. Raises WatchLostError.

        Each variant gets a case of its own, since inputs that another has changed could send it out of bounds.
        Copies of the arrays would not do: they share one allocation, which hides an overrun.
        """
        built = None
        with self._watched(SET_UP):
            built = build_case(self._gpu, build, settings)
        if built and variant != SET_UP:
            case, operands, _ = built
            with self._watched(variant), self._gpu.activate():
                returned = case.variants[variant](*operands.arguments(operands.arrays))
                self._gpu.synchronize()
                del returned  # only now, since a kernel on another stream may have been writing it
        return built is not None

    @contextmanager
    def _watched(self, name: str) -> Iterator[None]:
        self._on_start(name)
        unfinished: Note | None = None
        try:
            yield
        except (Exception, SystemExit) as error:
            unfinished = failure_note(error, self._gpu)[1]
            if self._gpu.fault():
                raise WatchLostError(unfinished) from error
        output = self._watch.collect()
        findings, remarks = tuple(output.findings), tuple(dict.fromkeys(output.remarks))
        self._on_end(SanitizedCall(variant=name, findings=findings, remarks=remarks, unfinished=unfinished))
