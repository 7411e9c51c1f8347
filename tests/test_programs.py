"""Random programs of views, writes, reductions and deletions, run beside NumPy.

Nothing is read until a rule says so, which leaves long stretches to be fused. Every operation
here is exact, so results must be equal. `CLARRAY_TEST_PROGRAMS` sets how many programs run.
"""

import os
import random
from math import prod
from typing import NamedTuple

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting, sample
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    rule,
    run_state_machine_as_test,
)

import clarray
from clarray._engine.plan import plan

PROGRAMS = int(os.environ.get("CLARRAY_TEST_PROGRAMS", "15"))
# Below, at and above the limits for unrolling, for one vector, and for splitting a column.
EXTENTS = [1, 2, 3, 4, 9, 16, 20, 33, 300]
LARGEST = 100_000
FAMILIES = [["i4"], ["i4", "i8", "u1"], ["u1", "i2", "?"], ["f4"], ["f8", "f2"], ["c8", "f4"]]


class Twin(NamedTuple):
    ours: clarray.ClArray
    theirs: np.ndarray


def both(function, *twins):
    """Call `function(xp, *arrays)` in each library."""
    return Twin(
        function(clarray, *(twin.ours for twin in twins)),
        function(np, *(twin.theirs for twin in twins)),
    )


