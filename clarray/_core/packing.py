"""Moving a tensor between the layouts of images and feature maps.

Each layout is a transposed view of (batch, height, width, channel), or for the packed ones of
(batch, height, width, slice, lane), where channel = 4 * slice + lane and spare lanes are zero.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from clarray._core import primitives
from clarray._core.handle import Handle
from clarray._core.shell import borrow
from clarray._dtypes import NDArray
from clarray._layout import Shape
from clarray._rounding import ceil_div
from clarray._runtime.device import Device

LANES = 4
AXES = {"NHWC": "BHWC", "NCHW": "BCHW", "PHWC4": "BDHW4", "DHWC4": "DHWB4", "HDWC4": "HDWB4"}
_LOW_RANKS = {1: "B", 2: "BC", 3: "BWC"}


def is_packed(layout: str) -> bool:
    if layout not in AXES:
        raise ValueError(f"layout must be one of {', '.join(AXES)}, not {layout!r}")
    return "4" in layout


def axes_of(layout: str, rank: int) -> str:
    """An unpacked layout of lower rank has only some of the axes, in the same order."""
    if not is_packed(layout) and rank in _LOW_RANKS:
        return "".join(axis for axis in AXES[layout] if axis in _LOW_RANKS[rank])
    if rank != len(AXES[layout]):
        ranks = "rank 5" if is_packed(layout) else "rank 1 to 4"
        raise ValueError(f"a {layout} tensor has {ranks}, not {rank}")
    return AXES[layout]


def extents(shape: Shape, layout: str) -> dict[str, int]:
    """The extent of each of B, H, W, and C or D."""
    found = dict.fromkeys("BHWC", 1) | dict(zip(axes_of(layout, len(shape)), shape))
    if is_packed(layout):
        if shape[-1] != LANES:
            raise ValueError(
                f"the last axis of a {layout} tensor has {LANES} lanes, not {shape[-1]}"
            )
        found["C"] = found["D"] * LANES
    return found | {"D": ceil_div(found["C"], LANES), "4": LANES}


def shape_in(layout: str, sizes: dict[str, int], rank: int = 4) -> Shape:
    return tuple(sizes[axis] for axis in axes_of(layout, 5 if is_packed(layout) else rank))


def check_match(shape: Shape, layout: str, other_shape: Shape, other_layout: str) -> None:
    own, other = extents(shape, layout), extents(other_shape, other_layout)
    axes = "BHWD" if is_packed(layout) or is_packed(other_layout) else "BHWC"
    if any(own[axis] != other[axis] for axis in axes):
        raise ValueError(
            f"{layout} shape {shape} does not match {other_layout} shape {other_shape}"
        )


def rearrange(source: Any, source_layout: str, target: Any, target_layout: str, zero: int) -> None:
    """Assign one ClArray to another of matching extents. Spare lanes get the value `zero`."""
    given, wanted = _canonical(source, source_layout), _canonical(target, target_layout)
    if given.ndim == wanted.ndim:
        wanted[...] = given
    elif given.ndim < wanted.ndim:
        channels, lanes = given.shape[-1], wanted.shape[-2] * LANES
        if channels < lanes:
            # Reading past the last channel wraps around, so one kernel can write every lane.
            repeated = given._wrap(primitives.cycled(given.handle, lanes))
            is_channel = _channel_mask(given.device, lanes, channels)
            given = np.where(given._wrap(is_channel), repeated, given.dtype.type(zero))
        wanted[...] = given.reshape(wanted.shape)
    else:
        slices, rest = divmod(wanted.shape[-1], LANES)
        full = given[..., :slices, :]
        if slices:
            wanted[..., : slices * LANES].reshape(full.shape, copy=False)[...] = full
        if rest:
            wanted[..., slices * LANES :] = given[..., slices, :rest]


def _canonical(array: Any, layout: str) -> Any:
    return array._viewed(_canonical_view(layout, array.ndim))


@cache
def _canonical_view(layout: str, rank: int) -> Callable[[NDArray], NDArray]:
    axes = axes_of(layout, rank)
    order = "BHWD4" if is_packed(layout) else "BHWC"
    present = [axes.index(axis) for axis in order if axis in axes]
    key = tuple(slice(None) if axis in axes else None for axis in order)
    return lambda each: each.transpose(present)[key]


@lru_cache(maxsize=16)
def _channel_mask(device: Device, lanes: int, channels: int) -> Handle:
    """Kept on the device, to spare every conversion a transfer."""
    mask = borrow(np.arange(lanes) < channels, device)
    mask.move_to_device()
    return mask
