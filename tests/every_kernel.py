"""Runs kernels of every primitive on small data, and checks them against NumPy.

`.ci/oclgrind` runs this on a simulator, which reports accesses out of bounds and data races.
Arguments pick programs by name. `planted` is a write out of bounds, which it must report.
"""

import sys
from unittest import mock

import numpy as np
from helpers import assert_same, counting, sample

import clarray
from clarray._routines.random_pcg import MIN_DRAWS
from clarray._runtime import pool

# No multiples of a vector or a work-group, so that every kernel has a ragged end.
LENGTH, ROWS, COLUMNS = 1237, 37, 45
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function


def line(xp, dtype="f4", length=LENGTH, seed=0):
    return xp.asarray(sample(length, dtype, seed))


def table(xp, dtype="f4", shape=(ROWS, COLUMNS), seed=0):
    return xp.asarray(sample(shape, dtype, seed))


@program
def maps(xp):
    for dtype in ("u1", "f2", "f4", "i8", "c16"):
        yield line(xp, dtype) * line(xp, dtype, seed=1) + 1
    yield line(xp, length=3) + 1
    yield xp.where(line(xp) > 0, xp.exp(line(xp)), 0).astype("f8")
    yield xp.arange(LENGTH) % 7


@program
def views(xp):
    x = table(xp)
    yield x.T.copy()
    yield x[::-1, 1::2] + x[:, :1]
    yield line(xp)[::-3] + 1
    yield table(xp, "u1", (ROWS, 11, 3)).transpose(2, 0, 1).astype("f2", order="C")
    yield table(xp, shape=(ROWS, 3, 3)).transpose(0, 2, 1).copy()
    yield xp.roll(x, (1, -1), (0, 1)) + x
    yield xp.concatenate([x, x[:5]])
    yield xp.pad(x, 2)
    yield table(xp, shape=(ROWS, 11))[:, ::-1] * line(xp, length=22)[::2]


@program
def stores(xp):
    x, y = table(xp), line(xp)
    x[1:-1, 1:-1] = x[2:, 1:-1] + x[:-2, 1:-1]
    y[1::2] += 1
    y[1:] += y[:-1]
    yield x
    yield y


@program
def in_place(xp):
    for shape in ((ROWS, COLUMNS), (LENGTH, 3), (LENGTH, 2, 2)):
        x = table(xp, shape=shape)
        x *= table(xp, shape=shape[1:], seed=1)
        yield x
        x[1:, :2] += 1
        yield x
        x -= x.sum(axis=1, keepdims=True)
        yield x


@program
def reductions(xp):
    yield line(xp, length=40_001).sum()
    for shape in ((ROWS, COLUMNS), (3, LENGTH), (LENGTH, 3)):
        for axis in (0, 1):
            yield table(xp, shape=shape).sum(axis)
    yield table(xp, "i2", (5, ROWS, 7)).max((0, 2))
    yield (line(xp) > 3).any()


@program
def arg_reductions(xp):
    for axis in (None, 0, 1):
        yield table(xp).argmax(axis)


@program
def row_statistics(xp):
    x = table(xp)
    powers = xp.exp(x - x.max(1, keepdims=True))
    yield powers / powers.sum(1, keepdims=True)
    del powers
    yield x.var(0)


@program
def scans(xp):
    yield line(xp, "i4", 9001).cumsum()
    for axis in (0, 1):
        yield table(xp).cumsum(axis)


@program
def gathers(xp):
    yield line(xp)[line(xp, "i8") * 300]
    yield table(xp)[:, line(xp, "i4", 19)]
    yield xp.take_along_axis(table(xp), table(xp, "u1").astype("i8"), 1)


@program
def scatters(xp):
    x, y = line(xp), table(xp)
    x[line(xp, "i8") * 300] = line(xp, seed=1)
    y[line(xp, "i8", 19)] = 9
    yield x
    yield y


@program
def compaction(xp):
    x = line(xp, length=9001)
    yield x[x > 0]
    yield from xp.nonzero(table(xp))
    x[x > 2] = x[x > 2] * 2
    yield x


@program
def counts(xp):
    yield xp.bincount(line(xp, "u1"))
    yield xp.bincount(line(xp, "u2") * 2000)
    yield xp.histogram(line(xp), 9, (-4.5, 4.5))[0]


@program
def sorts(xp):
    yield xp.sort(line(xp, length=5003))
    yield xp.argsort(line(xp, "i8"), stable=True)
    yield xp.sort(table(xp, "i2"), 1)
    yield xp.searchsorted(xp.arange(-9, 9), line(xp, "i8"))
    yield xp.interp(xp.arange(LENGTH) / 99, xp.arange(1, 9), line(xp, length=8))


@program
def products(xp):
    for dtype in ("f2", "f4", "f8", "i4"):
        yield table(xp, dtype, (70, 33)) @ table(xp, dtype, (33, 67))
    yield table(xp, shape=(2, ROWS, 19)) @ table(xp, shape=(COLUMNS, 19)).T
    yield table(xp) @ line(xp, length=COLUMNS)
    yield xp.convolve(line(xp, length=4300), line(xp, length=5))


@program
def factorisations(xp):
    for order in (3, 9):
        stack = xp.asarray(sample((17, order, order), "f4") + 50 * np.eye(order, dtype="f4"))
        yield xp.linalg.inv(stack)
        yield xp.linalg.det(stack)
        yield xp.linalg.cholesky(stack)
        yield xp.linalg.solve(stack[0], stack[..., :2]) + 1
    yield xp.linalg.solve(stack[0, :3, :3], table(xp, shape=(3, COLUMNS))) + 1


@program
def random_bits(xp):
    rng = xp.random.default_rng(1)
    for dtype in ("f8", "f4", "f4"):
        yield rng.random(MIN_DRAWS + 11, dtype)
    if clarray.default_device().target.is_gpu:  # A CPU leaves so few to NumPy.
        yield rng.standard_normal(MIN_DRAWS + 11, "f4")
        yield rng.exponential(2, 2 * MIN_DRAWS + 11)
        yield rng.integers(-3, 2**31, 4 * MIN_DRAWS + 11)
    fast = clarray.random.fast_rng(1).integers(0, 9, LENGTH)  # NumPy has no such stream.
    yield fast if xp is clarray else fast.to_numpy()


def planted():
    """A generated kernel, in a buffer that is one element short."""
    with mock.patch.object(pool, "_sizes_for", lambda nbytes: [nbytes - 4] * 2):
        x = clarray.ones(LENGTH, "f4")
        x.device.tape.flush()


def main(names):
    pool._sizes_for = lambda nbytes: [max(nbytes, 1)] * 2  # Rounding up would hide an overrun.
    if names == ["planted"]:
        planted()
        return
    device = clarray.default_device()
    for name in names or PROGRAMS:
        with counting() as work:
            for got, want in zip(PROGRAMS[name](clarray), PROGRAMS[name](np), strict=True):
                assert_same(got, want, rtol=1e-5)
        print(f"{name}: {work.kernels_launched} kernels", flush=True)
        assert not work.fallbacks, name
        # A device that works in host memory leaves scans, sorts and products to NumPy.
        assert work.kernels_launched or device.shares_memory, name
        assert not work.host_ops or device.shares_memory, name


if __name__ == "__main__":
    main(sys.argv[1:])
