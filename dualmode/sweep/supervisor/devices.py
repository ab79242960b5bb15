"""From --devices to GPUs. Workers do the asking, since this process must never make a CUDA context."""

from collections.abc import Sequence

from dualmode.errors import MachineError
from dualmode.sweep.entries import Opened
from dualmode.sweep.job import require_model
from dualmode.sweep.supervisor.bench_stage import plain_worker
from dualmode.sweep.supervisor.cause import cause_of_end
from dualmode.sweep.supervisor.plan import GpuSlot
from dualmode.sweep.supervisor.supervisor import Steps, Supervisor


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
        if (waiting := supervisor.standbys.peek(("bench", index))) and (opened := waiting.monitor.opened):
            require_model(opened.machine.device, supervisor.gpu_models, str(supervisor.folder.path.absolute()))
            supervisor.on_opened(opened.machine)
            found[index] = opened
            return
        for last_try in (False, True):
            with plain_worker(supervisor, index) as worker:
                monitor = worker.monitor
                supervisor.give_job(monitor, ())
                yield from monitor.follow(worker.process.poll)
                if monitor.opened:
                    found[index] = monitor.opened
                    return
                if (cause := cause_of_end(monitor)).certain or last_try:
                    raise MachineError(f"Cannot open GPU {index}. {cause.note.evidence}\nTry `dualmode doctor`.")

    supervisor.run_together(map(ask, indices))
    return found
