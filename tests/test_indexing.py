"""Advanced indexing, and the routines that pick and place elements."""

import numpy as np
import pytest
from conftest import device_with
from helpers import DTYPES, assert_same, counting, only_kernels, sample
from parity import cases, check

import clarray


@cases("""
    a[k], a[:, k], a[k, k], a[k[:, None], k], a[[-1, 0]], a[np.array([[1], [-6]], "i1")]
    t[1, k], t[:, k, 1], t[0, :, k], t[k % 2, :, k], t[..., k], t[None, :, k, None]
    t[k % 2, ..., k]
    a[::-2, 1:][k], a.T[k], c[k, ::-1], c.imag[:, k], m[k], u[:, k.astype("u8")], a.astype("f2")[k]
    a[j[...]], a[j[...], j[...]], a[[]], a[:, []], e[:, k], a[k[:0], 3]
    a[m], a[m[:, 0]], a[:, m[0]], t[m[:2, :3]], t[:, m[:3]], a[a > 99], c.T[m.T], a[m[:, 0], 1]
    a[j[...], ..., j[...]], a[xp.full(3, 2**64 - 1, "u8")], xp.take(e, [7], 1)
    a[m[:0, 0]], t[:, m[0, :0]]
    u[k] = np.int64(300); u[m] = np.int64(-1); u
    v[[0], ::0]  # raises
    a[k + 4]  # raises
    a[k - 7]  # raises
    a[k, k[:3]]  # raises
    a[m[:5]]  # raises
    a[v]  # raises
    a[k, k, k]  # raises
    a[k] = b[:4]; a
    a[:, k] = 7; c[k, k] = xp.arange(4) * 1j; u.T[k, ::-2] = u.T[:4, :3]; a
    t[0, :, k] = xp.arange(3); t[k % 2, :, k] = -1; t
    a[k] += 1; i[[1, 0]] = i[:2]; a
    a[m] = 0.5; i[m[:, 0]] = -1; b[m] = a[m] + 1; t[:, m[:3]] = xp.ones((2, 1)); a
    a[m[:, 1]] = v; a[a > 99] = v[:0]; a
    a[k + 4] = 1; a  # raises
    a[k] = b; a  # raises
    u[k] = 300; u  # raises
    a[m] = xp.ones((1, 1)); a  # raises
    a[m] = xp.ones(2); a  # raises
    a[m] = xp.ones(1); c[m] *= 2j; u[m] += 1; d[m] = i[m]; m[m] = a[m] > 0; a
    f = a.ravel(); w = f > 0; f[w] = f[: int(w.sum())].copy(); b[1:][m[1:]] = a[1:][m[1:]]; a
    y = a.astype("f2"); y[m] = -y[m]; y
    np.add.at(a, k, b[None, :4]); a  # raises
    np.add.at(u, k, 3); np.subtract.at(u, k, 1); np.add.at(i, k, xp.full((4, 1), 2**40 + 1)); u
    np.add.at(a, k, b[:4]); np.maximum.at(i, (k, k), 3); np.subtract.at(d, (slice(None), k), 0.5); a
    np.add.at(i, m, 2); np.multiply.at(c, k, 1j); i
    xp.take(a, k), xp.take(a, k, 1), a.take(k + 5, 0, mode="wrap")
    xp.take(a, k - 1, 0, mode="clip")
    xp.take(a, j), xp.take(a, k + 6, 0)  # raises
    xp.put(a, k, [1, 2]); a.T.put(k + 1, 5); xp.putmask(b, m, v[:3]); a
    xp.take_along_axis(a, abs(i) % 4, 1), xp.take_along_axis(a, u[:2] % 6, 0)
    xp.put_along_axis(a, abs(i[:, :2]) % 4, b[:, :2], 1); a
    xp.nonzero(i), xp.flatnonzero(a), xp.argwhere(t), xp.where(m), m.T.nonzero(), xp.nonzero(a > 99)
    xp.count_nonzero(a, 0), xp.count_nonzero(c, (0, 1), keepdims=True)
    xp.compress(m[:, 0], a, 0), a.compress(m[0], 1), xp.extract(m, c)
    xp.bincount(u[0]), xp.bincount(u.ravel(), minlength=3000), xp.bincount(u.ravel(), d.ravel())
    xp.bincount(i.ravel())  # raises
""")
def test_like_numpy(device, case):
    with counting() as work:
        check(case)
    assert work.fallbacks == 0


