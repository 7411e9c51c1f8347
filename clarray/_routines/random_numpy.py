"""NumPy's generators, giving NumPy's own numbers as ClArrays."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core import fallback, host
from clarray._core.array import ClArray
from clarray._core.shell import SCALAR_TYPES
from clarray._dtypes import FLOAT32, FLOAT64
from clarray._layout import Shape, checked_shape
from clarray._routines import random_pcg, random_rejection, random_ziggurat
from clarray._routines.random_bits import refuse_in_trace
from clarray._runtime.counters import counters
from clarray._runtime.selection import default_device

Class = TypeVar("Class", bound=type)

_PLAIN_TYPES = SCALAR_TYPES | {type(None), type, str}
_NORMALS_ON_CPU = 1 << 18
_WIDE_INTEGERS = tuple(map(np.dtype, ("i4", "u4", "i8", "u8")))


def draw(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of NumPy's random functions as a host operation."""
    refuse_in_trace()
    name = function.__name__
    if name == "get_state":
        return function(*args, **kwargs)
    if name in ("shuffle", "permutation"):
        x = args[0] if args else kwargs.get("x")
        if name == "shuffle" and not isinstance(x, ClArray):
            return function(*args, **kwargs)  # A list is shuffled itself, whatever it holds.
        if type(x) is ClArray and x.ndim and x.size >= max(x.device.min_kernel_size, 1):
            source = function.__self__  # type: ignore[attr-defined]
            # Only a Generator takes an axis, and NumPy is left to refuse what it does not take.
            if isinstance(source, np.random.Generator) or len(args) + len(kwargs) == 1:
                return (_shuffle if name == "shuffle" else _permutation)(source, *args, **kwargs)
    given = (*args, *(value for key, value in kwargs.items() if key != "size"))
    if not _PLAIN_TYPES.issuperset(map(type, given)):
        return fallback.run(ClArray, name, function, args, kwargs, is_by_choice=True)
    result = function(*args, **kwargs)  # A short cut for loops of single draws.
    if not isinstance(result, np.ndarray | np.generic):
        return result
    counters.host_ops += 1
    handle = host.adopt(default_device(), result)
    return ClArray._wrap(handle, is_scalar=isinstance(result, np.generic))


def _permutation(source: Any, x: ClArray, axis: int = 0) -> Any:
    """NumPy draws only the order, so that the data stays on its device."""
    order = source.permutation(x.shape[normalize_axis_index(axis, x.ndim)])
    counters.host_ops += 1
    return np.take(x, order, axis)


def _shuffle(source: Any, x: ClArray, axis: int = 0) -> None:
    if not x.handle.writeable:
        raise ValueError("array is read-only")
    x[...] = _permutation(source, x, axis)


