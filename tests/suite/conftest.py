import pytest

from dualmode.suite import matmul_case, matmul_check


@pytest.fixture(params=["whole", "folded"])
def either_check(request, monkeypatch):
    if request.param == "folded":
        monkeypatch.setattr(matmul_case, "FULL_CHECK_FLOPS", 0)
        monkeypatch.setattr(matmul_check, "_CHUNK", 2 * matmul_check.FOLD)
