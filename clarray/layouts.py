"""Converting tensors between the layouts that inference runtimes use, and to OpenCL images.

| Layout | Shape, with D = ceil(C / 4) |
|---|---|
| NHWC | (B, H, W, C); ranks 1, 2 and 3 are B, BC and BWC |
| NCHW | (B, C, H, W); ranks 1, 2 and 3 are B, BC and BCW |
| PHWC4 | (B, D, H, W, 4) |
| DHWC4 | (D, H, W, B, 4) |
| HDWC4 | (H, D, W, B, 4) |
"""

import operator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any

from clarray._core import packing
from clarray._core.array import ClArray
from clarray._core.copies import Copy
from clarray._core.repeating import repeatable
from clarray._layout import Shape
from clarray._quantization import QuantizedDType
from clarray._rounding import ceil_div
from clarray._routines.creation import asarray, empty, to_be_filled
from clarray._runtime import images
from clarray._runtime.device import Device

__all__ = ["IMAGE_STORAGES", "LAYOUTS", "Image", "convert", "from_image", "to_image"]

LAYOUTS = tuple(packing.AXES)
# For each storage: the kind of image, its texels' layout, and the axes in each of its extents.
_STORAGES = {
    "image_buffer": ("IMAGE1D_BUFFER", "DHWC4", ("DHWB",)),
    "texture_2d": ("IMAGE2D", "HDWC4", ("WB", "HD")),
    "single_texture_2d": ("IMAGE2D", "HDWC4", ("WB", "H")),
    "texture_array": ("IMAGE2D_ARRAY", "DHWC4", ("WB", "H", "D")),
    "texture_3d": ("IMAGE3D", "DHWC4", ("WB", "H", "D")),
}
IMAGE_STORAGES = tuple(_STORAGES)


def convert(
    x: Any, source: str, target: str, dtype: Any = None, *, channels: int | None = None
) -> ClArray:
    """A new array with x, which is in layout `source`, in layout `target`, cast as by `astype`.

    A packed tensor does not tell how many of its last four channels are spare, so to unpack one
    give `channels`.
    """
    channels = None if channels is None else operator.index(channels)
    return _converted(asarray(x), source, target, dtype, channels)


@repeatable
def _converted(array: Any, source: str, target: str, dtype: Any, channels: int | None) -> ClArray:
    shape = _shape_in(target, array.shape, source, channels)
    if dtype is None:
        dtype = _carried_over(array.dtype, array.ndim, source, target)
    result = to_be_filled(array.device, shape, dtype)
    Copy.casting(array, result, (source, target)).run()
    return result


@lru_cache(maxsize=256)
def _shape_in(target: str, shape: Shape, source: str, channels: int | None) -> Shape:
    sizes = packing.extents(shape, source)
    if channels is not None:
        is_possible = ceil_div(channels, packing.LANES) == sizes["D"] and packing.is_packed(source)
        if channels != sizes["C"] and not is_possible:
            raise ValueError(f"{source} shape {shape} does not have {channels} channels")
        sizes["C"] = channels
    return packing.shape_in(target, sizes, min(len(shape), 4))


@dataclass(frozen=True)
class Image:
    """A tensor in an OpenCL image. `cl_image` is the pyopencl Image, to use in your own kernels."""

    cl_image: Any
    storage: str
    shape: Shape
    """Of the tensor, as NHWC."""
    dtype: Any
    """If it is quantized, the texels hold its codes, and its axis is one of `shape`."""
    device: Device
    cl_buffer: Any = None
    """The memory of an image buffer. Keep it, or this object, for as long as `cl_image`."""

    @property
    def _memory(self) -> Any:
        return self.cl_image if self.cl_buffer is None else self.cl_buffer


