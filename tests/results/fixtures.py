"""Models that the tests of several packages read."""

import pytest

from dualmode.results.model import RunSet
from tests.results import runs


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The nine reference cases, with recorded ncu counters."""
    return RunSet.of(runs.reference_run(tmp_path_factory.mktemp("reference")).read())


@pytest.fixture(scope="session")
def varied(tmp_path_factory):
    return RunSet.of(runs.varied_run(tmp_path_factory.mktemp("varied")).read())
