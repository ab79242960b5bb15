"""The arrays that a case's callables hold themselves: what calls do to them, and leaving them as they were.

An array's values are put back, and so is a reference to an array that each call replaces. Numbers and containers stay
as whole calls leave them, since the program may count on them; `lasting_changes` names those that moved.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dualmode.gpu.layout import Span, distinct_bytes, holds_any
from dualmode.gpu.protocol import Enqueue, Gpu, TimerRefusedError
from dualmode.workloads.buffers import autograd
from dualmode.workloads.buffers.backup import Backup, Region, ids_in
from dualmode.workloads.buffers.changes import changes, differences, resized, rewind, shapes
from dualmode.workloads.buffers.holders import Place
from dualmode.workloads.buffers.operands import Operands, roots_of
from dualmode.workloads.buffers.reach import ForeignArray, HeldArray, Reach
from dualmode.workloads.case import Case

Step = tuple[Callable[[Any], object], Any]


def apply(steps: Sequence[Step]) -> None:
    for put, value in steps:
        put(value)


@dataclass
class Held:
    """What one callable holds once it has run.

    Each call makes other arrays for the `replaced` places, and points the `moved` tensors at other memory. `growth`
    says how its arrays get larger or more with each call, if they do; they are then left to it. `stateful` says
    that a call changes any reference or number at all, and `set_up` that the first one changed others.

    While copies stand in for its arrays, `unbinding` takes them out again, so that an interrupt cannot leave any.
    """

    arrays: list[HeldArray] = field(default_factory=list)
    foreign: list[ForeignArray] = field(default_factory=list)
    replaced: list[Place] = field(default_factory=list)
    moved: list[HeldArray] = field(default_factory=list)
    growth: str | None = None
    stateful: bool = False
    set_up: bool = False
    unbinding: Sequence[Step] = ()


class Holdings:
    """`written` are the regions that a first call changed, and `changing` those that a second call changed again.

    `of` has the variants whose first two calls have ended.
    """

    def __init__(self, gpu: Gpu, case: Case, operands: Operands) -> None:
        self._gpu, self._backup = gpu, Backup(gpu)
        self._roots = {name: roots_of(function, operands) for name, function in case.variants.items()}
        self._before: dict[str, Reach] = {}
        self._after: dict[str, Reach] = {}
        self._kept: dict[str, set[Region]] = {name: set() for name in case.variants}
        self.of: dict[str, Held] = {}
        self.written: set[Region] = set()
        self.changing: set[Region] = set()

    @contextmanager
    def protecting(self) -> Iterator[None]:
        try:
            for name in self._roots:
                self._before[name] = self._search(name)
            yield
        finally:
            for held in self.of.values():
                apply(held.unbinding)
            for name, before in self._before.items():
                self._roll_back(before, self.of.get(name))
            if not self._gpu.fault():
                self._backup.restore()

    def first_two_calls(self, name: str, call: Enqueue) -> None:
        """`call` waits for the GPU. What only the first call does is the callable's set-up, and stays."""
        before = self._before[name]
        by_others = set(differences(before)) if self._after else set()
        call()
        written = self._backup.changed()
        flags = {place for place, what in differences(before) if (place, what) not in by_others}
        after = self._after[name] = self._search(name)
        call()
        changing, recurring = self._backup.changed(), {place for place, _ in differences(after)}
        again = list(changes(after)) if recurring else []
        # A flag that was set once may say that an array has been filled, so the array must stay filled.
        if set_up := any(not place.endswith(".grad") for place in flags - recurring):
            self._kept[name] = written - changing - self._backup.rewritten(written - changing, call)
            self._backup.accept(self._kept[name])
        self.written |= (written | changing) - self._kept[name]
        self.changing |= changing

        held = Held([*after.arrays.values()], after.foreign, stateful=bool(recurring), set_up=set_up)
        held.arrays += self._found(self._gpu.arrays.flat_buffers([array.handle.contents for array in held.arrays]))
        held.moved = [array for array in held.arrays if self._has_moved(array)]
        leading = after.leads_to_arrays()
        replaced, grown = [change for change in again if change.place in leading], list(resized(after))
        if (replaced or grown) and shapes(Reach(self._roots[name], self._gpu)) != shapes(after):
            held.growth = str([*replaced, *grown][0])
            gone = {change.place for change in replaced}
            held.arrays = [array for array in held.arrays if gone.isdisjoint(array.places)]
        else:
            held.replaced = [change.place for change in replaced if change.place.holder.write]
        self.of[name] = held

    @contextmanager
    def undoing_a_refusal(self, name: str) -> Iterator[None]:
        """A capture that fails stops a call halfway, which would leave a gradient scaler, say, unfit for the next."""
        has_moved_on = self.of[name].stateful or len(self._roots) > 1
        reach = Reach(self._roots[name], self._gpu) if has_moved_on else self._after[name]
        try:
            yield
        except TimerRefusedError:
            rewind(reach)
            raise

    def leave_in_place(self, name: str) -> None:
        """For a callable that replays a CUDA graph of its own, which has their addresses built in."""
        held = self.of[name]
        size = distinct_bytes([array.layout for array in held.arrays])
        held.arrays, held.foreign = [], [*held.foreign, ForeignArray("graph", size, perhaps_more=True)]

    def account_for(self, name: str, allocations: Sequence[Span], addresses: Sequence[int], call: Enqueue) -> None:
        """Its kernels are given `addresses` in `allocations`. Those that no known array explains are searched for."""
        held = self.of[name]

        def unknown() -> list[Span]:
            starts = sorted(array.layout.span[0] for array in held.arrays)
            return [span for span in allocations if not holds_any(span, starts)]

        if not held.foreign and (spans := unknown()):
            inside = [at for at in addresses if any(start <= at < end for start, end in spans)]
            self.search_everywhere(name, inside, call)
            if size := sum(end - start for start, end in unknown()):
                held.foreign = [ForeignArray("hidden", size)]

    def search_everywhere(self, name: str, addresses: Sequence[int], call: Enqueue) -> None:
        """Adds the tensors at `addresses` that no reference of the callable leads to."""
        held = self.of[name]
        known = {id(value) for array in held.arrays for value in (array.value, array.handle.contents)}
        found = self._found(
            [tensor for tensor in (autograd.all_tensors() if addresses else ()) if id(tensor) not in known]
        )
        used = [array for array in found if holds_any(array.layout.span, addresses)]
        held.arrays += used
        if late := self._backup.add(used):
            call()
            self._gpu.synchronize()
            changing = self._backup.changed().intersection(late)  # earlier calls have changed these for good
            for regions in (self.written, self.changing, self._kept[name]):
                regions.update(changing)

    def restore(self) -> None:
        self._backup.restore()

    def put_back(self, regions: set[Region]) -> None:
        self._backup.put_back(regions)

    def lasting_changes(self, name: str) -> list[str]:
        """Since the first call."""
        after, grows = self._after[name], self.of[name].growth
        leading = after.leads_to_arrays() if grows else set()
        moved = [str(change) for change in changes(after) if change.plain or change.place in leading]
        return [*moved, *resized(after), *self.lost(), *_other_values(self._kept[name]), *self._new_state(name)[:1]]

    def lost(self) -> list[str]:
        """The arrays that have changed and that there was no room to save."""
        return _other_values(self._backup.lost())

    def _new_state(self, name: str) -> list[str]:
        """Arrays that the first call made and later ones change, such as an optimizer's moments. Others are caches."""
        changing = ids_in(self.changing)
        made = (array for key, array in self._after[name].arrays.items() if key not in self._before[name].arrays)
        places = [array.places[0] for array in made if id(array.value) in changing]
        if (held := self.of[name]).set_up and held.replaced:
            old = set(map(str, self._before[name].leads_to_arrays()))
            places += [place for place in held.replaced if str(place) not in old]
        return [f"{place} was created" for place in places if place.key != "grad"]

    def _search(self, name: str) -> Reach:
        reach = Reach(self._roots[name], self._gpu)
        self._backup.add(reach.arrays.values())
        return reach

    def _found(self, values: Sequence[object]) -> list[HeldArray]:
        arrays = self._gpu.arrays
        handles = [(value, handle) for value in values if (handle := arrays.hold(value))]
        return [HeldArray(value, h, layout) for value, h in handles if (layout := arrays.layout(h.contents))]

    def _has_moved(self, array: HeldArray) -> bool:
        handle = array.handle.repoint and self._gpu.arrays.hold(array.value)
        return bool(handle and self._gpu.arrays.layout(handle.contents) != array.layout)

    def _roll_back(self, before: Reach, held: Held | None) -> None:
        """With no `held`, a first call has failed, and every reference to an array goes back."""
        moved = {id(array.value) for array in held.moved} if held else before.arrays.keys()
        for array in before.arrays.values():
            if id(array.value) in moved and array.handle.repoint and self._has_moved(array):
                array.handle.repoint(array.handle.contents)
        for place in held.replaced if held else ():
            place.put(place.value)
        leading, replaced = before.leads_to_arrays(), set(map(str, held.replaced if held else ()))
        for place in (change.place for change in changes(before)):
            each_call = held is None or str(place) in replaced
            # What was no array before stays one if a flag may say that it has been made.
            goes_back = place in leading or (held is not None and not held.set_up)
            if place.holder.write and ((each_call and goes_back) or place.key == "grad"):
                place.put(place.value)


def _other_values(regions: Iterable[Region]) -> list[str]:
    arrays = (region.arrays[0] for region in regions)
    return sorted(f"{array.places[0] if array.places else 'a tensor'} has different values" for array in arrays)
