"""Exchanging buffers with users' own pyopencl code."""

import functools

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools
import pytest
from helpers import assert_same, only_kernels

import clarray
from clarray import MemoryImportError

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

FLAGS = cl.mem_flags
RAMP = np.arange(4096, dtype=np.int32)


@functools.cache
def triple_kernel(context):
    source = "__kernel void triple(__global int *x) { x[get_global_id(0)] *= 3; }"
    return cl.Kernel(cl.Program(context, source).build(), "triple")


def triple(queue, buffer):
    """Start a kernel of the user's, and don't wait for it."""
    return triple_kernel(queue.context)(queue, RAMP.shape, None, buffer)


def buffer_of(queue, values=RAMP, access=FLAGS.READ_WRITE):
    return cl.Buffer(queue.context, access | FLAGS.COPY_HOST_PTR, hostbuf=values)


def contents(queue, buffer):
    values = np.empty(buffer.size // 4, np.int32)
    cl.enqueue_copy(queue, values, buffer)
    return values


@pytest.fixture
def queue(device):
    """A queue of the user's in clarray's context."""
    return cl.CommandQueue(device.queue.context)


@pytest.fixture
def kernel_queue(kernel_device):
    return cl.CommandQueue(kernel_device.queue.context)


@pytest.fixture(scope="module")
def foreign_queue():
    context = cl.Context([clarray.default_device().cl_device])
    yield cl.CommandQueue(context)  # Intel's queues don't keep their context alive.


@pytest.mark.parametrize("is_raw", [False, True], ids=["Buffer", "cl_mem"])
def test_a_buffer_is_shared_in_order(kernel_device, kernel_queue, is_raw):
    buffer = buffer_of(kernel_queue)
    given = (buffer.int_ptr, "cl_mem") if is_raw else (buffer,)
    x, want = clarray.import_(*given, dtype=np.int32, queue=kernel_queue), RAMP
    assert x.device is kernel_device
    with only_kernels():
        for _ in range(5):
            triple(kernel_queue, buffer)
            x += 1
            want = want * 3 + 1
    np.testing.assert_array_equal(contents(kernel_queue, buffer), want)
    del buffer, given
    assert_same(x, want)


def test_an_array_brings_its_layout_and_queue(queue):
    theirs = cl.array.to_device(queue, RAMP.reshape(64, 64))
    x = clarray.import_(theirs[3:60:2, ::-1].T)
    triple(queue, theirs.data)
    want = RAMP.reshape(64, 64) * 3
    assert_same(x, want[3:60:2, ::-1].T)
    x += 1
    want[3:60:2] += 1
    np.testing.assert_array_equal(theirs.get(), want)


def test_pooled_and_empty_arrays(queue):
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    assert_same(clarray.import_(cl.array.to_device(queue, RAMP, pool)) + 1, RAMP + 1)
    assert_same(clarray.import_(cl.array.empty(queue, (0, 2), "f4")), np.empty((0, 2), "f4"))


def test_a_buffer_over_unaligned_host_memory(kernel_queue):
    memory = RAMP.copy()[1:]
    buffer = cl.Buffer(kernel_queue.context, FLAGS.READ_WRITE | FLAGS.USE_HOST_PTR, hostbuf=memory)
    x = clarray.import_(buffer, dtype=np.int32)
    with only_kernels():
        x += 1
    assert_same(x, RAMP[1:] + 1)


def test_sub_buffers_alias_their_parent(kernel_queue):
    buffer = buffer_of(kernel_queue)
    whole, early, late = (
        clarray.import_(each, dtype=np.int32) for each in (buffer, buffer[:4096], buffer[4096:])
    )
    assert np.shares_memory(whole[1024:1025], late)
    assert not np.shares_memory(whole[:1024], late)
    assert not np.shares_memory(early, late)
    with only_kernels():
        late += whole[1000:-24]
    want = RAMP.copy()
    want[1024:] += RAMP[1000:-24]
    assert_same(whole, want)


def test_a_read_only_buffer(queue):
    x = clarray.import_(buffer_of(queue, access=FLAGS.READ_ONLY), dtype=np.int32)
    assert_same(x + 1, RAMP + 1)
    for write in (lambda: x.fill(0), lambda: x.setflags(write=True)):
        with pytest.raises(ValueError, match="read-only"):
            write()


def test_binding_to_one_buffer_after_another(queue):
    x = clarray.empty((64, 64), np.int32)
    row = x[5]
    for values in (RAMP, -RAMP):
        x.import_(buffer_of(queue, values))
        assert_same(row, values[320:384])


def test_a_mapped_array_that_is_rebound_writes_to_the_old_buffer(queue):
    first, second = buffer_of(queue), buffer_of(queue)
    x = clarray.import_(first, dtype=np.int32)
    with x.map() as a:
        x.import_(second)
        a[0] = 7
    assert (contents(queue, first)[0], contents(queue, second)[0]) == (7, 0)


@pytest.mark.parametrize("has_own_queue", [False, True])
def test_own_kernels_run_in_order_with_clarray_s(device, queue, has_own_queue):
    x, want = clarray.asarray(RAMP) + 1, RAMP + 1
    before = x + 1
    theirs = x.to_pyopencl(queue if has_own_queue else None)
    for _ in range(5):
        triple(theirs.queue, theirs.data)
        x += 1
        want = want * 3 + 1
    triple(theirs.queue, theirs.data)
    assert_same(x, want * 3)
    assert_same(before, RAMP + 2)


def test_exporting_again_adds_no_waits(queue):
    x = clarray.asarray(RAMP)
    for _ in range(3):
        x.to_pyopencl(queue)
    assert len(x.handle.storage.fences) == 1


def test_an_exported_view_outlives_its_array(device):
    theirs = clarray.asarray(RAMP).reshape(64, 64)[8:10].to_pyopencl()
    assert (theirs.shape, theirs.strides, theirs.offset) == ((2, 64), (256, 4), 2048)
    assert_same(clarray.asarray(-RAMP) + 1, 1 - RAMP)
    np.testing.assert_array_equal(theirs.get().ravel(), RAMP[512:640])


@pytest.mark.parametrize("is_imported", [False, True])
def test_an_import_of_an_export_aliases(kernel_device, is_imported):
    x = clarray.asarray(RAMP)
    if is_imported:
        if "shared_empty" not in kernel_device.import_sources:
            pytest.skip("the device shares no host memory")
        x = clarray.import_(clarray.shared_empty(RAMP.shape, RAMP.dtype))
        x[...] = RAMP
    again = clarray.import_(x.to_pyopencl())
    assert np.shares_memory(x, again)
    with only_kernels():
        x[40:] += again[:-40]
    assert_same(x[40:], RAMP[40:] + RAMP[:-40])


def test_the_user_s_own_context(foreign_queue):
    values = np.arange(1 << 16, dtype=np.int32)
    x = clarray.import_(cl.array.to_device(foreign_queue, values))
    y = clarray.asarray(values, device=foreign_queue)
    assert y.device is x.device is not clarray.default_device()
    with only_kernels():
        theirs = (x + y).to_pyopencl(foreign_queue)
    triple(foreign_queue, theirs.data).wait()
    np.testing.assert_array_equal(theirs.get()[:4096], RAMP * 6)


def test_contexts_are_not_mixed(queue, foreign_queue):
    with pytest.raises(ValueError, match="to_device"):
        clarray.asarray(RAMP).to_pyopencl(foreign_queue)
    with pytest.raises(MemoryImportError, match="context"):
        clarray.empty(4096, np.int32).import_(buffer_of(foreign_queue))
    with pytest.raises(MemoryImportError, match="context"):
        clarray.import_(buffer_of(queue), queue=foreign_queue)


def test_refusals(queue):
    cases = [
        (0, {"source": "cl_mem"}),
        (3, {"source": "cl_mem"}),
        (-1, {"source": "cl_mem"}),
        (RAMP, {"source": "cl_mem"}),
        (buffer_of(queue), {"shape": 4097, "dtype": np.int32}),
        (buffer_of(queue, access=FLAGS.WRITE_ONLY), {}),
    ]
    for memory, how in cases:
        assert not clarray.can_import(memory, **how)
        with pytest.raises(MemoryImportError):
            clarray.import_(memory, **how)