class Programs(RuleBasedStateMachine):
    @initialize(number=st.integers(0, 2**32))
    def start(self, number):
        self.random = random.Random(number)
        self.dtypes = self.random.choice(FAMILIES)
        self.extents = [self.random.choice(EXTENTS), *self.random.choices(EXTENTS[4:], k=2)]
        self.live = [self.new(self.some_shape()) for _ in range(2)]

    # Making operands

    def some_shape(self):
        shape = tuple(self.random.choices(self.extents, k=self.random.choice([1, 2, 2, 3])))
        return shape if prod(shape) <= LARGEST else shape[:2]

    def new(self, shape):
        data = sample(shape, self.random.choice(self.dtypes), self.random.getrandbits(32))
        order = self.random.choice("CCF")
        return both(lambda xp: xp.array(data, order=order))

    def some_array(self):
        return self.random.choice(self.live)

    def some_slice(self, extent, length):
        step = self.random.choice([s for s in (1, 1, 1, 2, 3) if (length - 1) * s < extent])
        start = self.random.randint(0, extent - (length - 1) * step - 1)
        stop = start + (length - 1) * step + 1
        if self.random.random() < 0.2:
            return slice(stop - 1, start - 1 if start else None, -step)
        return slice(start, stop, step)

    def some_view(self, twin):
        shape, pick = twin.theirs.shape, self.random
        kind = pick.choice(["slice", "slice", "rim", "transpose", "reshape", "index", "bytes"])
        if kind == "slice":
            key = tuple(self.some_slice(n, pick.choice([n, pick.randint(1, n)])) for n in shape)
            return both(lambda xp, a: a[(*key, ...)], twin)
        if kind == "rim":
            key = tuple(slice(1, -1) if n > 2 else slice(None) for n in shape)
            return both(lambda xp, a: a[(*key, ...)], twin)
        if kind == "transpose":
            axes = pick.sample(range(len(shape)), len(shape))
            return both(lambda xp, a: a.transpose(axes), twin)
        if kind == "reshape":
            first = pick.choice([n for n in EXTENTS if twin.theirs.size % n == 0])
            new = pick.choice([(-1,), (first, -1), (-1, first), shape[::-1]])
            return both(lambda xp, a: a.reshape(new), twin)
        if kind == "index" and shape:
            axis = pick.randrange(len(shape))
            key = (slice(None),) * axis + (pick.randrange(shape[axis]), ...)
            return both(lambda xp, a: a[key], twin)
        if twin.theirs.dtype.kind == "c":
            part = pick.choice(["real", "imag"])
            return both(lambda xp, a: getattr(a, part), twin)
        if twin.theirs.dtype.kind in "iu" and shape and twin.theirs.flags.c_contiguous:
            sizes = [n for n in (1, 2, 4) if shape[-1] * twin.theirs.itemsize % n == 0]
            dtype = f"u{pick.choice(sizes)}"
            return both(lambda xp, a: a.view(dtype), twin)
        return twin

    def carved(self, twin, shape):
        """A view of `twin` that broadcasts to `shape`."""
        own = twin.theirs.shape
        if self.random.random() < 0.3:
            axes = self.random.sample(range(len(own)), len(own))
            twin = both(lambda xp, a: a.transpose(axes), twin)
            own = twin.theirs.shape
        extra = max(len(own) - len(shape), 0)
        key = [self.random.randrange(n) for n in own[:extra]]
        for extent, wanted in zip(own[extra:], shape[len(shape) - len(own) + extra :]):
            fits = wanted <= extent and self.random.random() < 0.9
            key.append(self.some_slice(extent, wanted if fits else 1))
        return both(lambda xp, a: a[(*key, ...)], twin)

    def reduction(self, twin, keepdims):
        ndim, kind = twin.theirs.ndim, twin.theirs.dtype.kind
        axes = tuple(self.random.sample(range(ndim), self.random.randint(min(ndim, 1), ndim)))
        name = self.random.choice(["max", "min", "any", "argmax"] + ["sum"] * 3 * (kind in "biu"))
        axis = axes if name != "argmax" else axes[0] if len(axes) == 1 else None
        # A small dtype keeps mixed signs from promoting to float, where casts back are inexact.
        dtype = twin.theirs.dtype if name != "argmax" else np.uint8
        return both(
            lambda xp, a: xp.asarray(getattr(a, name)(axis, keepdims=keepdims)).astype(dtype), twin
        )

    def expression(self, shape, near, depth=3):
        """Something that broadcasts to `shape`, made of temporaries and often of `near`."""
        pick = self.random
        kind = pick.choice(["binary"] * 4 + ["roll", "centre", "where", "view", "gather", "leaf"])
        if depth == 0 or kind == "leaf":
            return self.carved(near if pick.random() < 0.6 else self.some_array(), shape)
        if kind == "view":
            return self.carved(self.expression(near.theirs.shape, near, depth - 1), shape)
        first = self.expression(shape, near, depth - 1)
        if kind == "roll" and first.theirs.ndim:
            shift, axis = pick.randint(-3, 3), pick.randrange(first.theirs.ndim)
            return both(lambda xp, a: xp.roll(a, shift, axis), first)
        if kind == "gather" and first.theirs.ndim:
            axis = pick.randrange(first.theirs.ndim)
            extent = first.theirs.shape[axis]
            key = (slice(None),) * axis + (pick.choices(range(-extent, extent), k=extent),)
            return both(lambda xp, a: xp.ascontiguousarray(a[key]), first)
        if kind == "centre":
            second = self.reduction(first, keepdims=True)
        elif pick.random() < 0.2:
            number = pick.randint(1, 5)
            second = Twin(number, number)
        else:
            second = self.expression(shape, near, depth - 1)
        if kind == "where":
            return both(lambda xp, a, b: xp.where(a != 1, a, b), first, second)
        names = ["add", "not_equal"] + ["multiply"] * ("c8" not in self.dtypes)
        name = pick.choice(names + ["add"] * 3)
        return both(lambda xp, a, b: xp.asarray(getattr(xp, name)(a, b)), first, second)

    def keep(self, twin):
        assert (twin.ours.shape, twin.ours.dtype) == (twin.theirs.shape, twin.theirs.dtype)
        self.live.append(twin)
        if len(self.live) > 7:
            self.delete()

    def target(self):
        whole = self.some_array()
        return whole, whole if self.random.random() < 0.3 else self.some_view(whole)

    def value_for(self, whole, target):
        value = self.expression(target.theirs.shape, whole)
        if value.theirs.dtype.kind == "c" and target.theirs.dtype.kind != "c":
            value = both(lambda xp, a: a.imag, value)
        if value.theirs.dtype.kind == "f" and target.theirs.dtype.kind in "iu":
            value = both(lambda xp, a: xp.asarray(a > 0), value)
        return value

    # The program

    def create(self):
        shape, dtype = self.some_shape(), self.random.choice(self.dtypes)
        filled = self.random.random() < 0.4
        self.keep(both(lambda xp: xp.full(shape, 1, dtype)) if filled else self.new(shape))

    def view(self):
        self.keep(self.some_view(self.some_array()))

    def compute(self):
        near = self.some_array()
        self.keep(both(lambda xp, a: a.copy("K"), self.expression(near.theirs.shape, near)))

    def reduce(self):
        near = self.some_array()
        source = self.expression(near.theirs.shape, near, depth=2)
        for _ in range(self.random.randint(1, 2)):
            self.keep(self.reduction(source, keepdims=self.random.random() < 0.5))

    def assign(self):
        whole, target = self.target()
        value = self.value_for(whole, target)
        target.ours[...] = value.ours
        target.theirs[...] = value.theirs.copy()

    def update(self):
        whole, target = self.target()
        value = self.value_for(whole, target)
        both(lambda xp, a, b: xp.add(a, b, out=a, casting="unsafe"), target, value)

    def masked_update(self):
        whole, target = self.target()
        value, mask = self.value_for(whole, target), self.value_for(whole, target)
        both(
            lambda xp, a, b, m: xp.add(b, 1, out=a, where=m != 0, casting="unsafe"),
            *(target, value, mask),
        )

    def delete(self):
        if len(self.live) > 1:
            self.live.pop(self.random.randrange(len(self.live)))

    def read(self):
        assert_same(*self.some_array())

    @rule()
    def step(self):
        # Hypothesis would often switch whole rules off, and these only bite in combination.
        weights = {
            self.create: 1,
            self.view: 3,
            self.compute: 4,
            self.reduce: 2,
            self.assign: 3,
            self.update: 3,
            self.masked_update: 1,
            self.delete: 3,
            self.read: 1,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()

    def teardown(self):
        for twin in getattr(self, "live", []):
            assert_same(*twin)


# With these, small programs are split, tiled and cut as only very large ones otherwise are.
TIGHT_LIMITS = {
    "clarray._codegen.cpu_tiling._TILE": 32,
    "clarray._codegen.cpu_tiling._LONGEST_ROW": 32,
    "clarray._codegen.cpu_tiling._COLUMN_BAND": 4,
    "clarray._codegen.cpu_tiling._LONGEST_COLUMN": 8,
    "clarray._codegen.cpu._STREAMED_BYTES": 0,
    "clarray._codegen.gpu_tiling._SHORTEST_RUN": 2,
    "clarray._codegen.gpu_tiling._LONGEST_RUN": 4,
    "clarray._codegen.gpu_tiling._CACHED_ELEMENTS": 0,
    "clarray._codegen.gpu._INT_LIMIT": 0,
    "clarray._codegen.packing._SHORTEST_PEELED": 2,
    "clarray._codegen.index._EDGE_SHARE": 3,
    "clarray._engine.fusion._MAX_SIZE": 24,
    "clarray._engine.fusion._MAX_BUFFERS": 7,
}


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("as_gpu", [False, True], ids=["cpu", "gpu"])
@pytest.mark.parametrize("style", ["kernels", "mixed", "tight"])
def test_random_programs_agree_with_numpy(style, as_gpu, monkeypatch, request):
    if style == "tight":
        for name, limit in TIGHT_LIMITS.items():
            monkeypatch.setattr(name, limit)
        request.addfinalizer(plan.cache_clear)
    plan.cache_clear()
    limits = settings(max_examples=PROGRAMS, stateful_step_count=30, phases=[Phase.generate])
    device = device_with(min_kernel_size=200 * (style == "mixed"), as_gpu=as_gpu, strict=True)
    with device, np.errstate(all="ignore"), counting() as work:
        # Each case has its own seed, or all would run the same programs.
        machine = seed(f"{style}{as_gpu}")(type("Programs", (Programs,), {}))
        run_state_machine_as_test(machine, settings=limits)
    assert work.kernels_launched > PROGRAMS
