"""Views by coordinates, parents that grow, and concatenation without a copy."""

import numpy as np
import pytest
from helpers import assert_same, only_kernels, sample

import clarray


def test_a_subtensor_is_a_view(device):
    want = sample((4, 6), np.int32)
    x = clarray.asarray(want)
    part = x.subtensor((3, 4), (1, 1)).subtensor((2, 2), (1, 2))
    assert part.base is x
    assert part.handle.parent is x.handle
    assert part.handle.offset == (2 * 6 + 3) * 4
    part += 10
    want[2:, 3:5] += 10
    assert_same(x, want)
    assert x.subtensor((0, 6), (4, 0)).shape == (0, 6)


@pytest.mark.parametrize(
    ("shape", "origin", "error"),
    [
        ((2, 2), (3, 0), IndexError),
        ((4, 7), (0, 0), IndexError),
        ((0, 1), (5, 0), IndexError),
        ((1, 1), (-1, 0), ValueError),
        ((-1, 1), (1, 0), ValueError),
        ((2,), (0, 0), ValueError),
        ((1.0, 1), (0, 0), TypeError),
    ],
)
def test_bounds(device, shape, origin, error):
    with pytest.raises(error):
        clarray.empty((4, 6)).subtensor(shape, origin)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("start", [(0, 0), (1, 1), (2, 3)])
@pytest.mark.parametrize("dtype", [np.float32, clarray.qasymm8(0.5, 9)], ids=["float32", "qasymm8"])
def test_earlier_subtensors_follow_a_growing_parent(device, order, start, dtype):
    parent = clarray.empty(start, dtype, order)
    places = [((2, 1), (0, 0)), ((2, 2), (0, 1)), ((2, 2), (0, 3)), ((1, 5), (2, 0))]
    parts = [parent.subtensor(shape, origin, extend_parent=True) for shape, origin in places]
    for number, part in enumerate(parts):
        part.copy_in(np.full(part.shape, number, np.float32))
    assert parent.tolist() == [[0, 1, 1, 2, 2], [0, 1, 1, 2, 2], [3, 3, 3, 3, 3]]


def test_what_cannot_grow(device):
    for x in (clarray.zeros((2, 2)), clarray.empty((2, 2))[:1], clarray.asarray([[1.0]]) + 1):
        with pytest.raises(ValueError, match="no contents"):
            x.subtensor((3, 3), (0, 0), extend_parent=True)
    for shape, take_view in [
        ((3, 3), lambda a: a[::-1]),
        ((3, 1), lambda a: a.T),
        ((3, 3), lambda a: a.ravel()[1:7].reshape(2, 3)),
    ]:
        parent = clarray.empty(shape)
        view = take_view(parent)
        with pytest.raises(ValueError, match="aren't sub-tensors"):
            parent.subtensor((4, 4), (0, 0), extend_parent=True)
        assert parent.shape == shape
        assert view.base is parent
    with pytest.raises(ValueError, match="2 scales"):
        clarray.empty(2, clarray.qsymm8_per_channel([1, 2], 0)).subtensor((3,), (0,), True)


@pytest.mark.parametrize("axis", [0, 1])
def test_pending_results_are_written_straight_into_a_concatenation(kernel_device, axis):
    first, second = sample((256, 256), np.float32), sample((256, 256), np.float32, 1)
    a, b = clarray.asarray(first), clarray.asarray(second)
    pool = kernel_device.queue.pool
    with only_kernels() as work, pytest.MonkeyPatch.context() as patch:
        sizes, allocate = [], type(pool).allocate
        patch.setattr(type(pool), "allocate", lambda p, n: sizes.append(n) or allocate(p, n))
        joined = np.concatenate([a * 2 + b, abs(b) - 1], axis)
        clarray.synchronize()
    assert work.kernels_launched <= 2
    assert sizes == [joined.nbytes]
    assert_same(joined, np.concatenate([first * 2 + second, abs(second) - 1], axis))


@pytest.mark.parametrize(
    "call",
    [
        lambda f, a, b: f([a, b], -1),
        lambda f, a, b: f((a.T, b.T[::-1], a.T[:0])),
        lambda f, a, b: f([a.T, b[0, 0]], None),
        lambda f, a, b: f([a, np.ones((1, 4), ">i2")]),
        lambda f, a, b: f([a, b], dtype=np.int8, casting="unsafe"),
        lambda f, a, b: f([a, [[1, 2, 3, 4]]]),
        lambda f, a, b: f(a),
    ],
)
def test_concatenate_agrees_with_numpy(device, call):
    arrays = sample((3, 4), np.float32), sample((3, 4), np.int32)
    got, want = (
        call(clarray.concatenate, *map(clarray.asarray, arrays)),
        call(np.concatenate, *arrays),
    )
    assert_same(got, want)
    assert got.strides == want.strides


def test_concatenate_refuses_what_numpy_does(device):
    a = clarray.zeros((3, 4))
    for parts, options, error in [
        ([a, a.T], {}, ValueError),
        ([a, a[0]], {"axis": 1}, ValueError),
        ([a[0, 0], a[0, 0]], {}, ValueError),
        ([], {}, ValueError),
        ([a, a], {"axis": 2}, np.exceptions.AxisError),
        ([a, a], {"dtype": int}, TypeError),
    ]:
        with pytest.raises(error):
            clarray.concatenate(parts, **options)
