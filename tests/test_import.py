"""Arrays over host memory that already exists."""

import array
import ctypes
import gc
import mmap
import sys
import weakref
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
from helpers import DTYPES, assert_same, counting, only_kernels, sample

import clarray
from clarray import MemoryImportError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def need(device, source):
    if source not in device.import_sources:
        pytest.skip(f"the device can't import {source} memory")


def shared(values):
    """A copy that the default device can import."""
    need(clarray.default_device(), "shared_empty")
    memory = clarray.shared_empty(np.shape(values), np.asarray(values).dtype)
    memory[...] = values
    return memory


def ramp(count=64):
    return shared(np.arange(count, dtype=np.int32))


VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "inner": lambda a: a[1:-1, 3:],
    "reversed": lambda a: a[::-2, ::-3],
    "one_element": lambda a: a[2, 5, ...],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_both_sides_see_each_others_writes_at_once(kernel_device, view):
    memory = shared(sample((8, 37), np.int32))
    want = memory.copy()
    with only_kernels() as work:
        x = clarray.import_(view(memory))
        assert (x.shape, x.strides) == (view(memory).shape, view(memory).strides)
        for step in (1, 2):
            memory *= 3
            x += step
            want *= 3
            view(want)[...] += step
            np.testing.assert_array_equal(memory, want)
    assert (work.bytes_to_device, work.bytes_to_host) == (0, 0)


def test_memory_is_never_read_late(device):
    memory = ramp(1 << 16)
    x = clarray.asarray(memory, copy=False)
    plus, element = x + 1, x[5]
    memory[:] = 0
    assert_same(plus, np.arange(1, memory.size + 1, dtype=np.int32))
    assert element == 5


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    memory = shared(sample(9, dtype))
    x = clarray.import_(memory[1:])
    memory[3] = 1
    assert_same(x, memory[1:])


BUFFERS = {
    "ndarray": lambda path: np.zeros(257, np.uint8)[1:],
    "bytearray": lambda path: bytearray(256),
    "memoryview": lambda path: memoryview(bytearray(300))[44:],
    "array": lambda path: array.array("B", bytes(256)),
    "ctypes": lambda path: (ctypes.c_uint8 * 256)(),
    "mmap": lambda path: mmap.mmap(-1, 256),
    "memmap": lambda path: np.memmap(path / "data", np.uint8, "w+", shape=256),
}


@pytest.mark.parametrize("make", BUFFERS.values(), ids=BUFFERS)
def test_any_buffer(kernel_device, tmp_path, make):
    memory = make(tmp_path)
    assert clarray.can_import(memory) == ("host" in kernel_device.import_sources)
    if "host" not in kernel_device.import_sources:
        with pytest.raises(MemoryImportError, match="copy_in"):
            clarray.import_(memory)
        return
    x = clarray.import_(memory)
    memory[7] = 4
    with only_kernels():
        x += 1
    assert bytes(memory) == bytes([1] * 7 + [5] + [1] * 248)


@pytest.mark.filterwarnings("error")
def test_shared_memory_outlives_its_name(device):
    need(device, "host")
    block = SharedMemory(create=True, size=64)
    block.unlink()
    x = clarray.import_(block, dtype=np.int32, shape=(16,))
    x[:] = 3
    assert block.buf[:4] == np.int32(3).tobytes()
    alive = weakref.ref(block)
    del block
    assert_same(x, np.full(16, 3, np.int32))
    del x
    assert alive() is None


def test_raw_bytes_with_shape_strides_and_offset(device):
    memory = ramp()
    raw = memory.view(np.uint8)
    x = clarray.import_(raw, dtype=np.int32, shape=(4, 3), strides=(32, -4), offset=16)
    assert_same(x, memory.reshape(8, 8)[:4, 4:1:-1])
    assert_same(clarray.import_(raw, dtype=np.int32, offset=8), memory[2:])
    unaligned = clarray.import_(raw[1:-3], dtype=np.int32)
    want = raw[1:-3].view(np.int32) + 1
    unaligned += 1
    np.testing.assert_array_equal(raw[1:-3].view(np.int32), want)


def test_no_elements(device):
    for memory in (np.empty((0, 3)), shared(np.empty((0, 3))), shared(np.ones((2, 3)))[:0]):
        assert_same(clarray.import_(memory) + 1, np.empty((0, 3)))
    assert clarray.import_(b"").shape == (0,)


