"""Choosing quantization parameters, and storing quantized arrays."""

import os
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.quantized import QuantizedArray
from clarray._dtypes import NDArray, checked
from clarray._quantization import FACTORIES, STORAGE, QuantizedDType
from clarray._routines.creation import asarray

__all__ = ["calibrate", "load_quantized", "save_quantized"]

_FORMAT_VERSION = 1


def calibrate(
    data: Any,
    kind: Any,
    *,
    axis: int | None = None,
    percentile: float = 100,
    rounding: str = "even",
) -> QuantizedDType:
    """The dtype of this kind (`clarray.qasymm8`, say, or its name) whose range just holds the data.

    The range always includes 0, and ignores NaNs and infinities. A `percentile` below 100 lets
    that share of the data set each end, and the rest saturate. `axis` is for the per-channel kind.
    """
    name = getattr(kind, "__name__", kind)
    if not isinstance(name, str) or name not in STORAGE:
        raise ValueError(f"kind must be one of {', '.join(STORAGE)}, not {kind!r}")
    if name.endswith("per_channel") == (axis is None):
        raise ValueError("qsymm8_per_channel needs an axis, and the other kinds take none")
    if not 50 <= percentile <= 100:
        raise ValueError(f"percentile must be from 50 to 100, not {percentile}")
    values: Any = asarray(data)
    if not values.size or values.dtype.kind == "c":
        raise ValueError("calibration needs some real data")
    values = values.astype(np.float32, copy=False)
    channel = None if axis is None else normalize_axis_index(axis, values.ndim)
    others = tuple(each for each in range(values.ndim) if each != channel)
    limits, is_symmetric = np.iinfo(STORAGE[name]), name.startswith("qsymm")
    low, high = _range(abs(values) if is_symmetric else values, others, percentile)

    scale = high / limits.max if is_symmetric else (high - low) / (limits.max - limits.min)
    # Data that is all zero fits any scale.
    scale = np.where(scale > 0, np.maximum(scale, np.finfo(np.float32).tiny), 1).astype(np.float32)
    zero_point = 0 if is_symmetric else min(int(np.rint(limits.min - low / scale)), limits.max)
    return _dtype(name, scale, zero_point, channel, rounding)


def save_quantized(file: Any, array: QuantizedArray) -> None:
    """Write the codes and the parameters to a path or a binary file, in NumPy's .npz format."""
    if not isinstance(array, QuantizedArray):
        raise TypeError("save_quantized takes a quantized array; save() takes any other")
    dtype, codes = array.dtype, array.codes.to_numpy()
    with open(file, "wb") if isinstance(file, str | os.PathLike) else nullcontext(file) as opened:
        np.savez(
            opened,
            clarray_quantized=_FORMAT_VERSION,
            codes=codes,
            kind=dtype.name,
            scale=np.array(dtype.scale, np.float32),
            zero_point=dtype.zero_point,
            axis=dtype.axis or 0,
            rounding=dtype.rounding,
        )


def load_quantized(file: Any, *, device: Any = None) -> QuantizedArray:
    """Read what `save_quantized` wrote. It runs no code from the file."""
    with open(file, "rb") if isinstance(file, str | os.PathLike) else nullcontext(file) as opened:
        try:
            codes, dtype = _read(opened)
        except MemoryError:
            raise
        except Exception as error:  # Damage shows as any of a dozen types, from zipfile or NumPy.
            raise ValueError(f"{file} is not a readable quantized array: {error}") from error
    return QuantizedArray.over(asarray(codes, device=device), dtype)


def _read(file: Any) -> tuple[NDArray, QuantizedDType]:
    with np.lib.npyio.NpzFile(file) as saved:
        # NumPy stops reading where a member's header says, which may be short of its checksum.
        if saved.zip is not None and (damaged := saved.zip.testzip()):
            raise ValueError(f"{damaged} is damaged")
        version = int(saved["clarray_quantized"])
        if version > _FORMAT_VERSION:
            raise ValueError(f"its format, version {version}, needs a newer clarray")
        name, rounding, codes = str(saved["kind"]), str(saved["rounding"]), saved["codes"]
        dtype = _dtype(name, saved["scale"], saved["zero_point"], int(saved["axis"]), rounding)
        if dtype.zero_point != saved["zero_point"]:
            raise ValueError(f"the zero point of {name} must be 0")
    if checked(codes.dtype) != dtype.storage:
        raise ValueError(f"the codes of {name} are {dtype.storage}, not {codes.dtype}")
    return codes, dtype.fitted(codes.shape)


def _dtype(
    name: str, scale: Any, zero_point: Any, axis: int | None, rounding: str
) -> QuantizedDType:
    second = [zero_point] if name.startswith("qasymm") else [axis] if "channel" in name else []
    return FACTORIES[name](scale, *second, rounding=rounding)


def _range(values: Any, axes: tuple[int, ...], percentile: float) -> tuple[Any, Any]:
    """The least and greatest values to represent, in float64 on the host."""
    if percentile == 100:
        finite = np.where(np.isfinite(values), values, 0)
        ends = [finite.min(axes), finite.max(axes)]
        del finite  # So that it is never stored.
    else:
        on_host = values.to_numpy().astype(np.float64)
        on_host[~np.isfinite(on_host)] = np.nan
        on_host = np.where(np.isnan(on_host).all(axes, keepdims=True), 0, on_host)
        ends = list(np.nanpercentile(on_host, [100 - percentile, percentile], axes))
    low, high = (np.asarray(end, np.float64) for end in ends)
    return np.minimum(low, 0), np.maximum(high, 0)
