"""Which of the given files is the problem, and which are its solutions."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from dualmode.errors import UsageError
from dualmode.workloads.loading.kernelbench.outline import PROBLEM_NAMES, SOLUTION_NAME, Outline

BASELINE = "Model"

_TARGET = re.compile(r"(.+):kernelbench\(([^/:]*)\)", re.DOTALL)
_FORM = "A KernelBench problem defines Model, get_inputs and get_init_inputs."


@dataclass(frozen=True)
class Pairing:
    """The paths are absolute. The problem is also among the solutions where one file holds both."""

    problem: Path
    solutions: tuple[Path, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.problem, *self.solutions)

    @property
    def target(self) -> str:
        """As in `file.py:workload`, what follows the last colon has no slash, so the problem's folder can be read."""
        relative = (os.path.relpath(path, self.problem.parent) for path in self.solutions)
        return f"{self.problem}:kernelbench({','.join(quote(os.fsencode(path), safe='') for path in relative)})"

    @staticmethod
    def of_target(target: str) -> "Pairing | None":
        if not (match := _TARGET.fullmatch(target)):
            return None
        problem = Path(match[1]).resolve()
        relative = (os.fsdecode(unquote_to_bytes(part)) for part in match[2].split(",") if part)
        return Pairing(problem, tuple((problem.parent / path).resolve() for path in relative))

    @property
    def variants(self) -> dict[str, Path]:
        """A lone solution is ModelNew. Several are named by the shortest ends of their paths that tell them apart."""
        if len(self.solutions) < 2:
            return dict.fromkeys([SOLUTION_NAME], self.solutions[0]) if self.solutions else {}
        for depth in range(1, max(len(path.parts) for path in self.solutions)):
            named = {"/".join(path.with_suffix("").parts[-depth:]): path for path in self.solutions}
            if len(named) == len(self.solutions) and BASELINE not in named:
                return named
        return {str(path): path for path in self.solutions}


def pair(outlines: Sequence[Outline]) -> list[Pairing]:
    """Files with workloads are in no pairing, and nor is any file if none is in KernelBench's form."""
    outlines = [outline for outline in outlines if not outline.has_workloads]
    problems = [outline for outline in outlines if not outline.solves and len(outline.missing) < len(PROBLEM_NAMES) - 1]
    for problem in problems:
        if problem.syntax_error:
            raise UsageError(f"Cannot load {problem.path}: {problem.syntax_error}")
        if problem.missing:
            raise _incomplete(problem)
    # A solution often copies the whole problem, so a file with both is a problem only where there is no other.
    problems = problems or [outline for outline in outlines if not outline.missing]
    others = [outline for outline in outlines if outline not in problems]
    if not problems:
        if any(outline.solves for outline in others):
            raise _no_problem(others)
        return []
    if len(problems) > 1 and any(outline.solves for outline in others):
        solution = next(outline for outline in others if outline.solves)
        raise UsageError(
            f"{solution.path} could be a solution of {' or '.join(str(problem.path) for problem in problems)}. "
            "Give one problem and its solutions in each command."
        )
    # A file without ModelNew counts too: a generated solution that was cut short gets a failed row.
    solutions = tuple(outline.path for outline in others) if len(problems) == 1 else ()
    return [Pairing(problem.path, (problem.path,) * problem.solves + solutions) for problem in problems]


def _no_problem(outlines: Sequence[Outline]) -> UsageError:
    nearest = min(outlines, key=lambda outline: (len(outline.missing), outline.solves))
    if nearest.syntax_error:
        return UsageError(f"Cannot load {nearest.path}: {nearest.syntax_error}")
    if not nearest.solves:
        return _incomplete(nearest)
    return UsageError(
        f"{nearest.path} has ModelNew, but no {_listed(nearest.missing)}. {_FORM} "
        f"Give the problem's file too: problem.py {nearest.path.name}"
    )


def _incomplete(problem: Outline) -> UsageError:
    return UsageError(f"{problem.path} has no {_listed(problem.missing)}. {_FORM}")


def _listed(names: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))
