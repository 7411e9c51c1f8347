"""The pool's limit and appetite, refused allocations, and closing a device."""

import gc
import os
import threading
import weakref
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
from helpers import assert_same
from isolation import new_device, output_of

import clarray
from clarray._runtime import pool as pool_module

MIB = 1 << 20


@pytest.fixture(params=[False, True], ids=["cpu", "gpu"])
def own(request):
    with new_device(as_gpu=request.param) as device:
        yield device
    device.close()


def filled(nbytes):
    return clarray.asarray(np.ones(nbytes, "u1"))


def held(device):
    return device.queue.pool.bytes_allocated


def out_of_memory(routine):
    code = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
    return cl.MemoryError(cl._cl._ErrorRecord(msg="", code=code, routine=routine))


def test_emptying_frees_what_is_idle_and_no_more(own):
    kept = filled(MIB)
    filled(2 * MIB)
    assert held(own) == 3 * MIB
    own.empty_pool()
    assert held(own) == MIB
    assert_same(kept, np.ones(MIB, "u1"))


def test_idle_blocks_of_other_sizes_make_way(own):
    for size in range(20, 41, 4):
        filled(size * MIB)
        assert held(own) <= (size * 9 / 8 + 16) * MIB


def test_a_loop_through_several_sizes_comes_to_reuse_them_all(own):
    def loop():
        for size in (40, 30):
            filled(size * MIB)

    loop(), loop()
    with mock.patch.object(own.queue.pool, "_create", side_effect=AssertionError):
        loop()
    assert held(own) == 70 * MIB


def test_the_first_size_of_a_class_has_no_room_to_spare_and_others_share_one(own):
    filled(1_000_064)
    assert held(own) == 1_000_064
    for extra in range(1000, 9000, 1000):
        filled(1_000_064 + extra)
    assert held(own) == 1_000_064 + 31 * 2**15


def test_the_limit_is_kept_and_named(own):
    own.memory_limit = 4 * MIB
    filled(3 * MIB)
    kept = filled(2 * MIB)
    assert (own.memory_limit, held(own)) == (4 * MIB, 2 * MIB)
    for attempt in (lambda: filled(3 * MIB), lambda: clarray.empty(5 * MIB, "u1")):
        with pytest.raises(MemoryError, match=r"2,097,152 bytes .* 4,194,304 in its memory_limit"):
            attempt()
    own.memory_limit = None
    assert own.memory_limit == own.cl_device.global_mem_size
    assert (filled(3 * MIB)[-1], kept[-1]) == (1, 1)


def test_a_result_past_the_limit_spoils_only_itself(own):
    x = filled(2 * MIB)
    own.memory_limit = MIB
    result = x + x[::-1]
    with pytest.raises(MemoryError, match="memory_limit"):
        result.to_numpy()
    assert_same(x, np.ones(2 * MIB, "u1"))


def test_lowering_the_limit_frees_idle_memory(own):
    filled(2 * MIB)
    own.memory_limit = MIB
    assert held(own) == 0


def test_shared_memory_is_not_under_the_limit(own):
    own.memory_limit = MIB
    assert clarray.import_(clarray.shared_empty(2 * MIB, "u1")).size == 2 * MIB


@pytest.mark.parametrize(("limit", "error"), [(-1, ValueError), (0.5, TypeError), ("1", TypeError)])
def test_a_bad_limit(own, limit, error):
    with pytest.raises(error):
        own.memory_limit = limit


def test_dead_arrays_in_cycles_are_collected_before_a_refusal(own):
    own.memory_limit = 3 * MIB
    gc.disable()
    try:
        cycle = [filled(2 * MIB)]
        cycle.append(cycle)
        del cycle
        assert filled(3 * MIB).size == held(own)
    finally:
        gc.enable()


@pytest.mark.parametrize("is_for_good", [False, True])
def test_a_refusal_by_numpy_or_the_driver_empties_the_pool_first(own, is_for_good):
    filled(MIB)
    if own.shares_memory:
        where, name, refusal = pool_module, "aligned_bytes", MemoryError()
    else:
        where, name, refusal = cl, "Buffer", out_of_memory("clCreateBuffer")
    answers = [refusal, refusal if is_for_good else mock.DEFAULT]
    with mock.patch.object(where, name, wraps=getattr(where, name), side_effect=answers):
        if is_for_good:
            with pytest.raises(MemoryError, match=r"2,097,152 bytes .* the system refused"):
                filled(2 * MIB)
        else:
            filled(2 * MIB)
    assert held(own) == (0 if is_for_good else 2 * MIB)


