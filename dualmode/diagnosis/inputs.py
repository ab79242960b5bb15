"""Which metrics the diagnosis reads, found by running it on made-up launches that note each name they are asked for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from dualmode.diagnosis import rules
from dualmode.diagnosis.demands import Forecast
from dualmode.diagnosis.findings import explain
from dualmode.diagnosis.ranks import Tier
from dualmode.diagnosis.signals import Signals
from dualmode.diagnosis.values import Values

# A finding's wording branches on its figures, and a branch can read a metric of its own. So there are three launches,
# on which every counter is low, middling and high.
_LEVELS = (1.0, 50.0, 100.0)


@dataclass(frozen=True)
class MetricNames:
    """The names on any architecture. `fallbacks` matter only where some of the `preferred` cannot be collected."""

    preferred: set[str] = field(default_factory=set)
    fallbacks: set[str] = field(default_factory=set)


def metrics_read(columns: Iterable[Callable[[Signals], Values]]) -> MetricNames:
    """By the rules, by the rest of a kernel's diagnosis, and by these further readers."""
    names = MetricNames()
    readers = [*columns, *(rule.describe for rule in rules.RULES)]
    only_unknown = np.array([Tier.UNKNOWN, *(0 for _ in rules.RULES)])
    with np.errstate(all="ignore"):
        for level in _LEVELS:
            signals = _MadeUpSignals(level, names)
            explain(signals, only_unknown)
            for read in readers:
                read(signals)
            for rule in rules.RULES:
                rule.rank(signals, Forecast(signals))
    return names


class _MadeUpSignals(Signals):
    """One launch whose counters all read `level`. It has no export, since pandas takes a second to import."""

    def __init__(self, level: float, names: MetricNames) -> None:
        self._level, self._names = np.array(level), names
        self._launch = 0
        self.missing = np.array(np.nan)

    def metric(self, *names: str) -> Values:
        self._names.preferred.update(names)
        return self._level

    def fallback(self, *names: str) -> Values:
        self._names.fallbacks.update(names)
        return self.missing

    def quoted(self, rule: str, pattern: str) -> Values:
        return self.missing

    def from_source(self, read: object, wanted: Values) -> Values:
        return np.asarray(self._level / 100)

    @property
    def has_messages(self) -> Values:
        return np.array(False)

    def _listed(self, column: str) -> Values:
        return np.array([{"kernel": "", "grid": None, "block": None}.get(column, self._level)])
