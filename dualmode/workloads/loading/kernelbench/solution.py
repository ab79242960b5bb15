"""Making a solution's model, with Model's weights."""

import math
from collections.abc import Callable
from typing import Any

import torch

from dualmode.workloads.buffers.operands import leaves
from dualmode.workloads.loading.kernelbench.models import ProblemInstance
from dualmode.workloads.loading.kernelbench.weights import WeightMatch, unshare

_SAMPLED_ELEMENTS = 1 << 20
_CLEARLY_NEARER = 0.5


def make_solution(
    problem: ProblemInstance, model: Any, kind: Callable[..., Any], expected: Callable[[], list[Any]]
) -> tuple[Any, str | None]:
    """The solution, and what a reader should know about its weights. `expected` gives `sample_of_model`.

    Values that differ under the same seed have two causes, which look alike. The constructor drew them in another way,
    and they must be copied. Or it scaled, folded or transposed them, and copying would undo that. So both are tried,
    each on a model of its own, because a first call may cache what it derives from the weights.
    """

    def construct() -> tuple[Any, WeightMatch]:
        solution = problem.construct(kind)
        unshare(model, solution)
        return solution, WeightMatch(model, solution)

    def distance(copied: bool) -> float:
        wanted = expected()
        solution, match = construct()
        if copied:
            match.copy()
        try:
            return _distance(_sample(problem.run(problem.finish(solution))), wanted)
        except Exception:  # the measurement meets it again, and reports it
            return math.inf

    solution, match = construct()
    copied = bool(match.differing) and not distance(copied=False) < _CLEARLY_NEARER * distance(copied=True)
    if copied:
        match.copy()
    remark = match.describe(copied)
    return problem.finish(solution), remark


def sample_of_model(problem: ProblemInstance, model: Any) -> list[Any]:
    """Some of its result. It comes from a second Model, since a call may change the state of the first."""
    second = problem.construct()
    WeightMatch(model, second).copy()
    return _sample(problem.run(problem.finish(second)))


def _sample(result: Any) -> list[Any]:
    """A result may take gigabytes. The step is odd, so that it does not meet the same column each time."""
    tensors = (leaf.reshape(-1) for leaf in leaves(result) if isinstance(leaf, torch.Tensor))
    return [tensor[:: len(tensor) // _SAMPLED_ELEMENTS | 1].cpu().to(torch.complex128) for tensor in tensors]


def _distance(results: list[Any], expected: list[Any]) -> float:
    if [len(result) for result in results] != [len(values) for values in expected]:
        return math.inf
    errors = ((result - values)[values.isfinite()] for result, values in zip(results, expected, strict=True))
    total = sum(float(error.abs().sum()) for error in errors)
    return total if math.isfinite(total) else math.inf
