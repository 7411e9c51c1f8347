"""Letting the host see a ClArray: `map`, `np.asarray(copy=False)` and DLPack."""

import gc

import numpy as np
import pytest
from helpers import DTYPES, assert_same, counting, only_kernels, sample

import clarray

LARGE = 1 << 16


@pytest.fixture
def sharing_device(device):
    if not device.shares_memory:
        pytest.skip("the device's arrays are not in host memory")
    return device


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def ramp(count=64):
    return clarray.asarray(np.arange(count, dtype=np.int32))


def churn(count):
    """Work that would be given any memory of this size that is free."""
    for _ in range(3):
        results = [ramp(count) * -1 for _ in range(3)]
        clarray.synchronize()
        assert results[0][1] == -1


@pytest.mark.parametrize("key", [np.s_[...], np.s_[::-2, 1:], np.s_[1, 2, ...], np.s_[:0]], ids=str)
@pytest.mark.parametrize("columns", [5, LARGE])
def test_map_shows_pending_work_and_keeps_writes(device, key, columns):
    want = sample((4, columns), np.int32) + 1
    x = clarray.asarray(want - 1) + 1
    earlier = x + 1
    with x[key].map() as a:
        np.testing.assert_array_equal(a, want[key], strict=True)
        a *= 7
    assert_same(earlier, want + 1)
    want[key] *= 7
    assert_same(x, want)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_map_of_a_blank_array(device, dtype):
    x, want = clarray.empty(9, dtype), sample(9, dtype)
    with x.map() as a:
        a[:] = want
    assert_same(x, want)


def test_map_keeps_a_change_of_sign_alone(device):
    x = clarray.asarray(np.zeros(4))
    with x.map() as a:
        a[1] = -0.0
    assert np.signbit(x.to_numpy()).tolist() == [False, True, False, False]


def test_map_leaves_other_elements_alone(device):
    x = clarray.asarray(np.zeros((4, 3), np.int32))
    with x[:, 0].map() as first:
        first[:] = 1
        with x[:, 1].map() as second:
            second[:] = 2
        x[:, 2] = 3
    assert_same(x, np.tile(np.int32([1, 2, 3]), (4, 1)))


def test_map_keeps_writes_if_the_buffer_is_taken_meanwhile(device):
    x = ramp()
    with x.map() as a:
        assert x.handle.buffer.size >= x.nbytes
        a[3] = -1
    assert x[3] == -1


def test_map_ends_properly_on_an_error(device):
    x = ramp()
    with pytest.raises(KeyError), x.map() as a:
        a[0] = 5
        raise KeyError
    with pytest.raises(ValueError, match="read-only"):
        a[0] = 6
    assert x[0] == 5


def test_map_of_what_cannot_be_written(device):
    with np.broadcast_to(ramp(), (2, 64)).map() as a:
        assert not a.flags.writeable
        assert a[1, 9] == 9
    with pytest.raises(TypeError, match="scalar"):
        ramp()[0].map()


@pytest.mark.parametrize("count", [64, LARGE])
def test_an_array_kept_past_its_block_is_never_reused(device, count):
    x = ramp(count)
    with x.map() as a:
        tail = a[1:]
    successor = x + 1  # It could take over the memory of x, which is about to die.
    del x, a
    assert_same(successor, np.arange(1, count + 1, dtype=np.int32))
    del successor
    churn(count)
    np.testing.assert_array_equal(tail, np.arange(1, count))


def test_asarray_is_a_read_only_snapshot(device):
    x = ramp()
    snapshot = np.asarray(x)
    x += 1
    assert (snapshot[0], snapshot.flags.writeable) == (0, False)


def test_no_copy_is_refused_where_memory_is_not_shared(device):
    x = ramp()
    if device.shares_memory:
        assert np.shares_memory(np.asarray(x, copy=False), x)
    else:
        with pytest.raises(ValueError, match="map"):
            np.asarray(x, copy=False)
    for other, dtype in ((x, np.float32), (x[0], None), (x.astype(clarray.qsymm8(1.0)), None)):
        with pytest.raises(ValueError):
            np.asarray(other, dtype, copy=False)


