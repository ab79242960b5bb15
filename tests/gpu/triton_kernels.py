import triton
import triton.language as tl


@triton.jit
def two_halves(x, y, PDL: tl.constexpr):
    """Only the second half needs the input, so with dependent launch the first overlaps the launch before."""
    if PDL:
        tl.extra.cuda.gdc_launch_dependents()
    values = tl.arange(0, 128).to(tl.float32)
    for _ in range(300):
        values = tl.sin(values)
    if PDL:
        tl.extra.cuda.gdc_wait()
    values += tl.load(x + tl.arange(0, 128))
    for _ in range(300):
        values = tl.sin(values)
    tl.store(y + tl.arange(0, 128), values)


@triton.jit
def accumulate(x, total, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(total + at, tl.load(total + at) + tl.load(x + at))


@triton.jit
def square(x, out, SIDE: tl.constexpr):
    at = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)
    tl.store(out + at, tl.dot(tl.load(x + at), tl.load(x + at)))
