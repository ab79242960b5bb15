"""What a rule is, and the order in which findings rank.

Waste that can be removed where it stands comes first, if that would gain enough. Then come the costs that take a
rewrite, then a saturated unit, then the reasons why none is saturated. Waste that would gain less is listed at the end.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from dualmode.diagnosis.demands import Demands, Forecast
from dualmode.diagnosis.evidence import Evidence
from dualmode.diagnosis.hotspots import Site
from dualmode.diagnosis.model import WORTH_FIXING, Bottleneck
from dualmode.diagnosis.signals import Signals
from dualmode.diagnosis.values import Values, first


class Tier(IntEnum):
    """Higher ranks first. Within a tier, the greater strength does."""

    MINOR = 1
    UNKNOWN = 2
    LATENCY = 3
    WAITING = 4
    SHORT = 5
    STARVED = 6
    LIMIT = 7
    REWRITE = 8
    WASTE = 9


@dataclass(frozen=True, kw_only=True)
class Rule:
    """`strength` runs from 0 to 1: a limit's load, or else the share of the time that the `fix` would save.

    `cause` is a key of ADVICE, and `site` picks the source line to blame.
    """

    code: Bottleneck
    cause: str
    tier: Tier
    applies: Callable[[Signals], Values]
    fix: Callable[[Signals, Demands], Demands] | None = None
    strength: Callable[[Signals], Values] | None = None
    describe: Callable[[Signals], Evidence]
    site: Site | None = None

    def speedup(self, s: Signals, forecast: Forecast) -> Values:
        return forecast.speedup(self.fix(s, forecast.now)) if self.fix else s.missing

    def rank(self, s: Signals, forecast: Forecast) -> Values:
        """The tier, with the strength as its fraction; 0 where the rule does not apply."""
        saving = 1 - 1 / self.speedup(s, forecast)
        strength = np.clip(first(self.strength(s) if self.strength else saving, saving, 0), 0, 0.999)
        slight = strength < 1 - 1 / WORTH_FIXING
        tier = np.where(slight & (self.tier == Tier.WASTE), Tier.MINOR, self.tier)
        unnamed = slight & (self.tier in (Tier.REWRITE, Tier.WAITING))
        return np.where(self.applies(s) & ~unnamed, tier + strength, 0)
