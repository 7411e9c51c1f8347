"""copy_in, copy_out and copy_many."""

import gc
import itertools

import numpy as np
import pytest
from conftest import device_with
from helpers import DTYPES, assert_same, counting, only_kernels, sample
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import clarray

SHAPE = (2, 3, 2, 5)
QUANTIZED = [
    clarray.qasymm8(0.5, 9),
    clarray.qasymm8_signed(0.5, -9),
    clarray.qasymm16(0.25, 999),
    clarray.qsymm8(0.5),
    clarray.qsymm16(0.125),
    clarray.qsymm8_per_channel([0.5, 0.25], 0),
]
# For each, the shape of a parent and its view of a given shape. None moves or cuts the first axis.
VIEWS = {
    "whole": (lambda s: s, lambda a: a),
    "inner": (lambda s: (*s[:-1], s[-1] + 2), lambda a: a[..., 1:-1]),
    "backwards": (lambda s: (*s[:-1], s[-1] * 2), lambda a: a[..., ::-2]),
    "swapped": (lambda s: (*s[:-2], s[-1], s[-2]), lambda a: a.swapaxes(-1, -2)),
}


def on_host(data, form):
    """A copy of the data, laid out in an awkward way."""
    if form == "unaligned":
        array = np.empty(data.nbytes + 1, np.uint8)[1:].view(data.dtype).reshape(data.shape)
    elif form == "other_endian":
        array = np.empty(data.shape, data.dtype.newbyteorder(), "F")
    else:
        parent_shape, view = VIEWS[form]
        array = view(np.empty(parent_shape(data.shape), data.dtype))
    array[...] = data
    return array


def in_layout(data, layout, zero):
    if layout in (None, "NCHW"):
        return data.transpose(0, 3, 1, 2) if layout else data
    padded = np.pad(data, [(0, 0)] * 3 + [(0, 3)], constant_values=zero).reshape(2, 3, 2, 2, 4)
    return padded.transpose(PACKED_AXES[layout])


HOST_FORMS = [*VIEWS, "unaligned", "other_endian"]
HOST_LAYOUTS = [None, "NCHW", "PHWC4", None, "DHWC4", "HDWC4", None]
# The order of batch, height, width, slice and lane.
PACKED_AXES = {"PHWC4": (0, 3, 1, 2, 4), "DHWC4": (3, 1, 2, 0, 4), "HDWC4": (1, 3, 2, 0, 4)}


@pytest.mark.parametrize("dtype", DTYPES + QUANTIZED, ids=lambda dtype: dtype.name)
def test_round_trips(device, dtype):
    is_quantized, number = dtype in QUANTIZED, (DTYPES + QUANTIZED).index(dtype)

    @seed(number)
    @settings(max_examples=60 if device.min_kernel_size else 3)  # Each example builds kernels.
    @given(st.data())
    def check(data):
        def pick(options):
            """Hypothesis starts with the simplest example, so make that differ by dtype."""
            return options[(number + data.draw(st.integers(0, len(options) - 1))) % len(options)]

        parent_shape, view = VIEWS[pick(list(VIEWS))]
        as_codes = is_quantized and pick([False, True])
        host_dtype = dtype.storage if as_codes else np.float32 if is_quantized else dtype
        zero = dtype.zero_point if as_codes else 0
        stored = dtype.storage if is_quantized else dtype
        parent = clarray.asarray(np.ones(parent_shape(SHAPE), stored)).view(dtype)
        want = np.array(parent.codes if as_codes else parent)
        values = sample(SHAPE, host_dtype, pick(range(100)))
        view(want)[...] = values

        layout, blocking = pick(HOST_LAYOUTS), pick([True, True, False])
        source = on_host(in_layout(values, layout, 1), pick(HOST_FORMS))
        transfer = view(parent).copy_in(source, blocking, layout=layout)
        assert (transfer is None) if blocking else (transfer.wait() is None)
        source[...] = 0
        np.testing.assert_array_equal(np.array(parent.codes if as_codes else parent), want)

        layout = pick(HOST_LAYOUTS)
        want = in_layout(values, layout, zero)
        out = on_host(np.ones_like(want), pick(HOST_FORMS))
        result = view(parent).copy_out(out, blocking, layout=layout)
        assert (result if blocking else result.wait()) is out
        np.testing.assert_array_equal(out, want)

    check()


@pytest.mark.parametrize("form", [*VIEWS, "other_endian"])
def test_floats_convert_in_kernels(kernel_device, form):
    data = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    x = clarray.empty(SHAPE, np.float16)
    with only_kernels():
        x.copy_in(on_host(data, form))
    assert_same(x, data.astype(np.float16))
    out = x.copy_out(on_host(np.zeros(SHAPE), form))
    np.testing.assert_array_equal(out, data.astype(np.float16))


def test_integers_convert_if_they_fit(device):
    x = clarray.empty(3, np.int16)
    x.copy_in([-32768, 0, 32767])
    assert x.copy_out(np.empty(3, ">i4")).tolist() == [-32768, 0, 32767]
    x.copy_in(np.uint64([0, 1, 255]))
    assert x.copy_out(bytearray(3)) == b"\x00\x01\xff"
    x.copy_in(b"abc")
    assert x.tolist() == [97, 98, 99]


