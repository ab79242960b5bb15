"""Waste on the GPU: data that is only moved, and elementwise kernels that pass their results through memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import compress
from operator import attrgetter

from dualmode.attribution.work import is_fusable
from dualmode.results.steps.waste import Place, Waste, culprits
from dualmode.runs.steps import GpuOperation, Movement, StepTrace
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count, format_first
from dualmode.text.units import format_percent, format_time

_WORTH_NAMING = 0.01
_NAMES_SHOWN = 8
_TIME, _WHAT = attrgetter("time_us"), attrgetter("call", "kernel")
_KINDS: Mapping[Movement, tuple[str, str, str, str]] = {
    "copy": (
        *("copies", "copy", "copies"),
        "Use a view instead of a copy, or write the data directly to its final place. For grouped heads, pass "
        "enable_gqa=True to attention.",
    ),
    "cast": (
        *("casts", "cast", "casts"),
        "Keep the data in one type, cast weights once outside the step, or fuse the cast with the next operator.",
    ),
    "layout": (
        *("layout-changes", "change of layout", "changes of layout"),
        "Store the data in the layout that the next operator reads. For convolutions, use torch.channels_last.",
    ),
    "transfer": (
        *("transfers", "copy to or from the host", "copies to or from the host"),
        "Keep the data on the GPU, or copy from pinned memory on another stream, one step ahead.",
    ),
}


def movement_waste(
    step: StepTrace, places: Sequence[Place], movements: Sequence[Movement | None], total_us: float
) -> Iterator[Waste]:
    of_any_kind = list(zip(compress(step.operations, movements), filter(None, movements), strict=True))
    for kind, (code, one, many, advice) in _KINDS.items():
        moving = [each for each, movement in of_any_kind if movement == kind]
        if moving and (time_us := sum(each.time_us for each in moving)) >= _WORTH_NAMING * total_us > 0:
            evidence = (
                f"Removing {format_count(len(moving), one, many)} would save up to {format_time(time_us)}, "
                f"{format_percent(100 * time_us / total_us)} of the GPU's time."
            )
            found = culprits((_name(step, *_WHAT(e)), places[step.calls[e.call].site], e.time_us) for e in moving)
            yield Waste(code, time_us, evidence, advice, found)


def fusion_waste(
    step: StepTrace, places: Sequence[Place], movements: Sequence[Movement | None], total_us: float
) -> Iterator[Waste]:
    chains = [chain for run in _fusable_runs(step, movements) for chain in _chains(step, run)]
    readers: dict[int, set[int]] = {}
    for position, call in enumerate(step.calls):
        for source in call.sources or ():
            readers.setdefault(source, set()).add(position)
    savings_us = [_saving_us(step, chain, readers) for chain in chains]
    if not chains or not (saving_us := sum(savings_us)) >= _WORTH_NAMING * total_us > 0:
        return
    followed = step.calls[chains[0][0].call].sources is not None
    # One pass of an operator that makes several may move more than the whole operator has to.
    in_passes = any([each.call for each in chain].count(max(chain, key=_TIME).call) > 1 for chain in chains)
    evidence = (
        f"{format_count(sum(map(len, chains)), 'elementwise kernel')} in {format_count(len(chains), 'chain')} take "
        f"{format_time(sum(each.time_us for chain in chains for each in chain))}. "
        "Fusing each chain into one kernel would save "
        + (
            f"{'at least' if in_passes else 'about'} {format_time(saving_us)}."
            if followed
            else f"up to {format_time(saving_us)}, if each kernel's output is the next one's input."
        )
    )
    advice = "Put torch.compile around those lines, or use a fused operator such as F.rms_norm or a fused optimizer."
    found = culprits(zip(_names(step, chains), _places(step, places, chains), savings_us, strict=True))
    yield Waste("fusable", saving_us, evidence, advice, found)


def _fusable_runs(step: StepTrace, movements: Sequence[Movement | None]) -> Iterator[list[GpuOperation]]:
    """Two or more such kernels in a row on one stream."""
    fusable = [is_fusable(kernel.name) for kernel in step.kernels]
    run: list[GpuOperation] = []
    for each, moves in zip(step.operations, movements, strict=True):
        if not moves and step.kernels[each.kernel].on_memory:  # a reduction may begin with a memset, which is no break
            continue
        joins = fusable[each.kernel] and moves in (None, "cast")
        if run and not (joins and each.stream == run[0].stream):
            if len(run) > 1:
                yield run
            run = []
        if joins:
            run.append(each)
    if len(run) > 1:
        yield run


def _chains(step: StepTrace, run: list[GpuOperation]) -> list[list[GpuOperation]]:
    """The parts of a run of kernels that hand data to each other. A recorded trace does not say, so there it is all."""
    for each in run:
        if step.calls[each.call].sources is None:
            return [run]
    chain_of: dict[int, list[GpuOperation]] = {}
    for each in run:
        linked = {
            id(chain_of[c]): chain_of[c] for c in (each.call, *(step.calls[each.call].sources or ())) if c in chain_of
        }
        chain, *shorter = sorted(linked.values(), key=len, reverse=True) or [[]]
        for member in (*(member for other in shorter for member in other), each):
            chain.append(member)
            chain_of[member.call] = chain
    distinct = {id(chain): chain for chain in chain_of.values()}.values()
    return [sorted(chain, key=lambda each: each.start_us) for chain in distinct if len({e.call for e in chain}) > 1]


def _saving_us(step: StepTrace, chain: Sequence[GpuOperation], readers: Mapping[int, set[int]]) -> float:
    """The fused kernel is taken to be as long as the longest member, or longer by as much as it has more to move."""
    longest, total_us = max(chain, key=_TIME), sum(map(_TIME, chain))
    if step.calls[longest.call].sources is None:
        return total_us - longest.time_us
    members = {each.call: step.calls[each.call] for each in chain}
    if any(call.sources is None or not call.bytes for call in members.values()):
        return total_us - longest.time_us
    remaining = 0.0
    for position, call in members.items():
        own_readers = readers.get(position, set())
        passes = len(own_readers & members.keys()) + bool(own_readers and own_readers <= members.keys())
        remaining += (call.bytes or 0) - passes * (call.written_bytes or 0)
    return max(0.0, total_us - longest.time_us * max(1.0, remaining / (members[longest.call].bytes or 1)))


def _names(step: StepTrace, chains: Iterable[Sequence[GpuOperation]]) -> Iterator[str]:
    """A trace of many steps has the same chains in each."""

    @cache
    def listed(*members: tuple[int, int]) -> str:
        names = dict.fromkeys((call, _name(step, call, kernel).removeprefix("aten::")) for call, kernel in members)
        return format_first((name for _, name in names), _NAMES_SHOWN)

    return (listed(*map(_WHAT, chain)) for chain in chains)


def _places(step: StepTrace, places: Sequence[Place], chains: Iterable[Sequence[GpuOperation]]) -> Iterator[Place]:
    """Each is at the line of its longest member."""
    return (places[step.calls[max(chain, key=_TIME).call].site] for chain in chains)


def _name(step: StepTrace, call: int, kernel: int) -> str:
    return step.sites[step.calls[call].site].operator or short_name(step.kernels[kernel].name)
