import pytest


@pytest.fixture
def cp():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def arrays():
    from dualmode.gpu.opening import open_gpu

    return open_gpu().arrays
