"""ClArray's methods that come from an inference runtime's tensor handles, not from NumPy."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np

from clarray._core import exports, imports, packing, views
from clarray._core.copies import Copy, Transfer
from clarray._core.shell import Shell
from clarray._dtypes import FLOAT32, NDArray
from clarray._runtime import interop

# DLPack's device types.
_DL_CPU, _DL_OPENCL = 1, 4


class Memory(Shell):
    __slots__ = ()

    def import_(
        self,
        memory: Any,
        source: str | None = None,
        *,
        offset: int = 0,
        size: int | None = None,
        queue: Any = None,
    ) -> Self:
        """Bind this array, from `empty` or an earlier import, to `memory`. Its views follow.

        The arguments are those of `clarray.import_`.
        """
        request = imports.Request(offset=operator.index(offset), size=size, queue=queue)
        imports.bind(self.handle, memory, source, request)
        return self

    def map(self) -> AbstractContextManager[NDArray]:
        """In `with x.map() as a:`, `a` is an ndarray over x. Its writes are in x afterwards."""
        if self.is_scalar:
            raise TypeError("a scalar has no memory to map")
        return exports.mapped(self.handle)

    def _shared(self) -> NDArray:
        if self.is_scalar:
            raise ValueError("a scalar cannot be seen as an array without a copy")
        return exports.shared(self.handle)

    def subtensor(
        self: Any, shape: Sequence[int], origin: Sequence[int], extend_parent: bool = False
    ) -> Any:
        """The view of this shape that begins at `origin`. It must lie within this array.

        With `extend_parent`, an array that has no contents yet grows to hold it.
        """
        extents, starts = (tuple(map(operator.index, each)) for each in (shape, origin))
        if not len(extents) == len(starts) == self.ndim or min(extents + starts, default=0) < 0:
            raise ValueError(
                f"shape {extents} and origin {starts} need {self.ndim} numbers each, all >= 0"
            )
        needed = tuple(map(max, self.shape, map(operator.add, starts, extents)))
        if needed != self.shape:
            if not extend_parent:
                raise IndexError(
                    f"shape {extents} at origin {starts} is outside shape {self.shape}"
                )
            if self.is_quantized:
                self.dtype.fitted(needed)
            views.grow(self.handle, needed)
        return self[(*(slice(start, start + n) for start, n in zip(starts, extents)), ...)]

    def copy_in(
        self,
        host: Any,
        blocking: bool = True,
        *,
        layout: str | None = None,
        device_layout: str = "NHWC",
    ) -> Transfer | None:
        """Fill this array from host data of the same shape.

        Floats convert between widths, and integers if every value fits. With `layout`, the host
        data is in that layout and this array in `device_layout`. With `blocking=False`, leave the
        host data alone until the returned transfer's `wait()`.
        """
        events = Copy.checked(host, self, _layouts(layout, device_layout)).run(blocking)
        return None if blocking else Transfer(events)

    def copy_out(
        self,
        out: Any = None,
        blocking: bool = True,
        *,
        layout: str | None = None,
        device_layout: str = "NHWC",
    ) -> Any:
        """Copy this array into `out`, or into a new ndarray, and return that. See `copy_in`."""
        layouts = _layouts(layout, device_layout)
        if out is None:
            shape = self.handle.shape
            if layouts is not None:
                sizes = packing.extents(shape, device_layout)
                shape = packing.shape_in(layouts[0], sizes, min(len(shape), 4))
            out = np.empty(shape, FLOAT32 if self.is_quantized else self.handle.dtype)
        events = Copy.checked(self, out, layouts and layouts[::-1]).run(blocking)
        return out if blocking else Transfer(events, out)

    def to_pyopencl(self, queue: Any = None) -> Any:
        """A `pyopencl.array.Array` over this array's buffer, for running your own kernels.

        From now on work on this array is not deferred, and waits for what is in `queue`.
        """
        interop.check_context(self.handle.device, queue)
        if self.is_scalar:
            raise TypeError("a scalar has no memory to share")
        self.handle.buffer  # noqa: B018 (exposes it for good)
        assert self.handle.storage is not None
        return interop.export_array(self.handle.storage, self.handle.layout, queue)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DL_CPU if exports.can_share(self.handle) else _DL_OPENCL), 0

    def __dlpack__(
        self: Any,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Export to the host: the memory itself where it is shared, and otherwise a copy."""
        is_on_host = exports.can_share(self.handle)
        if tuple(dl_device or self.__dlpack_device__()) != (_DL_CPU, 0):
            raise BufferError(
                "DLPack can't carry an OpenCL context, so clarray exports only to the CPU: "
                'ask for device="cpu", or use to_pyopencl()'
            )
        can_share = is_on_host and not (self.is_quantized or self.is_scalar)
        if copy is False and not can_share:
            raise BufferError("this array's values can't be exported without a copy")
        is_copy = bool(copy) or not can_share
        array = self.to_numpy() if is_copy else self._shared()
        # NumPy sets DLPack's flag for a copy only on one that it makes itself.
        return array.__dlpack__(stream=stream, max_version=max_version, copy=is_copy)


def _layouts(host: str | None, device: str) -> tuple[str, str] | None:
    if host is None and device == "NHWC":
        return None
    return host or "NHWC", device
