"""From --devices to GPUs. Workers do the asking, since this process must never make a CUDA context."""

from collections.abc import Sequence

from dualmode.errors import MachineError, UsageError
from dualmode.sweep.job import Opened
from dualmode.sweep.supervisor.bench_stage import run_alone
from dualmode.sweep.supervisor.cause import cause_of_end
from dualmode.sweep.supervisor.plan import GpuSlot
from dualmode.sweep.supervisor.supervisor import Steps, Supervisor, run_together


def parse_devices(text: str | None) -> list[int] | None:
    """CUDA indices, or None for all."""
    if text is None:
        return [0]
    if text.strip().lower() == "all":
        return None
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() for word in words):
        raise UsageError(f"--devices takes CUDA indices such as 0,1, or all; not {text!r}.")
    return list(dict.fromkeys(map(int, words)))


def find_slots(supervisor: Supervisor, indices: list[int] | None) -> list[GpuSlot]:
    """Opens every GPU once before any is timed, so that a wrong index or model is refused with nothing done."""
    first = indices[0] if indices else 0
    found = _probe(supervisor, [first])
    count = found[first].device_count
    if missing := [index for index in indices or () if index >= count]:
        raise MachineError(
            f"There is no GPU {missing[0]}. Valid for --devices: {', '.join(map(str, range(count)))}, all. "
            "CUDA_VISIBLE_DEVICES renumbers the GPUs from 0."
        )
    found |= _probe(supervisor, (indices or range(count))[1:])
    return [GpuSlot(index, found[index].machine.device) for index in indices or range(count)]


def _probe(supervisor: Supervisor, indices: Sequence[int]) -> dict[int, Opened]:
    found: dict[int, Opened] = {}

    def ask(index: int) -> Steps:
        for last_try in (False, True):
            with supervisor.monitor("bench", index, ()) as monitor:
                yield from run_alone(monitor)
                if monitor.opened:
                    found[index] = monitor.opened
                    return
                if (cause := cause_of_end(monitor)).certain or last_try:
                    raise MachineError(f"Cannot open GPU {index}. {cause.note.evidence}\nTry `dualmode doctor`.")

    run_together(map(ask, indices))
    return found