def test_read_only_memory(device):
    memory = ramp()
    frozen = memory.view()
    frozen.flags.writeable = False
    x = clarray.import_(frozen)
    writes = [
        lambda: x.fill(0),
        lambda: x[2:].__iadd__(1),
        lambda: x.__setitem__([1, 2], 0),
        lambda: x.copy_in(np.zeros(64, np.int32)),
        lambda: x[::-1].sort(),
        lambda: x.setflags(write=True),
        lambda: x[1:].setflags(write=True),
        lambda: np.asarray(x, copy=False).setflags(write=True),
    ]
    for write in writes:
        with pytest.raises(ValueError, match=r"read-only|WRITEABLE"):
            write()
    memory[0] = 9
    assert_same(x + 1, np.r_[10, 2:65].astype(np.int32))


def test_pages_that_cannot_be_written(kernel_device, tmp_path):
    need(kernel_device, "host")
    np.arange(2000, dtype=np.int32).tofile(tmp_path / "data")
    with only_kernels():
        plus = clarray.import_(np.memmap(tmp_path / "data", np.int32, "r")) + 1
    assert_same(plus, np.arange(1, 2001, dtype=np.int32))


def test_the_owner_lives_as_long_as_a_view_or_recorded_work(kernel_device):
    memory = ramp()
    alive = weakref.ref(memory.base)
    view = clarray.import_(memory)[8:]
    del memory
    gc.collect()
    with only_kernels(), clarray.fused():
        plus = view + 1
        del view
        assert "host" not in kernel_device.import_sources or alive() is not None
    assert alive() is None
    assert_same(plus, np.arange(9, 65, dtype=np.int32))


def test_a_buffer_cannot_be_resized_while_imported(device):
    need(device, "host")
    memory = bytearray(64)
    x = clarray.import_(memory)
    with pytest.raises(BufferError):
        memory.extend(bytes(1 << 20))
    del x
    memory.clear()


@pytest.mark.parametrize("source", [np.s_[:-40], np.s_[:39:-1]], ids=["shifted", "reversed"])
def test_overlap_within_one_operation(kernel_device, source):
    memory = ramp(5000)
    want = memory.copy()
    with only_kernels():
        x = clarray.import_(memory[40:])
        x += clarray.import_(memory[source])
    want[40:] += want[source]
    np.testing.assert_array_equal(memory, want)


def test_overlap_across_fused_operations(kernel_device):
    memory = ramp(200)
    a, b = clarray.import_(memory[:100]), clarray.import_(memory[50:150])
    with only_kernels(), clarray.fused():
        before = b + 1
        a += 1
        after = b + 1
    assert_same(before, np.arange(51, 151, dtype=np.int32))
    assert_same(after, memory[50:150] + 1)


def test_overlap_is_reported(device):
    memory = ramp(200)
    even, odd, late = (clarray.import_(v) for v in (memory[::2], memory[1::2], memory[101:]))
    assert not np.shares_memory(even, odd)
    assert np.shares_memory(late, even)
    assert np.shares_memory(even, late)
    assert not np.shares_memory(even[:51], late)
    assert np.shares_memory(even, memory)
    assert not np.may_share_memory(even, clarray.import_(ramp(200)))


@linux_only
@pytest.mark.parametrize("length", [12, 100_000])
@pytest.mark.parametrize(
    "statement",
    [
        "x[[3, 4, 5, 6]] = y[:4]",
        "x[np.arange(3, len(x))] = y[:-1]",
        "x[3:] += y[:-1]",
        "np.copyto(x[3:7], y[3::-1])",
        "np.put(x, [3, 4, 5, 6], y[:4])",
        "np.cumsum(y[:-1], out=x[3:])",
        "np.add.at(x, [3, 4, 5, 6], y[:4])",
        "np.subtract(y[3::-1], z[:4], out=x[1:5])",
        "np.matmul(y[:4].reshape(2, 2), y[:4].reshape(2, 2), out=x[3:7].reshape(2, 2))",
    ],
)
def test_writes_between_mappings_of_one_file(device, tmp_path, statement, length):
    need(device, "host")
    want = np.arange(length)
    want.tofile(tmp_path / "data")
    starts = {"x": 0, "y": 2, "z": 4}
    mapped = {k: np.memmap(tmp_path / "data", want.dtype, "r+", 8 * n) for k, n in starts.items()}
    arrays = {name: clarray.import_(memory) for name, memory in mapped.items()}
    for _ in range(3):  # Later rounds take the short cuts.
        exec(statement, {"np": np, **arrays})
        exec(statement, {"np": np} | {name: want[start:] for name, start in starts.items()})
        np.testing.assert_array_equal(mapped["x"], want)