def _delegating(cls: Class) -> Class:
    """Give a subclass every public method of its base that it lacks, run on `self._plain`.

    NumPy's methods call one another, and there they must get ndarrays.
    """

    def delegate(name: str, inherited: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(inherited)
        def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return draw(getattr(self._plain, name), *args, **kwargs)

        return method

    for name, inherited in vars(cls.__bases__[0]).items():
        if callable(inherited) and not name.startswith("_") and name not in vars(cls):
            setattr(cls, name, delegate(name, inherited))
    return cls


@_delegating
class Generator(np.random.Generator):
    """As `numpy.random.Generator`. With PCG64, the commonest large draws are made on the device."""

    __module__ = "clarray.random"

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        super().__init__(bit_generator)
        self._plain = np.random.Generator(bit_generator)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if out is not None:
            return draw(self._plain.random, size, dtype, out=out)
        if (shape := self._shape_to_jump(size)) and _is_float_on_device(dtype):
            return random_pcg.uniform(self.bit_generator, shape, np.dtype(dtype))
        return draw(self._plain.random, size, dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        if (shape := self._shape_to_jump(size)) and _is_real(low) and _is_real(high):
            width = float(high) - float(low)
            if 0 < width < math.inf and _is_float_on_device(FLOAT64):
                return random_pcg.uniform(self.bit_generator, shape, FLOAT64, float(low), width)
        return draw(self._plain.uniform, low, high, size)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        bounds = (0, low) if high is None else (low, high)
        if (shape := self._shape_to_jump(size, cost=4)) and all(map(_is_whole, bounds)):
            first, last = int(bounds[0]), int(bounds[1]) - (not endpoint)
            if _is_drawn_from_32_bits(kind := np.dtype(dtype), first, last):
                span = last - first + 1
                made = random_rejection.integers(self.bit_generator, shape, kind, first, span)
                if made is not None:
                    return made
        return draw(self._plain.integers, low, high, size, dtype, endpoint)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if out is not None:
            return draw(self._plain.standard_normal, size, dtype, out=out)
        made = self._by_ziggurat(size, "normal", dtype)
        return draw(self._plain.standard_normal, size=size, dtype=dtype) if made is None else made

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        made = self._by_ziggurat(size, "normal", FLOAT64, loc, scale)
        return draw(self._plain.normal, loc, scale, size=size) if made is None else made

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: Any = "zig", out: Any = None
    ) -> Any:
        if out is not None:
            return draw(self._plain.standard_exponential, size, dtype, method, out=out)
        made = self._by_ziggurat(size, "exponential", dtype) if method == "zig" else None
        if made is None:
            return draw(self._plain.standard_exponential, size=size, dtype=dtype, method=method)
        return made

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        made = self._by_ziggurat(size, "exponential", FLOAT64, scale=scale)
        return draw(self._plain.exponential, scale, size=size) if made is None else made

    def spawn(self, n_children: int) -> list[Generator]:  # type: ignore[override]
        return list(map(Generator, self.bit_generator.spawn(operator.index(n_children))))

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.bit_generator,)

    def _by_ziggurat(
        self,
        size: Any,
        name: str,
        dtype: Any,
        loc: Any = -0.0,  # Which, unlike 0.0, changes no sum.
        scale: Any = 1.0,
    ) -> ClArray | None:
        """The draw, if the device can make it."""
        if (shape := self._shape_to_jump(size)) and _is_real(loc) and _is_real(scale):
            kind = random_ziggurat.KINDS.get((name, np.dtype(dtype)))
            if kind and float(scale) > 0 and _ziggurat_pays(kind, math.prod(shape)):
                source = self.bit_generator
                return random_rejection.floats(source, shape, kind, float(loc), float(scale))
        return None

    def _shape_to_jump(self, size: Any, cost: int = 1) -> Shape | None:
        """The shape of a draw that the device can make, and that is large enough to pay."""
        refuse_in_trace()
        if size is None or type(self.bit_generator) is not np.random.PCG64:
            return None
        if type(size) is int and size < random_pcg.MIN_DRAWS:
            return None
        shape = checked_shape(size)
        least = cost * max(random_pcg.MIN_DRAWS, 2 * default_device().min_kernel_size)
        return shape if math.prod(shape) >= least else None


@_delegating
class RandomState(np.random.RandomState):
    """As `numpy.random.RandomState`."""

    __module__ = "clarray.random"

    def __init__(self, seed: Any = None) -> None:
        self.__setstate__(np.random.RandomState(_on_host(seed)))

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (0,), self._plain

    def __setstate__(self, plain: Any) -> None:
        super().__init__(plain._bit_generator)
        self._plain = plain


def default_rng(seed: Any = None) -> Generator:
    """As `numpy.random.default_rng`. Given a generator, it shares that one's state."""
    if isinstance(seed, Generator):
        return seed
    return Generator(np.random.default_rng(_on_host(seed)).bit_generator)


def _on_host(seed: Any) -> Any:
    return seed.tolist() if isinstance(seed, ClArray) else seed


def _is_real(bound: Any) -> bool:
    if isinstance(bound, ClArray):
        return bound.ndim == 0 and bound.dtype.kind in "iuf"
    return isinstance(bound, int | float | np.integer | np.floating)


def _is_whole(bound: Any) -> bool:
    return isinstance(bound, int | np.integer)


def _is_drawn_from_32_bits(dtype: Any, first: int, last: int) -> bool:
    """Whether NumPy takes this range, and draws it as `random_rejection.integers` does."""
    if dtype not in _WIDE_INTEGERS or not 0 < last - first < 2**32 - 1:
        return False
    return bool(np.iinfo(dtype).min <= first and last <= np.iinfo(dtype).max)


def _ziggurat_pays(kind: random_ziggurat.Kind, count: int) -> bool:
    """A CPU's core takes about NumPy's time over a normal draw, and twice that over the others."""
    target = default_device().target
    on_cpu = kind.is_normal and target.compute_units > 1 and count >= _NORMALS_ON_CPU
    return target.has_float64 and (target.is_gpu or on_cpu)


def _is_float_on_device(dtype: Any) -> bool:
    has_float64 = default_device().target.has_float64
    return np.dtype(dtype) in ((FLOAT32, FLOAT64) if has_float64 else (FLOAT32,))
