"""What a storage remembers of an index or a mask must go when its bytes change, in any way."""

import numpy as np
import pytest
from helpers import assert_same, counting, sample

import clarray

SIZE = 1 << 15


def by_a_kernel(x, value):
    x[...] = x * 0 + x.dtype.type(value)


def by_one_element(x, value):
    for _ in range(40):  # Enough for the host to take over.
        x[7] = value


def by_copy_in(x, value):
    x.copy_in(np.full(SIZE, value, x.dtype))


def by_a_queued_copy(x, value):
    x.copy_in(np.full(SIZE, value, x.dtype), blocking=False).wait()


def by_a_map(x, value):
    with x.map() as mapped:
        mapped[7] = value


def by_a_fallback(x, value):
    x.setfield(value, x.dtype)


def by_another_dtype(x, value):
    x.view("u1")[...] = np.full(SIZE, value, x.dtype).view("u1")


def by_an_operator(x, value):
    clarray.compile(lambda y: y.fill(value) or (), x)(x)


def by_a_scatter(x, value):
    x[clarray.arange(SIZE)] = value


WRITERS = [writer for name, writer in globals().items() if name.startswith("by_")]


@pytest.mark.parametrize("write", WRITERS)
def test_an_index_is_checked_again_after_a_write(device, write):
    table, index = clarray.arange(SIZE) * 2, clarray.asarray(np.arange(SIZE) % 9)
    for _ in range(3):
        table[index]
    write(index, -1)
    assert_same(table[index], table.to_numpy()[index.to_numpy()])
    write(index, SIZE)
    with pytest.raises(IndexError, match=str(SIZE)):
        table[index]


@pytest.mark.parametrize("write", WRITERS)
def test_a_mask_is_counted_again_after_a_write(device, write):
    values, mask = clarray.arange(SIZE), clarray.asarray(np.arange(SIZE) % 2 == 0)
    for _ in range(3):
        assert values[mask].size == SIZE // 2
    write(mask, True)
    assert_same(values[mask], np.flatnonzero(mask.to_numpy()))


def test_an_index_or_a_mask_is_waited_for_once(kernel_device):
    host = sample(SIZE, "f4")
    picks, chosen = np.arange(SIZE)[::-1] // 2, host > 0
    x, index, mask = map(clarray.asarray, (host, picks, chosen))
    x[index], x[mask]
    with counting() as work:
        results = x[index[3:50]], x[mask], np.bincount(index)
    assert work.kernels_launched > 0 == work.bytes_to_host
    for got, want in zip(results, (host[picks[3:50]], host[chosen], np.bincount(picks))):
        assert_same(got, want)


def test_only_the_part_that_is_used_need_be_in_range(device):
    picks = np.arange(SIZE + 2) - 1
    table, index = clarray.arange(SIZE), clarray.asarray(picks)
    assert_same(table[index[1:-1]], picks[1:-1])
    assert_same(np.bincount(index[1:-1]), np.ones(SIZE, int))
    with pytest.raises(IndexError):
        table[index[1:]]


def test_a_part_is_not_taken_for_a_whole_array_with_the_same_extremes(device):
    values = np.arange(2 * SIZE) * 10 // (2 * SIZE)
    whole, longer = clarray.asarray(values[::2]), clarray.asarray(values)
    for _ in range(4):
        np.bincount(whole), np.bincount(longer)
    assert_same(np.bincount(longer[:SIZE]), np.bincount(values[:SIZE]))


def test_a_transposed_mask_has_counts_of_its_own(device):
    host = sample((200, 200), "i4")
    chosen = np.tri(200, dtype=bool)
    x, mask = clarray.asarray(host), clarray.asarray(chosen)
    for view in (lambda a: a, np.transpose, np.flip):
        assert_same(x[view(mask)], host[view(chosen)])


def test_an_operator_does_not_rely_on_what_is_known_of_an_outside_array(kernel_device):
    x, mask = clarray.arange(SIZE), clarray.asarray(np.arange(SIZE) % 2 == 0)
    clarray.synchronize()
    x[mask], np.bincount(x)
    for function in (lambda y: y[mask], lambda y: np.bincount(x, y)):
        with pytest.raises(clarray.TraceError):
            clarray.compile(function, x)