@linux_only
def test_two_mappings_of_one_file_alias(kernel_device, tmp_path):
    need(kernel_device, "host")
    want = np.arange(5000, dtype=np.int32)
    want.tofile(tmp_path / "data")
    whole, late, private = (
        clarray.import_(np.memmap(tmp_path / "data", np.int32, mode, offset))
        for mode, offset in (("r+", 0), ("r+", 8200), ("c", 0))
    )
    assert np.shares_memory(whole[2050:2051], late[:1])
    assert not np.shares_memory(whole[:2050], late)
    assert not np.shares_memory(whole, private)
    with only_kernels():
        late += whole[2010:-40]
    want[2050:] += want[2010:-40]
    assert_same(whole, want)


def test_fallback_views_of_overlapping_imports(device):
    memory = ramp(200)
    a, b = clarray.import_(memory[:100]), clarray.import_(memory[50:])
    first, second = np.meshgrid(a, b, copy=False, sparse=True)
    assert first.base is a
    assert second.base is b
    assert_same(second + 1, memory[50:, None] + 1)


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_over_overlapping_imports(kernel_device, seed):
    rng = np.random.default_rng(seed)
    memory = shared(sample(192, np.int32, seed))
    want = memory.copy()
    windows = [np.s_[:64], np.s_[:64], np.s_[32:96], np.s_[90:26:-1], np.s_[64::2], np.s_[128:]]
    steps = [(rng.integers(6), *rng.integers(len(windows), size=2)) for _ in range(14)]

    def program(arrays):
        results = [arrays[0] + 1]
        for kind, i, j in steps:
            target, source = arrays[i], arrays[j]
            if kind == 0:
                target += source
            elif kind == 1:
                target[...] = results[-1]
            elif kind == 2:
                target[1:] = source[:-1]
            elif kind == 3:
                target[...] = source[::-1] + 1
            else:
                results.append(target + source)
        return results

    with only_kernels(), clarray.fused():
        results = program([clarray.import_(memory[window]) for window in windows])
    for got, due in zip(results, program([want[window] for window in windows])):
        assert_same(got, due)
    np.testing.assert_array_equal(memory, want)


def test_fused_makes_one_kernel_and_ends_complete_even_on_an_error(kernel_device):
    memory = ramp()
    x = clarray.import_(memory)
    with only_kernels() as work:
        with pytest.raises(KeyError), clarray.fused():
            x[...] = (x + 1) * 2
            raise KeyError
        np.testing.assert_array_equal(memory, np.arange(2, 130, 2))
    assert work.kernels_launched == 1


def test_rebinding_moves_views_and_builds_nothing(kernel_device):
    x = clarray.empty((8, 32), np.int32)
    part = x.subtensor((4, 16), (2, 16))
    frames = shared(sample((4, 8 * 32 + 32), np.int32))
    for number, row in enumerate(frames):
        frame = row[:256].reshape(8, 32)
        with only_kernels() as work:
            assert x.import_(frame if number % 2 else row.view(np.uint8)) is x
            plus = part + 1
        assert_same(plus, frame[2:6, 16:] + 1)
        assert number == 0 or work.kernels_built == 0


def test_recorded_work_keeps_the_old_memory(kernel_device):
    first, second = ramp(), shared(np.zeros(64, np.int32))
    x = clarray.import_(first)
    with only_kernels(), clarray.fused():
        x += 1
        old = x + 1
        x.import_(second)
        x += 1
    assert_same(old, np.arange(2, 66, dtype=np.int32))
    np.testing.assert_array_equal([first, second], [np.arange(1, 65), np.ones(64)])


def test_rebinding_follows_the_memory_s_permission_but_keeps_the_user_s(device):
    memory, frozen = ramp(), ramp()
    frozen.flags.writeable = False
    x = clarray.import_(frozen)
    arrays = x, x[2:], np.broadcast_to(x, (2, 64))
    x.import_(memory)
    assert [each.flags.writeable for each in arrays] == [True, True, False]
    x.flags.writeable = False
    assert not x.import_(memory).flags.writeable
    x.import_(frozen)
    assert not any(each.flags.writeable for each in arrays)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_array_whose_shape_was_set_can_be_bound(device):
    x = clarray.empty(64, np.int32)
    early = x[8:16]
    x.shape = (8, 8)
    late = x[2]
    for memory in (ramp().reshape(8, 8), shared(sample((8, 8), np.int32))):
        x.import_(memory)
        for got, want in ((x, memory), (early, memory[1]), (late, memory[2])):
            assert_same(got, want)
    assert late.handle.parent is x.handle


