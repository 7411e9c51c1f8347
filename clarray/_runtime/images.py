"""OpenCL images, filled from and read into buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from clarray._dtypes import DType
from clarray._runtime.device import Device
from clarray._runtime.storage import Storage

if TYPE_CHECKING:
    import pyopencl as cl

_CHANNEL_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}
_CHANNEL_TYPES = {
    "float16": "HALF_FLOAT",
    "float32": "FLOAT",
    **{f"int{bits}": f"SIGNED_INT{bits}" for bits in (8, 16, 32)},
    **{f"uint{bits}": f"UNSIGNED_INT{bits}" for bits in (8, 16, 32)},
}
# For each kind of image, the device's limit on each of its extents.
_LIMITS = {
    "IMAGE1D_BUFFER": ("image_max_buffer_size",),
    "IMAGE2D": ("image2d_max_width", "image2d_max_height"),
    "IMAGE2D_ARRAY": ("image2d_max_width", "image2d_max_height", "image_max_array_size"),
    "IMAGE3D": ("image3d_max_width", "image3d_max_height", "image3d_max_depth"),
}


def create(
    device: Device, kind: str, extents: tuple[int, ...], lanes: int, dtype: DType
) -> tuple[cl.Image, cl.Buffer | None]:
    """An unwritten image. Its extents are in texels, width first.

    An image buffer comes with its buffer, which the caller must keep: not every driver does.
    """
    import pyopencl as cl

    if not device.cl_device.image_support:
        raise ValueError(f"{device} has no images")
    if dtype.name not in _CHANNEL_TYPES:
        raise TypeError(f"an image holds one of {', '.join(_CHANNEL_TYPES)}, not {dtype}")
    limits = tuple(getattr(device.cl_device, name) for name in _LIMITS[kind])
    if not all(0 < extent <= limit for extent, limit in zip(extents, limits)):
        raise ValueError(f"{device} takes {kind} extents from 1 to {limits}, not {extents}")
    context, flags = device.queue.context, cl.mem_flags.READ_WRITE
    type_code = getattr(cl.mem_object_type, kind)
    texel = cl.ImageFormat(
        getattr(cl.channel_order, _CHANNEL_ORDERS[lanes]),
        getattr(cl.channel_type, _CHANNEL_TYPES[dtype.name]),
    )
    if texel not in cl.get_supported_image_formats(context, flags, type_code):
        raise ValueError(f"{device} has no {kind} with {lanes} channels of {dtype}")
    buffer = None
    if kind == "IMAGE1D_BUFFER":
        buffer = cl.Buffer(context, flags, extents[0] * lanes * dtype.itemsize)
    image: cl.Image = cl.create_image(
        context, flags, texel, extents, is_array=kind == "IMAGE2D_ARRAY", buffer=buffer
    )
    return image, buffer


def copy(
    storage: Storage, texels: cl.Image | cl.Buffer, extents: tuple[int, ...], to_image: bool
) -> None:
    """Copy all of an image's texels, which lie row by row in the storage, and wait for that.

    pyopencl can't copy an image buffer, so for one of those give its buffer.
    """
    import pyopencl as cl

    storage.check_host_access()  # An image is not protected memory.
    queue, buffer = storage.device.queue, storage.allocated().buffer
    ends: Any = (texels, buffer) if to_image else (buffer, texels)
    where: Any = {"offset": 0, "origin": (0,) * len(extents), "region": extents}
    if not isinstance(texels, cl.Image):
        where = {"byte_count": storage.nbytes}
    with storage.device.lock:
        queue.track(cl.enqueue_copy(queue.commands, *ends, **where))
    queue.wait()