@pytest.mark.parametrize("is_for_good", [False, True])
def test_a_driver_that_refuses_a_buffer_at_its_first_kernel(own, is_for_good):
    x = filled(100)
    filled(MIB)
    refusal, name = out_of_memory("clEnqueueNDRangeKernel"), "enqueue_nd_range_kernel"
    answers = [refusal, refusal if is_for_good else mock.DEFAULT]
    with (
        mock.patch.object(own.queue, "_enqueue", return_value=refusal.code),
        mock.patch.object(cl, name, wraps=getattr(cl, name), side_effect=answers),
    ):
        result = x + 1
        if is_for_good:
            with pytest.raises(MemoryError, match="the system refused"):
                result.to_numpy()
        else:
            assert_same(result, np.full(100, 2, "u1"))
    assert held(own) < MIB
    assert_same(x, np.ones(100, "u1"))


def test_a_driver_that_refuses_a_buffer_at_its_first_copy():
    answers = [out_of_memory("clEnqueueWriteBuffer"), mock.DEFAULT]
    with new_device(as_gpu=True) as device:
        filled(MIB)
        with mock.patch.object(cl, "enqueue_copy", wraps=cl.enqueue_copy, side_effect=answers):
            x = filled(100)
    assert held(device) < MIB
    assert_same(x, np.ones(100, "u1"))


def test_closing_releases_memory_threads_and_the_context(own):
    threads, in_use = set(threading.enumerate()), clarray.stats().bytes_in_use
    x = filled(16 * MIB)
    pending, imported = x + 1, clarray.import_(clarray.shared_empty(64))
    queue, block = weakref.ref(own.queue), x.handle.storage.block
    memory = None if block.memory is None else weakref.ref(block.memory.base)
    buffer = cl.Buffer.from_int_ptr(block.buffer.int_ptr)
    del block
    own.close()
    assert own.is_closed
    assert queue() is None
    assert buffer.reference_count == 1
    del buffer
    assert memory is None or memory() is None
    assert set(threading.enumerate()) <= threads
    assert clarray.stats().bytes_in_use <= in_use
    for array in (x, pending, imported):
        with pytest.raises(clarray.DeviceClosedError, match="was closed"):
            array.to_numpy()


USES = """
import clarray, numpy as np
device = clarray.default_device()
arrays = clarray.ones(10), clarray.ones(100_000)
device.close()
for use in [
    "x + 1", "x += 1", "x.sum()", "np.sort(x)", "x[:2] = 0", "x[0] = 0", "float(x[0])", "x.item(0)",
    "x.to_numpy()", "x.tolist()", "np.asarray(x)", "np.i0(x)", "x.handle.buffer", "x.copy()",
    "np.zeros_like(x)", "x.to_device(clarray.default_device())",
]:
    for x in arrays:
        try:
            exec(use)
            print(use, "works on", x.size, "elements")
        except clarray.DeviceClosedError:
            pass
clarray.synchronize()
"""


def test_every_use_of_a_closed_device_s_arrays_raises():
    assert output_of(USES) == ""


def test_host_arrays_outlive_the_device():
    with new_device() as device:
        if not device.shares_memory:
            pytest.skip("the device has memory of its own")
        target, x = np.zeros(4 * MIB), clarray.ones(4 * MIB)
        seen = np.asarray(x, copy=False)
        with clarray.fused():
            imported = clarray.import_(target)
            imported += 3
            device.close()
    del x, imported
    litter = [np.full(4 * MIB, 7.0) for _ in range(2)]
    assert (seen.sum(), target.sum(), litter[0][0]) == (4 * MIB, 12 * MIB, 7)


def test_closing_lets_go_of_imported_descriptors(tmp_path):
    (tmp_path / "data").write_bytes(bytes(4096))
    with new_device() as device, open(tmp_path / "data", "r+b") as file:
        if "fd" not in device.import_sources:
            pytest.skip("the device maps no files")
        gc.collect()
        before = len(os.listdir("/dev/fd"))
        x = clarray.import_(file, "fd")
        assert len(os.listdir("/dev/fd")) > before
        device.close()
        assert len(os.listdir("/dev/fd")) <= before
    assert x.size == 4096


def test_a_new_default_takes_the_place_of_a_closed_one():
    program = """
import clarray
old = clarray.default_device()
x = clarray.ones(100_000) + 1
old.close()
old.close()
clarray.synchronize()
y = clarray.ones(100_000) + 1
print(int(y.sum()), y.device is old, y.device in clarray.devices(), old in clarray.devices())
"""
    assert output_of(program) == "200000 False True False"
