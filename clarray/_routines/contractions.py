"""Sums of products. Each is stated as labelled axes, which one routine contracts."""

import itertools
import math
import operator
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray._core import host
from clarray._core.array import ClArray
from clarray._core.shell import NoKernel
from clarray._dtypes import DType, checked, computed_as
from clarray._routines.matmul import matmul
from clarray._routines.operands import delivered, leave_to_numpy_if_small, miniature, on_one_device
from clarray._routines.registry import implements

__all__ = ["dot", "einsum", "inner", "kron", "outer", "tensordot", "vdot"]


class _Term(NamedTuple):
    """An array with a label for each axis. Axes with one label run in step."""

    array: Any
    labels: Sequence[int]

    def arranged(self, labels: Sequence[int]) -> Any:
        """The view with these axes, of length 1 where the term has no such label."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        array = self.array if order == sorted(order) else self.array.transpose(order)
        if len(order) == len(labels):
            return array
        return array[tuple(slice(None) if label in self.labels else None for label in labels)]


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    if out is None and _are_small_vectors(a, b):  # Solvers' loops are full of these.
        return ClArray._wrap_result(host.run(a.device, np.dot, [a.handle, b.handle])[0])
    if out is None and type(a) is type(b) is ClArray and a.ndim and b.ndim in (1, 2):
        return matmul(a, b)
    left, right = on_one_device(a, b)
    if left.ndim and right.ndim:
        result = _over_axes(left, right, [left.ndim - 1], [max(right.ndim - 2, 0)])
    else:
        result = left * right
    if isinstance(out, ClArray | np.ndarray) and not (
        out.dtype == result.dtype and out.flags.c_contiguous
    ):
        raise ValueError(f"out must be a C-contiguous array of {result.dtype}")
    result = delivered(result, out)
    return result if out is None or result.ndim else result[()]


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    left, right = on_one_device(a, b)
    if left.shape != right.shape:
        left, right = left.reshape(-1), right.reshape(-1)
    return _over_axes(left.conj(), right, range(left.ndim), range(left.ndim))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    left, right = on_one_device(a, b)
    if left.ndim and right.ndim:
        return _over_axes(left, right, [left.ndim - 1], [right.ndim - 1])
    return left * right


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    left, right = on_one_device(a, b)
    return np.multiply(left.reshape(-1, 1), right.reshape(1, -1), out=out)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    left, right = on_one_device(a, b)
    if not (left.ndim and right.ndim):
        return left * right
    rank = max(left.ndim, right.ndim)
    blocks = _Term(left, range(2 * (rank - left.ndim), 2 * rank, 2)).arranged(range(2 * rank))
    cells = _Term(right, range(2 * (rank - right.ndim) + 1, 2 * rank, 2)).arranged(range(2 * rank))
    products = np.multiply(blocks, cells, order="C")
    return products.reshape(list(map(operator.mul, products.shape[::2], products.shape[1::2])))


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left, right = on_one_device(a, b)
    left_axes, right_axes = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left_axes = normalize_axis_tuple(left_axes, left.ndim)
    result = _over_axes(left, right, left_axes, normalize_axis_tuple(right_axes, right.ndim))
    return result if result.ndim else result[...]


@implements(np.einsum)
def einsum(*operands: Any, out: Any = None, optimize: Any = False, **kwargs: Any) -> Any:
    """As `numpy.einsum`. It always contracts in pairs, in an order of its own choosing."""
    if len(operands) < 2 or isinstance(operands[0], bytes):
        raise NoKernel
    is_text = isinstance(operands[0], str)
    places = slice(1, None) if is_text else slice(0, len(operands) // 2 * 2, 2)
    arrays = on_one_device(*operands[places])
    # NumPy checks the subscripts and the casts, so what follows need check only lengths.
    trial: Any = list(operands)
    trial[places] = map(miniature, arrays)
    trial_out = miniature(out) if isinstance(out, ClArray | np.ndarray) else out
    expected = np.einsum(*trial, out=trial_out, optimize=optimize, **kwargs)
    inputs, output = _labels_of(*_subscripts(operands), [array.ndim for array in arrays])
    terms = [_diagonal(array, labels) for array, labels in zip(arrays, inputs)]
    if len(terms) == 1 and out is None and output and len(output) == len(terms[0].labels):
        return terms[0].arranged(output)[...]
    given = [each.dtype for each in (*arrays, out) if each is not None]
    dtype = checked(np.result_type(*given) if kwargs.get("dtype") is None else kwargs["dtype"])
    result = _contracted(terms, output, dtype)
    order = (kwargs.get("order") or "K").upper()
    if order == "A":
        order = "F" if all(array.flags.f_contiguous for array in arrays) else "C"
    if not output:
        result = result[...] if isinstance(expected, np.ndarray) else result[()]
    return delivered(result.astype(dtype, order, copy=False), out)


def _are_small_vectors(a: Any, b: Any) -> bool:
    are_small = all(type(x) is ClArray and x._small() is not None for x in (a, b))
    return are_small and a.device is b.device and min(a.ndim, b.ndim) <= 1


def _over_axes(left: Any, right: Any, left_axes: Sequence[int], right_axes: Sequence[int]) -> Any:
    """Sum over pairs of axes, leaving the left's other axes and then the right's."""
    if [left.shape[n] for n in left_axes] != [right.shape[n] for n in right_axes]:
        raise ValueError(
            f"shapes {left.shape} and {right.shape} are not aligned "
            f"along axes {tuple(left_axes)} and {tuple(right_axes)}"
        )
    partners = dict(zip(right_axes, left_axes))
    right_labels = [partners.get(n, left.ndim + n) for n in range(right.ndim)]
    output = [label for label in (*range(left.ndim), *right_labels) if label not in left_axes]
    dtype = np.result_type(left.dtype, right.dtype)
    result = _contracted([_Term(left, range(left.ndim)), _Term(right, right_labels)], output, dtype)
    return result.astype(dtype, "C", copy=False)


def _subscripts(operands: Sequence[Any]) -> tuple[list[list[Any]], list[Any] | None]:
    """Either of einsum's notations as lists of numbers and `...`, for the inputs and the output."""
    if not isinstance(operands[0], str):
        output = list(operands[-1]) if len(operands) % 2 else None
        return [list(each) for each in operands[1::2]], output

    def numbered(letters: str) -> list[Any]:
        return [... if letter == "." else ord(letter) for letter in letters]

    inputs, arrow, result = operands[0].replace(" ", "").replace("...", ".").partition("->")
    return [numbered(each) for each in inputs.split(",")], numbered(result) if arrow else None


