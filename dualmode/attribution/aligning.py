"""Pairing the launches of two calls of a step, which are the same but for a few."""

from collections.abc import Hashable, Sequence

from dualmode.gpu.protocol import ApiCall

_FURTHEST = 200


def aligned(plain: Sequence[ApiCall], observed: Sequence[ApiCall]) -> dict[int, int]:
    """Grids tell a kernel from its neighbour of the same name, unless they change from call to call."""

    def by(grids: bool) -> dict[int, int]:
        return _pairs(*([_token(call, grids) for call in calls] for calls in (plain, observed)))

    return max(by(grids=True), by(grids=False), key=len)


def _token(call: ApiCall, grids: bool) -> Hashable:
    return frozenset((each.operation.name, grids and each.operation.grid) for each in call.activities) or call.name


def _pairs(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> dict[int, int]:
    """After a difference it goes on at the nearest match. difflib takes the longest, which may lie in another layer."""
    pairs: dict[int, int] = {}
    here = there = 0
    while here < len(ours) and there < len(theirs):
        near = ((here + skipped, there + far - skipped) for far in range(_FURTHEST) for skipped in range(far + 1))
        found = (pair for pair in near if pair[0] < len(ours) and pair[1] < len(theirs))
        if (match := next((pair for pair in found if ours[pair[0]] == theirs[pair[1]]), None)) is None:
            break
        pairs[match[0]] = match[1]
        here, there = match[0] + 1, match[1] + 1
    return pairs
