"""What only the real arrays do. test_array_contract.py has the rest."""

import pytest

import dualmode as dm
from dualmode.dtypes import DTYPES

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("dtype", [dtype.name for dtype in DTYPES if dtype.floating and "complex" not in dtype.name])
def test_fill_is_uniform_in_every_floating_type(arrays, dtype):
    values = arrays.promote(dm.fill(1 << 16, dtype)).get()
    assert -1 <= values.min() < -0.99 < 0.99 < values.max() <= 1
    assert abs(values.mean()) < 0.02
    assert values.std() == pytest.approx(3**-0.5, rel=0.02)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float16"])
def test_every_bit_pattern_converts_as_pytorch_converts_it(torch, arrays, name):
    dtype = getattr(torch, name)
    bits = torch.arange(1 << 8 * dtype.itemsize).to(torch.uint8 if dtype.itemsize == 1 else torch.int16)
    values = bits.view(dtype).cuda()
    wide = arrays.promote(values)
    torch.testing.assert_close(wide.cpu(), bits.view(dtype).float(), rtol=0, atol=0, equal_nan=True)
    back = torch.empty_like(values)
    arrays.assign(back, wide)
    torch.testing.assert_close(back.cpu().float(), wide.cpu(), rtol=0, atol=0, equal_nan=True)


def test_copies_keep_negative_and_zero_strides(cp, arrays):
    base = dm.fill((64, 48))
    views = [base[::-1], cp.broadcast_to(base[0], (5, 48))]
    for copies in arrays.replicate(views, 5).sets:
        for view, copy in zip(views, copies, strict=True):
            assert copy.strides == view.strides
            assert arrays.same(copy, view)


def test_copies_of_tensors_keep_their_strides_and_gradients(torch, arrays):
    tensors = [dm.fill((8, 6, 4), torch.bfloat16).permute(2, 0, 1)[1:], torch.ones(3, device="cuda").requires_grad_()]
    for view, leaf in arrays.replicate(tensors, 3).sets:
        assert view.stride() == tensors[0].stride()
        assert torch.equal(view, tensors[0])
        assert leaf.requires_grad
        assert leaf.is_leaf
