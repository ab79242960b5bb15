"""Elements that a launch never writes: they hold each poison in turn, which no right value does."""

from collections.abc import Iterator

from dualmode.checking import faults
from dualmode.checking.faults import WrongResultError
from dualmode.checking.replay import GIVEN, LARGE_BYTE, NAN_BYTE, Replayer, TimedVariant
from dualmode.checking.values import layout_of, result_name
from dualmode.gpu.protocol import Arrays

_POISONS = (NAN_BYTE, LARGE_BYTE)


def unwritten(arrays: Arrays, replayer: Replayer, variant: TimedVariant) -> Iterator[tuple[int, WrongResultError]]:
    """With the number of each result. In one byte the counts can match by chance, so they must do so twice."""

    def counts(poison: int) -> list[list[int]]:
        copy = replayer.run(variant, GIVEN, poison)[-1]
        return [[arrays.count_poison(array, byte) for byte in _POISONS] for array in replayer.results(variant, copy)]

    def kept() -> list[int]:
        pairs = zip(*map(counts, _POISONS), strict=False)
        return [one[0] - two[0] if one[0] - two[0] == two[1] - one[1] else 0 for one, two in pairs]

    if max(found := kept(), default=0) <= 0:
        return
    found = [count * (count == again) for count, again in zip(found, kept(), strict=False)]
    results = replayer.results(variant, replayer.run(variant, GIVEN, NAN_BYTE)[-1])
    sizes = [layout_of(arrays, array).size for array in results]
    for number, (count, size) in enumerate(zip(found, sizes, strict=False)):
        if count > 0:
            yield number, faults.unwritten(result_name(number, len(sizes)), count, size)
