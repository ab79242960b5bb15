from dualmode.attribution.aligning import aligned
from dualmode.gpu.protocol import Activity, ApiCall, Operation


def calls(names, grids=None):
    each = zip(names, grids or [1] * len(names), strict=True)
    return [ApiCall("launch", 0, 0, 0, [Activity(0, 1, Operation(name, (grid, 1, 1)))]) for name, grid in each]


def test_an_extra_kernel_in_each_layer_does_not_shift_the_layers():
    assert aligned(calls("abc" * 3), calls("abxc" * 3)) == dict(enumerate([0, 1, 3, 4, 5, 7, 8, 9, 11]))


def test_a_kernel_that_only_the_plain_call_has_gets_no_partner():
    assert aligned(calls("abxc" * 2), calls("abyc" * 2)) == {0: 0, 1: 1, 3: 3, 4: 4, 5: 5, 7: 7}


def test_the_grid_tells_a_kernel_from_an_extra_one_of_its_name():
    assert aligned(calls("ac", [1, 9]), calls("acc", [1, 2, 9])) == {0: 0, 1: 2}


def test_grids_that_grow_with_each_call_are_left_aside():
    assert aligned(calls("ab", [1, 5]), calls("ab", [1, 6])) == {0: 0, 1: 1}