@pytest.mark.parametrize("count", [64, LARGE])
def test_no_copy_shares_both_ways(sharing_device, count):
    x = ramp(count) + 1
    early_view, earlier = x[2:], x + 1
    a = np.asarray(x[::-1], copy=False)[::-1]
    a[2] = -5
    later = x + 1
    a[2] = 40
    x += 1
    assert (earlier[2], later[2], early_view[0], a[2], a[3]) == (4, -4, 41, 41, 5)
    del x, early_view
    churn(count)
    assert (a[2], a[-1]) == (41, count + 1)


def test_work_is_deferred_again_once_the_host_lets_go(kernel_device):
    x = ramp()
    with x.map():
        pass
    if kernel_device.shares_memory:
        assert np.asarray(x, copy=False)[1] == 1
    gc.collect()
    with only_kernels() as work:
        y = x + 1 + 1 + 1
    assert work.kernels_launched == 1
    assert y[0] == 3


def test_an_import_of_an_export_aliases(sharing_device):
    x, want = ramp(LARGE), np.arange(LARGE, dtype=np.int32)
    again = clarray.import_(np.asarray(x, copy=False))
    with only_kernels():
        x[40:] += again[:-40]
    want[40:] += want[:-40]
    assert_same(again, want)


def test_imported_memory_comes_back_out_on_any_device(device):
    if "shared_empty" not in device.import_sources:
        pytest.skip("the device shares no host memory")
    memory = clarray.shared_empty(64, np.int32)
    x = clarray.import_(memory)
    with counting() as work, x.map() as mapped:
        for a in (mapped, np.asarray(x, copy=False), np.from_dlpack(x)):
            assert a.ctypes.data == memory.ctypes.data
    assert (work.bytes_to_host, work.bytes_to_device) == (0, 0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dlpack_round_trip_with_numpy(device, dtype):
    want = sample((4, 6), dtype).T[1:]
    x = clarray.from_dlpack(want)
    assert_same(x, want)
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), want, strict=True)


@pytest.mark.parametrize("copy", [None, False, True])
def test_dlpack_in_shares_where_it_may(device, copy):
    memory, can_share = np.zeros(8, np.int32), "host" in device.import_sources
    if copy is False and not can_share:
        with pytest.raises(BufferError):
            clarray.from_dlpack(memory, copy=False)
        return
    x = clarray.from_dlpack(memory, copy=copy)
    memory[0] = 1
    assert x[0] == int(can_share and not copy)


@pytest.mark.parametrize("copy", [None, False, True])
def test_dlpack_out_shares_where_it_may(device, copy):
    x = ramp() + 1
    if copy is False and not device.shares_memory:
        with pytest.raises(BufferError):
            np.from_dlpack(x, device="cpu", copy=False)
        return
    a = np.from_dlpack(x, device="cpu", copy=copy)
    x += 1
    del x
    churn(64)
    assert a[0] == 1 + (device.shares_memory and not copy)


def test_dlpack_names_the_device_truthfully(device):
    assert ramp().__dlpack_device__() == ((1, 0) if device.shares_memory else (4, 0))
    with pytest.raises(BufferError):
        ramp().__dlpack__(dl_device=(2, 0))


def test_dlpack_keeps_memory_read_only(sharing_device):
    memory = np.arange(8)
    memory.flags.writeable = False
    x = clarray.from_dlpack(memory)
    assert not x.flags.writeable
    assert not np.from_dlpack(x).flags.writeable


def test_dlpack_gives_the_values_of_quantized_arrays_and_scalars(device):
    q = clarray.asarray(np.int8([1, 2])).view(clarray.qsymm8(0.5))
    assert np.from_dlpack(q, device="cpu").tolist() == [0.5, 1.0]
    assert np.from_dlpack(ramp()[3], device="cpu") == 3


def test_from_pytorch(kernel_device, torch):
    tensor = torch.arange(24, dtype=torch.int32).reshape(4, 6)
    x = clarray.from_dlpack(tensor.T)
    with only_kernels():
        x += 1
    assert tensor[0, 0] == int("host" in kernel_device.import_sources)
    del tensor
    assert_same(x, np.arange(1, 25, dtype=np.int32).reshape(4, 6).T)


def test_to_pytorch(device, torch):
    x = ramp().reshape(8, 8)[:, 1::2]
    tensor = torch.from_dlpack(x if device.shares_memory else np.from_dlpack(x, device="cpu"))
    assert tensor.tolist() == x.tolist()
    tensor += 1
    assert x[0, 0] == 1 + device.shares_memory
    del x
    churn(64)
    assert tensor[-1, -1] == 64
