"""Which kernel of one profile is which kernel of another."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from dualmode.results.launches import Kernel, Launches
from dualmode.text.kernel_names import KernelName

KernelPair = tuple[Kernel | None, Kernel | None]


def pair_kernels(base: Launches, new: Launches) -> list[KernelPair]:
    """By name; then a function's instances in launch order, if each side has as many; then a last one is renamed.

    A kernel that both sides launch in the same several shapes gives a pair for each, since their times are unrelated.
    """
    first, second = ({kernel.name: kernel for kernel in side.split("kernel").values()} for side in (base, new))
    partners = {name: name for name in second if name in first}
    for key in (lambda name: name.instance, lambda name: name.function):
        candidates = _grouped(first.keys() - partners.values(), first, key)
        for shared, names in _grouped(second.keys() - partners, second, key).items():
            if len(names) == len(candidates[shared]):
                partners.update(zip(names, candidates[shared], strict=True))
    if len(first) == len(second) == len(partners) + 1:
        partners.update(zip(second.keys() - partners, first.keys() - partners.values(), strict=True))
    pairs: list[KernelPair] = []
    for name, kernel in second.items():
        pairs += _by_shape(first.pop(partners[name]), kernel) if name in partners else [(None, kernel)]
    return [*pairs, *((kernel, None) for kernel in first.values())]


def _by_shape(base: Kernel, new: Kernel) -> list[KernelPair]:
    first, second = base.split("grid", "block"), new.split("grid", "block")
    if first.keys() != second.keys():
        return [(base, new)]
    return [(first[shape], kernel) for shape, kernel in second.items()]


def _grouped(
    names: set[KernelName], order: Iterable[KernelName], key: Callable[[KernelName], str]
) -> defaultdict[str, list[KernelName]]:
    groups = defaultdict(list)
    for name in filter(names.__contains__, order):
        groups[key(name)].append(name)
    return groups
