"""Random views, expressions and writes, in clarray or in NumPy.

Choices depend only on the seed, shapes, dtypes and layouts, so one seed makes the same program in
both libraries. Every operation is exact, so their results must be equal.
"""

import random

import numpy as np

import clarray

# Below, at and above the limits for unrolling, for one vector, and for splitting a column.
EXTENTS = [1, 2, 3, 4, 9, 16, 20, 33, 300]
QUANTIZED = {
    np.dtype("u1"): clarray.qasymm8(0.25, 3),
    np.dtype("i2"): clarray.qsymm16(0.1),
    np.dtype("u2"): clarray.qasymm16(0.5, 30001),
}


def codes_of(values, dtype):
    steps = np.rint(np.nan_to_num(values / dtype.scale_for(values.ndim)))
    limits = np.iinfo(dtype.storage)
    codes = np.clip(steps + dtype.zero_point, limits.min, limits.max)
    return np.asarray(codes).astype(dtype.storage)


def values_of(codes, dtype):
    return np.asarray((codes.astype("f4") - dtype.zero_point) * dtype.scale_for(codes.ndim))


class Expressions:
    """Works on the `live` arrays, of which the `writable` ones may change."""

    view_kinds = ("slice", "slice", "rim", "transpose", "index")
    """Those that are views however an array lies in memory."""

    def __init__(self, xp, seed, live, writable, numbers=(1, 2, 3, 4, 5)):
        self.xp, self.random = xp, random.Random(seed)
        self.live, self.writable, self.numbers = live, writable, numbers

    # Views

    def some_array(self):
        return self.random.choice(self.live)

    def some_slice(self, extent, length):
        step = self.random.choice([s for s in (1, 1, 1, 2, 3) if (length - 1) * s < extent])
        start = self.random.randint(0, extent - (length - 1) * step - 1)
        stop = start + (length - 1) * step + 1
        if self.random.random() < 0.2:
            return slice(stop - 1, start - 1 if start else None, -step)
        return slice(start, stop, step)

    def some_view(self, array):
        shape, pick = array.shape, self.random
        kind = pick.choice(self.view_kinds)
        if kind == "slice":
            key = [self.some_slice(n, pick.choice([n, pick.randint(1, n)])) for n in shape]
            return array[(*key, ...)]
        if kind == "rim":
            return array[(*(slice(1, -1) if n > 2 else slice(None) for n in shape), ...)]
        if kind == "transpose":
            return array.transpose(pick.sample(range(len(shape)), len(shape)))
        if kind == "reshape":
            first = pick.choice([n for n in EXTENTS if array.size % n == 0])
            return array.reshape(pick.choice([(-1,), (first, -1), (-1, first), shape[::-1]]))
        if kind == "index" and shape:
            axis = pick.randrange(len(shape))
            return array[(slice(None),) * axis + (pick.randrange(shape[axis]), ...)]
        if array.dtype.kind == "c":
            return getattr(array, pick.choice(["real", "imag"]))
        if kind == "bytes" and array.dtype.kind in "iu" and shape and array.flags.c_contiguous:
            sizes = [n for n in (1, 2, 4) if shape[-1] * array.itemsize % n == 0]
            return array.view(f"u{pick.choice(sizes)}")
        return array

    def carved(self, array, shape):
        """A view of `array` that broadcasts to `shape`."""
        if self.random.random() < 0.3:
            array = array.transpose(self.random.sample(range(array.ndim), array.ndim))
        own, extra = array.shape, max(array.ndim - len(shape), 0)
        key = [self.random.randrange(n) for n in own[:extra]]
        for extent, wanted in zip(own[extra:], shape[len(shape) - len(own) + extra :]):
            fits = wanted <= extent and self.random.random() < 0.9
            key.append(self.some_slice(extent, wanted if fits else 1))
        return array[(*key, ...)]

    # Values

    def some_indices(self, extent, count):
        """With repeats and negative ones: a list, or an array that the program works out."""
        if self.random.random() < 0.5:
            return self.random.choices(range(-extent, extent), k=count)
        is_far = self.carved(self.some_array(), (count,)) != 1
        return (self.xp.arange(count) // 2 + is_far * 5) % (2 * extent) - extent

    def some_key(self, array):
        """An advanced index for one axis or two, and the shape of what it picks."""
        pick, count = self.random, self.random.choice(EXTENTS[:-1])
        axes = pick.sample(range(array.ndim), pick.randint(1, min(array.ndim, 2)))
        key = tuple(
            self.some_indices(extent, count) if axis in axes else slice(None)
            for axis, extent in enumerate(array.shape)
        )
        stand_in = tuple(each if type(each) is slice else [0] * count for each in key)
        return key, np.empty(array.shape, bool)[stand_in].shape

    def reduction(self, array, keepdims):
        ndim, kind = array.ndim, array.dtype.kind
        axes = tuple(self.random.sample(range(ndim), self.random.randint(min(ndim, 1), ndim)))
        name = self.random.choice(["max", "min", "any", "argmax"] + ["sum"] * 3 * (kind in "biu"))
        axis = axes if name != "argmax" else axes[0] if len(axes) == 1 else None
        # A small dtype keeps mixed signs from promoting to float, where casts back are inexact.
        dtype = array.dtype if name != "argmax" else np.uint8
        return self.xp.asarray(getattr(array, name)(axis, keepdims=keepdims)).astype(dtype)

    def along_an_axis(self, array):
        """What takes a hand-written kernel, in the same shape. Layouts are not promised here."""
        xp, pick, array = self.xp, self.random, array.real
        axis, kind = pick.randrange(array.ndim), pick.choice(["scan", "scan", "sort", "matmul"])
        if kind == "sort":
            result = xp.sort(array, axis)
        elif kind == "matmul" and array.size * array.shape[-1] < 500_000:
            extent = array.shape[-1]
            other = xp.broadcast_to(self.carved(self.some_array(), (extent,) * 2), (extent,) * 2)
            if array.dtype.kind == "f":  # Sums of ones are exact in any order.
                array = (array > 0).astype(array.dtype)
            result = array @ (other != 1).astype(array.dtype)
        elif array.dtype.kind == "f":
            result = xp.maximum.accumulate(array, axis)
        else:
            result = xp.cumsum(array, axis, array.dtype)
        return xp.ascontiguousarray(result)

    def dequantized(self, codes, dtype):
        return codes.view(dtype) if self.xp is clarray else values_of(codes, dtype)

    def quantized(self, values, dtype):
        return values.astype(dtype).codes if self.xp is clarray else codes_of(values, dtype)

    def some_quantization(self, array):
        if array.ndim and self.random.random() < 0.3:
            axis = self.random.randrange(array.ndim)
            scales = self.random.choices([0.125, 0.3, 2], k=array.shape[axis])
            return clarray.qsymm8_per_channel(scales, axis)
        return self.random.choice(list(QUANTIZED.values()))

    def expression(self, shape, near, depth=3):
        """Something that broadcasts to `shape`, made of temporaries and often of `near`."""
        xp, pick = self.xp, self.random
        usual = ["binary"] * 4 + ["roll", "centre", "where", "view", "gather", "leaf"]
        kind = pick.choice([*usual, *usual, "axis", "quantized"])
        if depth == 0 or kind == "leaf":
            return self.carved(near if pick.random() < 0.6 else self.some_array(), shape)
        if kind == "view":
            return self.carved(self.expression(near.shape, near, depth - 1), shape)
        first = self.expression(shape, near, depth - 1)
        if kind == "roll" and first.ndim:
            return xp.roll(first, pick.randint(-3, 3), pick.randrange(first.ndim))
        if kind == "gather" and first.ndim:
            axis = pick.randrange(first.ndim)
            indices = self.some_indices(first.shape[axis], first.shape[axis])
            return xp.ascontiguousarray(first[(slice(None),) * axis + (indices,)])
        if kind == "axis" and first.ndim:
            return self.along_an_axis(first)
        if kind == "quantized":
            if (dtype := QUANTIZED.get(first.dtype)) is None:
                dtype = self.some_quantization(first)
                first = self.quantized(first.real.astype("f4"), dtype)
            return xp.asarray(self.dequantized(first, dtype) + 1).copy("C")
        if kind == "centre":
            second = self.reduction(first, keepdims=True)
        elif pick.random() < 0.2:
            second = pick.choice(self.numbers)
        else:
            second = self.expression(shape, near, depth - 1)
        if kind == "where":
            return xp.where(first != 1, first, second)
        # Complex products may be contracted in NumPy.
        is_real = first.dtype.kind != "c" and not np.iscomplexobj(second)
        name = pick.choice(["add"] * 4 + ["not_equal"] + ["multiply"] * is_real)
        return xp.asarray(getattr(xp, name)(first, second))

    def value_for(self, dtype, shape, near, depth=3):
        """An expression whose cast to `dtype` is well defined."""
        value = self.expression(shape, near, depth)
        if value.dtype.kind == "c" and dtype.kind != "c":
            value = value.imag
        if value.dtype.kind == "f" and dtype.kind in "iu":
            value = self.xp.asarray(value > 0)
        return value

    # Writes

    def target(self):
        whole = self.random.choice(self.writable)
        return whole, whole if self.random.random() < 0.3 else self.some_view(whole)

    def store(self, target, key, value):
        # NumPy misreads some sources that overlap their target.
        target[key] = value if self.xp is clarray else value.copy()

    def assign(self):
        whole, target = self.target()
        self.store(target, ..., self.value_for(target.dtype, target.shape, whole))

    def update(self):
        whole, target = self.target()
        value = self.value_for(target.dtype, target.shape, whole)
        self.xp.add(target, value, out=target, casting="unsafe")

    def masked_update(self):
        whole, target = self.target()
        value, mask = (self.value_for(target.dtype, target.shape, whole) for _ in range(2))
        self.xp.add(value, 1, out=target, where=mask != 0, casting="unsafe")

    def scatter(self):
        whole, target = self.target()
        target = target[None] if not target.ndim else target
        key, shape = self.some_key(target)
        value = self.value_for(target.dtype, shape, whole, depth=1)
        if target.dtype.kind in "iu" and self.random.random() < 0.5:
            value = self.xp.broadcast_to(value.astype(target.dtype), shape)
            self.xp.add.at(target, key, value)
        else:
            self.store(target, key, value)

    def quantized_update(self):
        whole, target = self.target()
        if (dtype := QUANTIZED.get(target.dtype)) is None:
            return self.update()
        value = self.expression(target.shape, whole, depth=1).real.astype("f4")
        values = self.dequantized(target, dtype)
        values += value
        if self.xp is np:
            target[...] = codes_of(values, dtype)