def _labels_of(
    inputs: list[list[Any]], output: list[Any] | None, ranks: list[int]
) -> tuple[list[list[int]], list[int]]:
    """A label for every axis. Those that `...` stands for count back from -1, as they broadcast."""

    def spelt_out(labels: list[Any], hidden: int) -> list[int]:
        return [
            n for label in labels for n in (range(-hidden, 0) if label is ... else [int(label)])
        ]

    labelled = [spelt_out(labels, rank - len(labels) + 1) for labels, rank in zip(inputs, ranks)]
    used = [label for labels in labelled for label in labels]
    if output is None:
        return labelled, sorted({label for label in used if label < 0 or used.count(label) == 1})
    return labelled, spelt_out(output, -min([0, *used]))


def _diagonal(array: Any, labels: list[int]) -> _Term:
    """The view in which no label is repeated."""
    distinct = list(dict.fromkeys(labels))
    if len(distinct) < len(labels):
        numbers = [distinct.index(label) for label in labels]
        array = array._viewed(lambda each: np.einsum(each, numbers, list(range(len(distinct)))))
    return _Term(array, distinct)


def _contracted(terms: list[_Term], output: Sequence[int], dtype: DType) -> Any:
    """A new array: the product of the terms, summed over the labels that the output lacks."""
    extents = _extents(terms)
    leave_to_numpy_if_small(math.prod(extents.values()), *(term.array for term in terms))
    terms = [_without_broadcast_axes(term, extents, dtype) for term in terms]

    def needed_beyond(*chosen: int) -> set[int]:
        others = (term.labels for n, term in enumerate(terms) if n not in chosen)
        return set(output).union(*others)

    def size_of_product(pair: tuple[int, int]) -> int:
        labels = needed_beyond(*pair) & {*terms[pair[0]].labels, *terms[pair[1]].labels}
        return math.prod(extents[label] for label in labels)

    if len(terms) == 1:
        return _summed(terms[0], output).arranged(output).astype(dtype)
    terms = [_summed(term, needed_beyond(n)) for n, term in enumerate(terms)]
    while len(terms) > 1:
        first, second = min(itertools.combinations(range(len(terms)), 2), key=size_of_product)
        terms[first] = _product(terms[first], terms[second], needed_beyond(first, second), extents)
        del terms[second]
    return terms[0].arranged(output).astype(dtype, copy=False)


def _extents(terms: list[_Term]) -> dict[int, int]:
    extents: dict[int, int] = {}
    for array, labels in terms:
        for label, extent in zip(labels, array.shape):
            known = extents.get(label, 1)
            if 1 not in (known, extent) and known != extent:
                raise ValueError(f"axes of lengths {known} and {extent} have the same subscript")
            extents[label] = max(known, extent)
    return extents


def _without_broadcast_axes(term: _Term, extents: dict[int, int], dtype: DType) -> _Term:
    array, labels = term
    stretched = tuple(n for n, label in enumerate(labels) if array.shape[n] != extents[label])
    array = array.squeeze(stretched) if stretched else array
    kept = [label for n, label in enumerate(labels) if n not in stretched]
    return _Term(array.astype(dtype, copy=False), kept)


def _summed(term: _Term, needed: Collection[int]) -> _Term:
    axes = tuple(n for n, label in enumerate(term.labels) if label not in needed)
    if not axes:
        return term
    total = term.array.sum(axes, computed_as(term.array.dtype))
    return _Term(total, [label for label in term.labels if label in needed])


def _product(left: _Term, right: _Term, needed: set[int], extents: dict[int, int]) -> _Term:
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in needed]
    summed = [label for label in shared if label not in needed]
    rows = [label for label in left.labels if label not in shared]
    columns = [label for label in right.labels if label not in shared]
    height, depth, width = (math.prod(extents[n] for n in each) for each in (rows, summed, columns))
    labels = [*batch, *rows, *columns]
    if min(height, depth, width) == 1:  # Nothing is reused, so one fused pass is as good as tiles.
        every = [*labels, *summed]
        wide = computed_as(np.result_type(left.array.dtype, right.array.dtype))
        products = np.multiply(left.arranged(every), right.arranged(every), dtype=wide)
        return _summed(_Term(products, every), labels)
    stack = [extents[label] for label in batch]
    matrices = np.matmul(
        left.arranged([*batch, *rows, *summed]).reshape(*stack, height, depth),
        right.arranged([*batch, *summed, *columns]).reshape(*stack, depth, width),
    )
    return _Term(matrices.reshape([extents[label] for label in labels]), labels)
