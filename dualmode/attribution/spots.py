"""Where a running step is: on a line of its Python, or inside an operator."""

import linecache
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dualmode.attribution.places import FileNames
from dualmode.attribution.tensors import OperatorUse
from dualmode.runs.steps import Part, Site, VisitKey

_LONGEST_CODE = 160


@dataclass(frozen=True, eq=False, slots=True)
class Spot:
    """A line, with the module and the pass that it runs in. `node` is the autograd node that is running.

    Equal ones are made once, so a long loop or a deep recursion needs no more of them than it has lines.
    """

    path: str = ""
    line: int = 0
    location: str | None = None
    user_location: str | None = None
    forward_location: str | None = None
    module: tuple[str, ...] = ()
    part: Part = "forward"
    node: object = None
    _files: FileNames = field(default_factory=FileNames)
    _known: dict[object, "Spot"] = field(default_factory=dict)

    def on_line(self, path: str, line: int, users: bool) -> "Spot":
        """In a function that was called from here."""
        key = path, line, users or self.user_location, self.module, self.part, self.node
        if (spot := self._known.get(key)) is None:
            location = self._files.location(path, line)
            own = location if users else self.user_location
            spot = self._known[key] = replace(self, path=path, line=line, location=location, user_location=own)
        return spot

    def within(self, module: tuple[str, ...], part: Part) -> "Spot":
        key = self.path, self.line, self.user_location, module, part, self.node
        if (spot := self._known.get(key)) is None:
            spot = self._known[key] = replace(self, module=module, part=part)
        return spot

    def backward(self, node: object) -> "Spot":
        return replace(self, forward_location=self.location, part="backward", node=node)

    def site(self, use: OperatorUse | None = None) -> Site:
        return Site(
            op=use.name if use else None,
            shapes=use.shapes if use else None,
            module=self.module,
            location=self.location,
            user_location=self.user_location,
            forward_location=self.forward_location,
            code=linecache.getline(self.path, self.line).strip()[:_LONGEST_CODE] or None,
            part=self.part,
        )


class Invocation(NamedTuple):
    """An operator or a Triton kernel, with the real arguments that it is about to get."""

    function: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


@dataclass(eq=False, slots=True)
class Operator:
    """One call. It has its `invocation` only as it begins, so that no tensor is kept alive."""

    spot: Spot
    use: OperatorUse
    invocation: Invocation | None = None
    sources: tuple["Operator", ...] | None = None


class Visit(NamedTuple):
    """`number` counts the earlier ones with the same operator, if any, and location. It is the same in every run."""

    to: Spot | Operator
    number: int = 0

    @property
    def spot(self) -> Spot:
        return self.to.spot if isinstance(self.to, Operator) else self.to

    @property
    def use(self) -> OperatorUse | None:
        return self.to.use if isinstance(self.to, Operator) else None

    @property
    def key(self) -> VisitKey:
        return self.use.name if self.use else None, self.spot.location, self.number
