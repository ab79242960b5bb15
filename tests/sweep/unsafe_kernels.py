"""Real kernels for the sanitizer. PyTorch is imported only by the cases that need it, since that takes seconds."""

import dualmode as dm

KERNELS = dm.load_cu("unsafe_kernels.cu")
ELEMENTS = 1 << 14


def cuda(*names):
    import cupy

    def launcher(name):
        return lambda x, y: KERNELS[name](ELEMENTS // 256, 256, (x, y, ELEMENTS))

    x = dm.fill(ELEMENTS, "float32")
    return dm.Case({name: launcher(name) for name in names}, (x,), (cupy.empty_like(x),), reference=lambda x: 2 * x)


def triton_double():
    import torch

    from tests.sweep.unsafe_triton import masked, unmasked

    def launcher(kernel):
        return lambda x, y: kernel[(4,)](x, y, x.numel(), block=256)

    x = torch.rand(1000, device="cuda")
    variants = {"masked": launcher(masked), "unmasked": launcher(unmasked)}
    return dm.Case(variants, (x,), (torch.empty_like(x),), reference=lambda x: 2 * x)


def triton_product():
    import torch

    from tests.sweep.unsafe_triton import product

    a, b = (torch.rand(shape, device="cuda", dtype=torch.float16) for shape in ((64, 256), (256, 64)))
    return dm.Case(lambda a, b, c: product[(1,)](a, b, c, size=256), (a, b), (torch.empty(64, 64, device="cuda"),))


def pytorch():
    import torch

    return dm.Case(lambda x: torch.softmax(x, -1).relu() + x.sum(), (torch.rand(64, 1000, device="cuda"),))


CASES = {
    "faults": lambda: cuda("wild", "flood"),
    "cuda": lambda: cuda("clean", "overrun", "race"),
    "product": triton_product,
    "pytorch": pytorch,
    "triton": triton_double,
}


@dm.workload(does=tuple(CASES))
def unsafe(does: str) -> dm.Case:
    return CASES[does]()