class Two:
    def __index__(self):
        return 2


@cases("""
    np.add.at(u, k, -1); np.add.at(u, k, 300); u
    np.maximum.at(u, k, 300); np.add.at(i, k, 0.5); np.add.at(m, k, 2); u
    x = xp.zeros(n, "i8"); np.add.at(x, k, np.uint64(2**53 + 1)); x
    w = xp.lib.stride_tricks.as_strided(v, (3, 2), (4, 4)); w[[0, 1, 2]] = a[:3, :2]; v
    xp.put(a, k.astype("u8"), 1)  # raises
""")
def test_calls_that_kernels_would_get_wrong_go_to_numpy(device, case):
    check(case)


def test_an_index_may_be_any_object_that_gives_an_integer(device):
    data = sample((5, 4), "i4")
    assert_same(clarray.asarray(data)[[1, 0], Two()], data[[1, 0], 2])


def test_updates_from_another_device_are_refused(gpu_kernels):
    x, values = clarray.zeros(4), clarray.ones(2, device=device_with(min_kernel_size=50))
    with pytest.raises(ValueError, match="two devices"):
        np.add.at(x, [0, 0], values)
    assert not x.any()


def random_key(rng, shape):
    """Slices, integers, index arrays, masks, new axes and an ellipsis, in any valid mix."""
    picked = [(3,), (2, 3), (2, 1)][rng.integers(3)]
    key = []
    for extent in shape:
        choices = [
            slice(None, None, -1),
            slice(1, None, 2),
            int(rng.integers(-extent, extent)),
            rng.integers(-extent, extent, picked),
            rng.integers(extent, size=3).astype("u1"),
            rng.permutation(extent) < 3,
        ]
        key.append(choices[rng.integers(len(choices))])
    if rng.random() < 0.4:
        start = rng.integers(len(key))
        key[start : start + rng.integers(3)] = [...]
    if rng.random() < 0.3:
        key.insert(rng.integers(len(key) + 1), None)
    return tuple(key)


def test_random_keys_read_and_write_as_in_numpy(kernel_device):
    rng = np.random.default_rng(0)
    for _ in range(40):
        whole = rng.integers(0, 1000, (4, 20, 5, 3), "i4")
        x, data = (each.transpose(2, 0, 3, 1)[::-1] for each in (clarray.asarray(whole), whole))
        key = random_key(rng, data.shape)
        with counting() as work:
            picked = x[key] + 0
            x[key] = picked * 2 + 1
        assert work.fallbacks == 0 < work.kernels_launched
        assert_same(picked, data[key])
        data[key] = data[key] * 2 + 1
        assert_same(x, data)


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (2, 1, 0), (1, 0, 2)], ids=str)
def test_picked_slabs_keep_their_order(kernel_device, axes):
    data, index = sample((6, 5, 7), "i4"), np.array([[5, 0], [2, 2], [1, -1]])
    x, axis = clarray.asarray(data).transpose(axes), axes.index(0)
    key = (*[slice(None)] * axis, index)
    with only_kernels():
        picked, taken = x[(*key[:-1], clarray.asarray(index))], np.take(x, index, axis, mode="wrap")
    want = data.transpose(axes)[key]
    assert picked.strides == want.strides
    assert taken.flags.c_contiguous
    assert_same(picked, want)
    assert_same(taken, want)


def test_a_gather_fuses_with_what_surrounds_it(kernel_device):
    table, index = sample(1000, "f4"), np.random.default_rng(0).integers(-1000, 1000, (50, 70))
    x, picks = clarray.asarray(table), clarray.asarray(index)
    with only_kernels() as work:
        result = (x[picks] * 2 + 1).sum(axis=1)
    assert work.kernels_launched == 2  # The first checks the indices.
    assert_same(result, (table[index] * 2 + 1).sum(axis=1))


