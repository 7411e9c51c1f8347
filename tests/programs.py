"""The state machine: a random program over a few live arrays, in clarray or in NumPy."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from math import prod
from typing import NamedTuple

import numpy as np
import pytest
from expressions import EXTENTS, Expressions
from helpers import sample

import clarray

LARGEST = 100_000
FAMILIES = [["i4"], ["i4", "i8", "u1"], ["u1", "i2", "?"], ["f4"], ["f8", "f2"], ["c8", "f4"]]
WRITES = {"assign": 6, "update": 6, "masked_update": 2, "scatter": 2, "quantized_update": 1}
RULES = {
    **WRITES,
    **{"create": 2, "view": 6, "compute": 7, "reduce": 4, "delete": 5, "read": 2},
    **{"gather": 1, "use_mask": 1, "import_": 1, "compile": 1, "call": 3, "walk": 0.3},
}
UNFUSED_RULES = {"read_on_host": 1, "write_on_host": 1, "fuse": 1.5}
REFUSALS = "overlaps|alignment|writable"
"""The only reasons for an operator to refuse arrays of the right shapes and dtypes."""


class Compiled(NamedTuple):
    function: Callable
    examples: list
    constants: list
    """Positions among the examples."""


class Program(Expressions):
    """Nothing is read until a rule says so, which leaves long stretches to be fused.

    clarray takes each step first, and leaves its `verdicts` on calls for NumPy to follow.
    """

    view_kinds = (*Expressions.view_kinds, "reshape", "bytes")

    def __init__(self, xp, seed, verdicts, has_loops):
        live = []
        super().__init__(xp, seed, live, writable=live)
        self.verdicts, self.rules = verdicts, RULES | {"loop": 4 * has_loops}
        self.dtypes = self.random.choice(FAMILIES)
        self.extents = [self.random.choice(EXTENTS), *self.random.choices(EXTENTS[4:], k=2)]
        self.memories, self.operators = [], []
        self.seen = []
        """What it has read, which must be the same in both libraries."""
        live += [self.new(self.some_shape()) for _ in range(2)]

    def step(self):
        return self.follow_one_of(self.rules | UNFUSED_RULES)

    def follow_one_of(self, rules):
        (name,) = self.random.choices(list(rules), list(rules.values()))
        getattr(self, name)()
        return name

    def read_everything(self):
        self.seen += map(np.array, self.memories + self.live)

    def some_shape(self):
        shape = tuple(self.random.choices(self.extents, k=self.random.choice([1, 2, 2, 3])))
        return shape if prod(shape) <= LARGEST else shape[:2]

    def data(self, shape, dtype=None):
        return sample(shape, dtype or self.random.choice(self.dtypes), self.random.getrandbits(32))

    def new(self, shape, dtype=None):
        return self.xp.array(self.data(shape, dtype), order=self.random.choice("CCF"))

    def keep(self, array):
        if 0 < array.size <= LARGEST:
            self.live.append(array)
        else:
            self.seen.append(np.array(array))
        while len(self.live) > 7:
            self.delete()

    # Arrays

    def create(self):
        shape, dtype = self.some_shape(), self.random.choice(self.dtypes)
        self.keep(self.xp.full(shape, 1, dtype) if self.random.random() < 0.4 else self.new(shape))

    def view(self):
        self.keep(self.some_view(self.some_array()))

    def compute(self):
        near = self.some_array()
        self.keep(self.expression(near.shape, near).copy("K"))

    def reduce(self):
        near = self.some_array()
        source = self.expression(near.shape, near, depth=2)
        for _ in range(self.random.randint(1, 2)):
            self.keep(self.reduction(source, keepdims=self.random.random() < 0.5))

    def gather(self):
        source = self.xp.atleast_1d(self.some_view(self.some_array()))
        self.keep(self.xp.ascontiguousarray(source[self.some_key(source)[0]]))

    def use_mask(self):
        whole, target = self.target()
        target = self.xp.atleast_1d(target)
        shape = target.shape[: self.random.randint(1, target.ndim)]
        mask = self.xp.broadcast_to(self.expression(shape, whole, depth=1) != 1, shape)
        kind = self.random.choice(["read", "fill", "reverse"])
        if kind == "read":
            self.keep(self.xp.ascontiguousarray(target[mask]))
        else:
            target[mask] = 1 if kind == "fill" else target[mask][::-1]

    def delete(self):
        if len(self.live) > 1:
            self.live.pop(self.random.randrange(len(self.live)))

    def read(self):
        self.seen.append(np.array(self.some_array()))

    # Imports

    def some_memory(self):
        if not self.memories or self.random.random() < 0.1:
            data = self.data(self.some_shape())
            allocate = clarray.shared_empty if self.xp is clarray else np.empty
            self.memories.append(allocate(data.shape, data.dtype))
            self.memories[-1][...] = data
        return self.random.choice(self.memories)

    def import_(self):
        """Two parts of one memory, which most often overlap."""
        whole = self.some_memory()
        for memory in (self.random.choice([whole, self.some_view(whole)]), self.some_view(whole)):
            self.keep(clarray.import_(memory) if self.xp is clarray else memory[...])

    def read_on_host(self):
        self.seen.append(self.some_view(self.some_memory()).copy())

    def write_on_host(self):
        memory = self.some_view(self.some_memory())
        memory[...] = self.data(memory.shape, memory.dtype)

    def fuse(self):
        self.import_()
        others = self.live[:-2]
        del self.live[:-2]  # For now, so that the imports meet.
        with clarray.fused() if self.xp is clarray else nullcontext():
            for _ in range(self.random.randint(2, 5)):
                self.follow_one_of(self.random.choice([self.rules, WRITES]))
        self.live += others

    # Loops

    def walk(self):
        """The same work on row after row, each read at once, so that one plan serves them all."""
        array = self.xp.atleast_1d(self.some_array())
        for row in range(1, len(array), -(-len(array) // 6)):
            array[row, ...] += array[row - 1, ...]
            self.seen.append(np.array(array[row]))

    def loop(self):
        """Enough small reads and writes that the host takes them over."""
        pick = self.random
        arrays = [self.xp.atleast_1d(max(self.live, key=np.size))]
        others = [each for each in self.live if each.dtype == arrays[0].dtype and each.ndim]
        arrays += pick.choices(others or arrays, k=2)
        kinds = pick.sample(["read", "fill", "assign", "update", "reduce", "scatter", "view"], 3)
        is_in_order, ranks = pick.random() < 0.5, [pick.choice([0, 1, 1]) for _ in arrays]
        for turn in range(pick.randint(40, 70)):
            which, kind = pick.choice([0, 0, 0, 1, 2]), pick.choice(kinds)
            array = arrays[which]
            key = tuple((turn if is_in_order else pick.randrange(n)) % n for n in array.shape)
            if ranks[which]:
                extent = array.shape[-1]
                length = min(extent, 33)
                key = (*key[:-1], slice(length) if is_in_order else self.some_slice(extent, length))
            self.small_step(kind, array, key, pick.choice(arrays))
            if pick.random() < 0.02:
                self.follow_one_of({"update": 1, "compute": 1, "call": 1})

    def small_step(self, kind, array, key, other):
        part = array[(*key, ...)]
        if kind == "read":
            self.seen.append(np.array(array[key]))
        elif kind == "fill":
            array[key] = self.random.randint(0, 5)
        elif kind == "assign":
            self.store(array, key, self.carved(other, part.shape)[()])
        elif kind == "update":
            array[key] += self.carved(other, part.shape)[()]
        elif kind == "reduce":
            self.seen.append(np.array((part + self.carved(other, part.shape)).max()))
        elif kind == "scatter" and part.ndim:
            part[[0, -1]] = part[[-1, 0]]
        else:
            part += self.carved(other, part.shape)

    # Compiled operators

    def compile(self):
        pick, xp = self.random, self.xp
        examples = [pick.choice(self.target()) for _ in range(pick.randint(1, 3))]
        constants = [n for n in range(1, len(examples)) if pick.random() < 0.6]
        for position in constants:
            examples[position] = examples[position].copy("K")
        function = random_function(xp, pick.getrandbits(32), constants)
        if xp is clarray:
            # Examples may be refused, as arguments may.
            apart = [each.copy("K") for each in examples]
            try:
                function = clarray.compile(function, *examples, 2, constants=constants)
            except ValueError as error:
                assert re.search(REFUSALS, str(error))
                function = clarray.compile(function, *apart, 2, constants=constants)
        self.operators.append(Compiled(function, examples, constants))

    def array_like(self, shape, dtype, known):
        """Often one that is `known`, or overlaps another; or a new one, at some offset."""
        pick = self.random
        alike = [each for each in (*known, *self.live) if each.dtype == dtype]
        views = [self.carved(each, shape) for each in alike]
        fitting = [each for each in alike + views if each.shape == shape]
        if fitting and pick.random() < 0.6:
            return pick.choice(fitting)
        size, offset = prod(shape), pick.choice([0, 1, 64, 256])
        self.keep(whole := self.new(size + offset, dtype))
        return whole[offset:].reshape(shape)

    def constant(self, function, examples, position):
        """Most often as it was. Otherwise another array, or with new contents."""
        old, change = examples[position], self.random.random()
        if change < 0.2:
            examples[position] = self.new(old.shape, old.dtype)
        elif change < 0.5:
            old[...] = self.data(old.shape, old.dtype)
            if self.xp is clarray:
                function.prepare()
        return examples[position]

    def call(self):
        if not self.operators:
            self.compile()
        pick = self.random
        function, examples, constants = pick.choice(self.operators)
        arguments, variables = [], []
        for position, example in enumerate(examples):
            if position in constants:
                arguments.append(self.constant(function, examples, position))
            elif pick.random() < 0.1:
                arguments.append(self.data(example.shape, example.dtype))  # An ndarray.
            else:
                other = self.array_like(example.shape, example.dtype, variables)
                variables.append(pick.choice([example, other]))
                arguments.append(variables[-1])
        arguments.append(pick.randint(1, 5))
        results = self.results_of(function, arguments, None)
        if results and pick.random() < 0.6:
            outs = [self.array_like(each.shape, each.dtype, variables) for each in results]
            arguments[-1] = pick.randint(1, 5)
            self.results_of(function, arguments, outs)
            results = [*results, *outs]
        for result in results:
            self.keep(result)

    def results_of(self, function, arguments, outs):
        """None of them, if the call is refused."""
        if self.xp is clarray:
            verdict = function.validate(*arguments, out=outs)
            self.verdicts.append(verdict)
            if verdict:
                return function(*arguments, out=outs)
            with pytest.raises(ValueError, match=REFUSALS):
                function(*arguments, out=outs)
        elif self.verdicts.pop(0):
            results = function(*arguments)
            for out, value in zip(outs or (), [each.copy() for each in results]):
                out[...] = value
            return results
        return []


def random_function(xp, seed, constants):
    """Of some arrays and a number. It may write to the arrays, and returns a list of arrays."""

    def function(*arguments):
        *arrays, number = arguments
        variables = [each for n, each in enumerate(arrays) if n not in constants]
        body = Expressions(xp, seed, arrays, variables, numbers=(number, number * 2 + 1, 3))
        pick, results = body.random, []
        for _ in range(pick.randint(1, 4)):
            kind, near = pick.choice(["write"] * 3 + ["new"] * 5 + ["view"]), body.some_array()
            if kind == "write":
                getattr(body, pick.choices(list(WRITES), list(WRITES.values()))[0])()
            elif kind == "view":
                results.append(body.target()[1])
            else:
                # The layout of any other copy would follow the examples, not the arguments.
                value = body.expression(near.shape, near, depth=2).copy("C")
                arrays.append(value)
                variables.append(value)
                results += [value] * (pick.random() < 0.7)
        return results

    return function
