import numpy as np
import pytest

SPIN = r"""
extern "C" __global__ void spin(unsigned long long ns) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < ns);
}"""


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


@pytest.fixture
def spin(cp):
    kernel = cp.RawKernel(SPIN, "spin")
    return lambda us: kernel((1,), (1,), (np.uint64(us * 1000),))