def test_a_gather_sees_its_source_as_it_was(kernel_device):
    data, order = sample(500, "i8"), np.random.default_rng(0).permutation(500)
    x, picks = clarray.asarray(data) * 2, clarray.asarray(order)
    with only_kernels():
        before = x[picks]
        x[1:] = before[1:] + before[:-1]
        picks[...] = x[picks]
    data *= 2
    want = data[order]
    data[1:] = want[1:] + want[:-1]
    for got, expected in [(before, want), (x, data), (picks, data[order])]:
        assert_same(got, expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_last_of_repeated_indices_wins(gpu_kernels, dtype):
    index, values = np.random.default_rng(0).integers(0, 50, 3000), sample(3000, dtype)
    x, want = clarray.zeros(60, dtype), np.zeros(60, dtype)
    with only_kernels():
        x[clarray.asarray(index)] = clarray.asarray(values)
    want[index] = values
    assert_same(x, want)


def test_long_masks_counts_and_repeated_updates(gpu_kernels):
    numbers = np.random.default_rng(0).integers(0, 5, 200_003)
    x, totals = clarray.asarray(numbers), clarray.zeros(5, "i8")
    with only_kernels():
        kept, counts = x[x > 2], np.bincount(x)
        np.add.at(totals, x, x)
    assert_same(kept, numbers[numbers > 2])
    assert_same(counts, np.bincount(numbers))
    assert_same(totals, np.bincount(numbers) * np.arange(5))


def test_an_index_out_of_range_writes_nothing(device):
    x = clarray.zeros(100_000)
    with pytest.raises(IndexError, match="100000"):
        x[clarray.arange(1, 100_001)] = 1
    assert not x.any()


def test_values_that_overlap_a_masked_target_are_read_first(kernel_device):
    host = sample(3000, "i4")
    x, count = clarray.asarray(host), np.count_nonzero(host > 0)
    x[x > 0] = x[:count]
    host[host > 0] = host[:count].copy()
    assert_same(x, host)


def test_checking_an_index_leaves_recorded_work_to_fuse(kernel_device):
    table, index = sample(8, "f4"), sample(3000, "u1")
    x, picks = clarray.asarray(table), clarray.asarray(index)
    with only_kernels() as work:
        total = x[picks[:-2]] + x[picks[1:-1]] + x[picks[2:]]
    assert work.kernels_launched == 1 + 1
    assert_same(total, table[index[:-2]] + table[index[1:-1]] + table[index[2:]])


def test_an_index_is_checked_as_recorded_work_leaves_it(kernel_device):
    x, picks = clarray.asarray(sample(8, "f4")), clarray.asarray(sample(3000, "u1"))
    picks[1234] = 8
    with pytest.raises(IndexError, match="index 8 "):
        x[picks]


def test_indices_that_cannot_be_out_of_range_are_not_read(gpu_kernels):
    table, index = sample(256, "f4"), np.arange(3000)
    x, picks = clarray.asarray(table), clarray.asarray(index)
    with only_kernels() as work:
        by_byte, clipped = x[picks.astype("u1")], np.take(x, picks, mode="clip")
    assert work.bytes_to_host == 0
    assert_same(by_byte, table[index.astype("u1")])
    assert_same(clipped, np.take(table, index, mode="clip"))
    with pytest.raises(IndexError, match="index 255 "):
        x[:255][picks.astype("u1")]


def test_an_unaligned_index(device):
    index = np.arange(40_000) % 9
    picks = clarray.zeros(index.nbytes + 1, "u1")[1:].view("i8")
    picks[...] = index
    assert_same(clarray.arange(9)[picks], index)


def test_a_small_operand_is_uploaded_again_only_once_it_has_changed():
    with device_with(min_kernel_size=None, as_gpu=True, strict=False):
        table, picks = clarray.arange(100), clarray.asarray(np.arange(40_000) % 100)
        table[picks].to_numpy()
        with counting() as work:
            before = table[picks]
        table += 1
        assert work.bytes_to_device == 0
        assert_same(table[picks] - before, np.ones(40_000, int))
