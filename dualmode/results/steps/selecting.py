"""Which row of the ranked table a user means."""

from collections.abc import Sequence

from dualmode.results.steps.ranking import RankedKernel
from dualmode.text.module_names import module_name


def select_row(rows: Sequence[RankedKernel], choice: str) -> int | None:
    """The number of the first row that has that number, line, module or operator. The first row is 1."""
    for rank, row in enumerate(rows, 1):
        site = row.site
        operators = (site.op, site.op.rpartition("::")[2]) if site.op else ()
        places = () if choice.isdecimal() else (site.location, site.user_location, module_name(site.module), *operators)
        if choice in (str(rank), *places):
            return rank
    return None