def test_scalars_and_empty_arrays(device):
    x = clarray.empty((), np.float32)
    x.copy_in(2.5)
    assert x.copy_out() == 2.5
    nothing = clarray.empty((0, 3), np.int8)
    nothing.copy_in(np.empty((0, 3), np.int64))
    assert nothing.copy_out().shape == (0, 3)


def test_a_plain_copy_out_gives_values(device):
    out = clarray.asarray([1.5, -2], QUANTIZED[0]).copy_out()
    assert (out.dtype, out.tolist()) == (np.float32, [1.5, -2])


@pytest.mark.parametrize(
    ("dtype", "data", "error", "message"),
    [
        ("i1", np.int32([1, 128]), ValueError, "128 does not fit"),
        ("u8", np.int8([1, -1]), ValueError, "-1 does not fit"),
        ("i8", np.uint64([1, 2**63]), ValueError, "does not fit"),
        ("i4", np.float32([1, 2]), TypeError, "astype"),
        ("f4", np.int8([1, 2]), TypeError, "astype"),
        ("f4", np.complex64([1, 2]), TypeError, "astype"),
        ("u1", np.array([True, True]), TypeError, "astype"),
        ("f4", np.float32([1]), ValueError, "shape"),
        ("f4", np.float32([[1, 2]]), ValueError, "shape"),
        (QUANTIZED[0], np.int8([1, 2]), TypeError, "uint8, its codes"),
        (QUANTIZED[4], np.int64([1, 2]), TypeError, "int16, its codes"),
    ],
)
def test_refusals_write_nothing(device, dtype, data, error, message):
    x = clarray.asarray([0, 0], dtype)
    with pytest.raises(error, match=message):
        x.copy_in(data)
    with pytest.raises(error, match=message):
        clarray.copy_many([(x[::-1].copy_out() + 1, x), (clarray.asarray(data), x)])
    assert x.tolist() == [0, 0]
    if dtype not in QUANTIZED:
        out = np.zeros(2, dtype)
        with pytest.raises(error, match=message):
            clarray.asarray(data).copy_out(out)
        assert not out.any()


def test_unfit_sides_are_refused(device):
    x, masked = clarray.zeros(2), np.ma.masked_array([1.0, 2.0], [True, False])
    for source, target in [(masked, x), (x, masked), (x, [0.0, 0.0]), (["a", "b"], x)]:
        with pytest.raises(TypeError):
            clarray.copy_many([(source, target)])
    for target in (np.broadcast_to(0.0, 2), clarray.broadcast_to(x[:1], 2)):
        with pytest.raises(ValueError, match="read-only"):
            clarray.copy_many([(x, target)])


def test_copies_keep_program_order(device):
    data = np.arange(70000, dtype=np.float32)
    x = clarray.asarray(data)
    before = x + 1
    x.copy_in(-data, blocking=False).wait()
    x += 1
    transfer = x.copy_out(blocking=False)
    x += 1
    np.testing.assert_array_equal(transfer.wait(), 1 - data)
    assert transfer.done
    assert_same(before, data + 1)


def test_a_dropped_transfer_keeps_its_host_memory(device):
    x = clarray.empty(1 << 20, np.int32)
    x.copy_in(np.arange(1 << 20, dtype=np.int32), blocking=False)
    x.copy_out(blocking=False)
    gc.collect()
    litter = [np.full(1 << 20, -1, np.int32) for _ in range(3)]
    assert_same(x, np.arange(1 << 20, dtype=np.int32))
    assert all((each == -1).all() for each in litter)


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("dtype", [np.int16, QUANTIZED[0]], ids=["int16", "qasymm8"])
def test_copy_many_in_every_direction(device, blocking, dtype):
    other = device_with(min_kernel_size=1, as_gpu=not device.settings.as_gpu)
    data = sample((4, 50), np.int16 if dtype is np.int16 else np.float32)
    for route in itertools.product([None, device, other], repeat=2):
        stops = [
            np.zeros_like(data) if place is None else clarray.empty(data.shape, dtype, device=place)
            for place in (*route, None)
        ]
        transfer = clarray.copy_many(itertools.pairwise([data, *stops]), blocking)
        if not blocking:
            transfer.wait()
        for stop in stops:
            np.testing.assert_array_equal(np.asarray(stop), data)


def test_overlapping_copies(device):
    for array in (np.arange(9), clarray.arange(9)):
        clarray.copy_many([(array[:5], array[::2])])
        assert array.tolist() == [0, 1, 1, 3, 2, 5, 3, 7, 4]


def test_large_copies_to_a_gpu_move_each_byte_once():
    data = np.random.default_rng(0).integers(0, 2**31, (1201, 2003), np.int32)  # 9.6 MB
    gpu = device_with(min_kernel_size=None, as_gpu=True, strict=False)
    parent = clarray.empty((1203, 2003), np.int32, device=gpu)
    with counting() as work:
        parent[1:-1].copy_in(data)
        out = parent[1:-1].copy_out()
    np.testing.assert_array_equal(out, data)
    assert (work.bytes_to_device, work.bytes_to_host) == (data.nbytes, data.nbytes)
    assert work.kernels_launched == 0
    np.testing.assert_array_equal(parent[1:-1].copy_out(np.empty_like(data, order="F")), data)
