"""Layouts and image storages, against TFLite's formulas for the index of each element."""

import itertools

import numpy as np
import pyopencl as cl
import pytest
from helpers import assert_same, only_kernels

import clarray
from clarray import layouts

B, H, W = 2, 3, 5


def tensor(channels, dtype=np.float32):
    return (np.arange(B * H * W * channels) % 113 + 1).reshape(B, H, W, channels).astype(dtype)


def laid_out(data, layout, zero=0):
    """An NHWC tensor in another layout."""
    (B, H, W, C), (b, y, x, c) = data.shape, np.indices(data.shape)
    D, d, k = -(-C // 4), c // 4, c % 4
    shape, index = {
        "NHWC": ((B, H, W, C), ((b * H + y) * W + x) * C + c),
        "NCHW": ((B, C, H, W), ((b * C + c) * H + y) * W + x),
        "PHWC4": ((B, D, H, W, 4), (((b * D + d) * H + y) * W + x) * 4 + k),
        "DHWC4": ((D, H, W, B, 4), (((d * H + y) * W + x) * B + b) * 4 + k),
        "HDWC4": ((H, D, W, B, 4), (((y * D + d) * W + x) * B + b) * 4 + k),
    }[layout]
    result = np.full(shape, zero, data.dtype)
    result.reshape(-1)[index] = data
    return result


def texels_of(data, storage, zero=0):
    """The texels, indexed by their coordinates in reverse and then the lane."""
    (B, H, W, C), (b, y, x, c) = data.shape, np.indices(data.shape)
    D, d, k = -(-C // 4), c // 4, c % 4
    shape, index = {
        "image_buffer": ((D * H * W * B, 4), (((d * H + y) * W + x) * B + b, k)),
        "texture_2d": ((H * D, W * B, 4), (y * D + d, x * B + b, k)),
        "single_texture_2d": ((H, W * B, 4 if C == 3 else C), (y, x * B + b, c)),
        "texture_array": ((D, H, W * B, 4), (d, y, x * B + b, k)),
        "texture_3d": ((D, H, W * B, 4), (d, y, x * B + b, k)),
    }[storage]
    result = np.full(shape, zero, data.dtype)
    result[index] = data
    return result


def assert_texels(image, want):
    got, region = np.empty_like(want), want.shape[-2::-1]
    queue = cl.CommandQueue(image.cl_image.context)
    # Unlike enqueue_copy, this reads image buffers too.
    cl._cl._enqueue_read_image(queue, image.cl_image, (0,) * len(region), region, got)
    np.testing.assert_array_equal(got, want)


def to_image(x, storage, *args, **options):
    try:
        return layouts.to_image(x, storage, *args, **options)
    except ValueError as error:
        if " has no " not in str(error):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize("channels", range(1, 10))
def test_every_conversion(device, channels):
    data, pairs = tensor(channels), list(itertools.product(layouts.LAYOUTS, repeat=2))
    if device.min_kernel_size == 0:  # Each pair builds a kernel, so the channel counts share them.
        pairs = pairs[channels - 1 :: 9]
    for source, target in pairs:
        got = layouts.convert(laid_out(data, source), source, target, channels=channels)
        assert_same(got, laid_out(data, target))


@pytest.mark.parametrize(
    ("source", "target", "channels", "kernels"),
    [
        ("NHWC", "NCHW", 5, 1),
        ("NHWC", "PHWC4", 3, 1),
        ("NCHW", "DHWC4", 6, 1),
        ("NHWC", "HDWC4", 8, 1),
        ("PHWC4", "DHWC4", 6, 1),
        ("DHWC4", "NHWC", 8, 1),
        ("PHWC4", "NCHW", 3, 1),
        ("HDWC4", "NHWC", 6, 2),  # The last, partial slice may have a kernel of its own.
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, clarray.qasymm8(1, 9)], ids=["float16", "qasymm8"])
def test_the_cast_is_in_the_same_kernel(kernel_device, source, target, channels, kernels, dtype):
    data = tensor(channels)
    x = clarray.asarray(laid_out(data, source))
    with only_kernels() as work:
        y = layouts.convert(x, source, target, dtype, channels=channels)
    assert y.dtype == dtype
    np.testing.assert_array_equal(y.to_numpy(), laid_out(data, target))
    assert work.kernels_launched <= kernels


@pytest.mark.parametrize(
    ("source", "target"), [("NHWC", "PHWC4"), ("DHWC4", "NCHW"), ("NHWC", "NCHW")]
)
@pytest.mark.parametrize("channels", [3, 8])
def test_dequantizing_is_in_the_same_kernel(kernel_device, source, target, channels):
    data = tensor(channels)
    q = clarray.asarray(laid_out(data, source), clarray.qasymm8(1, 9))
    with only_kernels() as work:
        y = layouts.convert(q, source, target, np.float16, channels=channels)
    assert_same(y, laid_out(data, target).astype(np.float16))
    assert work.kernels_launched == 1


@pytest.mark.parametrize(
    ("shape", "as_bhwc"), [((3,), (3, 1, 1, 1)), ((3, 6), (3, 1, 1, 6)), ((3, 2, 6), (3, 1, 2, 6))]
)
def test_low_ranks(device, shape, as_bhwc):
    data = np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
    want = laid_out(data.reshape(as_bhwc), "DHWC4")
    packed = layouts.convert(data, "NHWC", "DHWC4")
    assert_same(packed, want)
    assert_same(layouts.convert(data, "NHWC", "NCHW"), data.mT if data.ndim == 3 else data)
    np.testing.assert_array_equal(packed.copy_out(np.empty_like(data), device_layout="DHWC4"), data)
    image = to_image(data, "texture_2d")
    assert_texels(image, texels_of(data.reshape(as_bhwc), "texture_2d"))
    assert_same(layouts.from_image(image), data)


def test_copies_between_a_host_layout_and_a_device_layout(device):
    data = tensor(6)
    x = clarray.ones(laid_out(data, "PHWC4").shape, np.float16)
    x.copy_in(laid_out(data, "NCHW"), layout="NCHW", device_layout="PHWC4")
    assert_same(x, laid_out(data, "PHWC4").astype(np.float16))
    out = x.copy_out(layout="HDWC4", device_layout="PHWC4")
    np.testing.assert_array_equal(out, laid_out(data, "HDWC4"))
    with pytest.raises(ValueError, match="does not match"):
        x.copy_in(tensor(9), device_layout="PHWC4")


def test_quantized_tensors(device):
    data = tensor(6)
    q = clarray.asarray(data, clarray.qasymm8(1, 9))
    packed = layouts.convert(q, "NHWC", "PHWC4")
    assert_same(packed.codes, laid_out(data + 9, "PHWC4", zero=9).astype(np.uint8))
    q = clarray.asarray(data, clarray.qsymm8_per_channel([1, 2, 4, 1, 2, 4], 3))
    planar = layouts.convert(q, "NHWC", "NCHW")
    assert planar.dtype.axis == 1
    assert_same(planar.codes, laid_out(q.codes.to_numpy(), "NCHW"))
    assert_same(layouts.convert(q, "NHWC", "PHWC4", "f4"), laid_out(q.to_numpy(), "PHWC4"))
    with pytest.raises(ValueError, match="splits the channel axis"):
        layouts.convert(q, "NHWC", "PHWC4")


@pytest.mark.parametrize("storage", layouts.IMAGE_STORAGES)
def test_images(device, storage):
    counts = (4, 3, 1, 2) if storage == "single_texture_2d" else range(1, 10)
    for channels in counts if device.min_kernel_size else counts[::4]:
        data = tensor(channels)
        image = to_image(laid_out(data, "NCHW"), storage, np.float16, layout="NCHW")
        assert (image.shape, image.dtype) == (data.shape, np.float16)
        assert_texels(image, texels_of(data.astype(np.float16), storage))
        assert_same(layouts.from_image(image, np.float32), data)


@pytest.mark.parametrize("axis", [None, 1, 3])
def test_quantized_images(device, axis):
    scales = [1, 2, 4, 1, 2, 4][: tensor(6).shape[axis or 0]]
    dtype = clarray.qsymm8_per_channel(scales, axis) if axis else clarray.qasymm8(1, 9)
    q = clarray.asarray(tensor(6), dtype)
    image = to_image(q.transpose(0, 3, 1, 2), "texture_array", layout="NCHW")
    assert image.dtype == dtype
    assert_texels(image, texels_of(q.codes.to_numpy(), "texture_array", dtype.zero_point))
    back = layouts.from_image(image)
    assert back.dtype == dtype
    assert_same(back.codes, q.codes.to_numpy())


def test_refusals(device):
    data = tensor(6)
    for call, message in [
        (lambda: layouts.convert(data, "NHWC", "nchw"), "layout must be"),
        (lambda: layouts.convert(data, "CHWN", "NCHW"), "layout must be"),
        (lambda: layouts.convert(data, "PHWC4", "NHWC"), "rank 5"),
        (lambda: layouts.convert(data[None], "NHWC", "NCHW"), "rank 1 to 4"),
        (lambda: layouts.convert(data[None], "PHWC4", "NHWC"), "4 lanes"),
        (lambda: layouts.convert(laid_out(data, "PHWC4"), "PHWC4", "NHWC", channels=4), "4 chan"),
        (lambda: layouts.to_image(data, "cube"), "storage must be"),
        (lambda: layouts.to_image(data, "single_texture_2d"), "at most 4"),
        (lambda: layouts.to_image(data[..., :0], "single_texture_2d"), "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    if device.cl_device.image_support:
        with pytest.raises(TypeError, match="float64"):
            layouts.to_image(data, "texture_2d", np.float64)
        with pytest.raises(ValueError, match="extents"):
            layouts.to_image(np.zeros(device.cl_device.image2d_max_width + 1, "f"), "texture_2d")