def to_image(x: Any, storage: str, dtype: Any = None, *, layout: str = "NHWC") -> Image:
    """Put a tensor that is in `layout` into a new image, cast as by `x.astype(dtype)`."""
    if storage not in _STORAGES:
        raise ValueError(f"storage must be one of {', '.join(_STORAGES)}, not {storage!r}")
    array = asarray(x)
    shape = packing.shape_in("NHWC", packing.extents(array.shape, layout), min(array.ndim, 4))
    if not array.size:
        raise ValueError(f"an image can't be empty, as shape {array.shape} is")
    dtype = array.dtype if dtype is None else dtype
    if _is_per_channel(dtype):  # Texels may split the channel axis, so only the codes go there.
        quantized: Any = array.astype(dtype, copy=False)
        dtype = _carried_over(quantized.dtype, array.ndim, layout, "NHWC")
        return replace(to_image(quantized.codes, storage, layout=layout), dtype=dtype)
    texels, extents = _texels(storage, shape, dtype, array.device)
    kind = _STORAGES[storage][0]
    lanes, stored = texels.shape[-1], texels.handle.dtype
    cl_image, cl_buffer = images.create(array.device, kind, extents, lanes, stored)
    image = Image(cl_image, storage, shape, texels.dtype, array.device, cl_buffer)
    tensor, texel_layout = _as_tensor(texels, storage)
    Copy.casting(array, tensor, (layout, texel_layout)).run()
    images.copy(texels.handle.settled(), image._memory, extents, to_image=True)
    return image


def from_image(image: Image, dtype: Any = None, *, layout: str = "NHWC") -> ClArray:
    """The tensor in an image, as a new array in `layout`, cast to `dtype`."""
    if _is_per_channel(image.dtype):
        codes = from_image(replace(image, dtype=image.dtype.storage))
        return convert(codes.view(image.dtype), "NHWC", layout, dtype)
    texels, extents = _texels(image.storage, image.shape, image.dtype, image.device)
    images.copy(texels.handle.settled(), image._memory, extents, to_image=False)
    shape = packing.shape_in(layout, packing.extents(image.shape, "NHWC"), len(image.shape))
    result = empty(shape, image.dtype if dtype is None else dtype, device=image.device)
    tensor, texel_layout = _as_tensor(texels, image.storage)
    Copy.casting(tensor, result, (texel_layout, layout)).run()
    return result


def _texels(storage: str, shape: Shape, dtype: Any, device: Device) -> tuple[ClArray, Shape]:
    """A blank array that is laid out as the image's texels are, and the image's extents."""
    _, layout, extents = _STORAGES[storage]
    sizes = packing.extents(shape, "NHWC")
    if storage == "single_texture_2d":
        if sizes["C"] > packing.LANES:
            raise ValueError(f"a single texture holds at most 4 channels, not {sizes['C']}")
        sizes["4"] = packing.LANES if sizes["C"] == 3 else sizes["C"]  # No device has RGB texels.
    texels = empty(packing.shape_in(layout, sizes), dtype, device=device)
    assert texels.handle.storage is not None
    texels.handle.storage.allocated()  # A small array would otherwise move to the host.
    return texels, tuple(prod(sizes[axis] for axis in axes) for axes in extents)


def _as_tensor(texels: ClArray, storage: str) -> tuple[ClArray, str]:
    """The texels as a tensor, and its layout. Those of one or two channels aren't packed."""
    if texels.shape[-1] == packing.LANES:
        return texels, _STORAGES[storage][1]
    return texels[:, 0].transpose(2, 0, 1, 3), "NHWC"


def _is_per_channel(dtype: Any) -> bool:
    return isinstance(dtype, QuantizedDType) and dtype.axis is not None


def _carried_over(dtype: Any, rank: int, source: str, target: str) -> Any:
    """The dtype of a tensor of this rank, with any channel axis moved to its place in `target`."""
    if not _is_per_channel(dtype):
        return dtype
    axis = packing.axes_of(source, rank)[dtype.axis]
    axes = packing.axes_of(target, 5 if packing.is_packed(target) else min(rank, 4))
    if axis not in axes:
        raise ValueError(
            f"converting {source} to {target} splits the channel axis of a {dtype.name} array: "
            "give another dtype, or convert its codes"
        )
    return replace(dtype, axis=axes.index(axis))
