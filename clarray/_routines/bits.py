"""Packing bits into bytes, and unpacking them."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.shell import NoKernel
from clarray._routines.operands import along, on_one_device, prefer_numpy_on_cpu
from clarray._routines.registry import implements, in_numpy_if_small

__all__ = ["packbits", "unpackbits"]

_LITTLE = np.uint8(1) << np.arange(8, dtype=np.uint8)
_BIT_VALUES = {"little": _LITTLE, "big": _LITTLE[::-1].copy()}


@implements(np.packbits)
@in_numpy_if_small
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    source, axis = _operand(a, axis, bitorder)
    if source.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    prefer_numpy_on_cpu(source)  # One vector instruction there packs many bits.
    bits = _lengthened(source.astype(bool, copy=False), axis, -source.shape[axis] % 8)
    octets = bits.reshape(*bits.shape[:axis], -1, 8, *bits.shape[axis + 1 :])
    packed = (octets * _values_after(axis, source, bitorder)).sum(axis + 1, np.uint8)
    return _in_order_of(source, packed)


@implements(np.unpackbits)
@in_numpy_if_small
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    source, axis = _operand(a, axis, bitorder)
    if source.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    length = 8 * source.shape[axis]
    count = length if count is None else operator.index(count)
    if count < -length:
        raise ValueError("-count larger than number of elements")
    octets = np.expand_dims(source, axis + 1) & _values_after(axis, source, bitorder) != 0
    bits = octets.astype(np.uint8).reshape(*source.shape[:axis], length, *source.shape[axis + 1 :])
    if count < length:
        return _in_order_of(source, bits[along(axis, stop=count)].copy("K"))
    return _in_order_of(source, _lengthened(bits, axis, count - length))


def _operand(a: Any, axis: Any, bitorder: Any) -> tuple[Any, int]:
    (source,) = on_one_device(a)
    if bitorder not in tuple(_BIT_VALUES) or isinstance(axis, bool):
        raise NoKernel  # NumPy takes some abbreviations, and has the errors.
    if axis is None or not source.ndim:
        source = source.reshape(-1)
    return source, normalize_axis_index(0 if axis is None else axis, source.ndim)


def _in_order_of(source: Any, result: Any) -> Any:
    return result.astype(np.uint8, "F" if source.flags.fnc else "C", copy=False)


def _values_after(axis: int, source: Any, bitorder: str) -> Any:
    """Each bit's value, along a new axis that follows this one."""
    return _BIT_VALUES[bitorder].reshape(8, *(1,) * (source.ndim - axis - 1))


def _lengthened(bits: Any, axis: int, zeros: int) -> Any:
    widths = [(0, zeros if each == axis else 0) for each in range(bits.ndim)]
    return np.pad(bits, widths) if zeros else bits