def test_a_refused_binding_changes_nothing(device):
    memory = ramp().reshape(8, 8)
    x = clarray.import_(memory)
    row = x[1]
    for other in (memory[:4], memory.view(np.float32), memory.T, ramp(63), [1, 2]):
        with pytest.raises(MemoryImportError):
            x.import_(other)
    with pytest.raises(MemoryImportError, match="view"):
        row.import_(memory[0])
    with pytest.raises(MemoryImportError, match="contents"):
        clarray.zeros((8, 8), np.int32).import_(memory)
    assert_same(row, memory[1])


def test_a_refused_write_leaves_an_array_blank(device):
    x, memory = clarray.empty(64, np.int32), ramp()
    part = x[8:]
    with pytest.raises(ValueError, match="negative"):
        np.power(clarray.asarray(memory[8:]), -1, out=part)
    with pytest.raises(OverflowError):
        np.add(clarray.asarray(memory), 1 << 40, out=x)
    x.import_(memory)
    assert_same(part, memory[8:])


REFUSED = {
    "list": lambda: ([1, 2], {}),
    "none": lambda: (None, {}),
    "number": lambda: (3, {}),
    "masked": lambda: (np.ma.array(ramp()), {}),
    "objects": lambda: (np.array([None]), {}),
    "byte_order": lambda: (ramp().view(np.dtype("i4").newbyteorder()), {}),
    "other_dtype": lambda: (ramp(), {"dtype": np.float32}),
    "too_short": lambda: (ramp(), {"shape": (9, 8)}),
    "before_start": lambda: (ramp(), {"shape": 2, "strides": (-4,)}),
    "negative_offset": lambda: (ramp(), {"offset": -4}),
    "part_of_an_item": lambda: (ramp().view(np.uint8)[:7], {"dtype": np.int32}),
    "gaps": lambda: (ramp()[::2], {"shape": (4, 8)}),
    "too_large": lambda: (np.lib.stride_tricks.as_strided(ramp(), (2,), (1 << 45,)), {}),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(device, case):
    memory, how = REFUSED[case]()
    assert not clarray.can_import(memory, **how)
    with pytest.raises(MemoryImportError):
        clarray.import_(memory, **how)


@pytest.mark.parametrize("how", [{"source": "gralloc"}, {"size": 8}, {"queue": 1}], ids=str)
def test_arguments_that_do_not_apply(device, how):
    assert not clarray.can_import(ramp(), **how)
    with pytest.raises(ValueError, match=next(iter(how))):
        clarray.import_(ramp(), **how)


def test_flat_gives_the_values_of_imported_codes(device):
    codes = shared(np.arange(4, dtype=np.int8).reshape(2, 2))
    q = clarray.import_(codes, dtype=clarray.qsymm8(0.5))
    want = np.arange(4, dtype=np.float32) / 2
    assert [float(value) for value in q.flat] == want.tolist()
    assert_same(q.flat.copy(), want)
    assert_same(q.flat[1:], want[1:])
    np.testing.assert_array_equal(np.asarray(q.flat), want, strict=True)
    q.flat[0] = 3.0
    assert codes[0, 0] == 6


@linux_only
def test_a_gibibyte_adds_no_resident_memory(kernel_device):
    def resident():
        with open("/proc/self/statm") as numbers:
            return int(numbers.read().split()[1]) * mmap.PAGESIZE

    need(kernel_device, "host")
    if kernel_device.queue.pool.largest_block < 1 << 30:
        pytest.skip("the device's buffers are smaller")
    memory = mmap.mmap(-1, 1 << 30)
    before = resident()
    with counting() as work:
        x = clarray.import_(memory)
    assert resident() - before < 1 << 22
    assert (work.bytes_in_use, work.bytes_to_device) == (0, 0)
    with only_kernels():
        x[-256:] += 1
    assert memory[-257:-255] == b"\0\1"
    assert resident() - before < 1 << 28
