"""Whatever a release offered, every later one offers. Never record a release's file again: add one for the next."""

import re
from pathlib import Path

import pytest

from tests.released import surface

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))


@pytest.mark.parametrize("part", surface.PARTS)
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_what_was_released_still_holds(release, part):
    released = [line for line in release.read_text().splitlines() if line.startswith(f"{part} / ")]
    now = surface.facts(surface.PARTS[part](), (part,))
    # A value that was missing, or an argument that had no default, may have one now.
    offered = {*now, *(re.sub(" = .*", "", line) for line in now)}
    assert released
    assert [line for line in released if line not in offered] == []
