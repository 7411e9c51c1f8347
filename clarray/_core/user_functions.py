"""A user's code, for one choice of dtypes and one device, dressed as a ufunc."""

from functools import lru_cache
from typing import Any

import numpy as np

from clarray._codegen.user_code import UserCode
from clarray._core import elementwise
from clarray._core.functions import common_dtype
from clarray._core.handle import Handle
from clarray._core.mirror import Mirror
from clarray._core.shell import borrow
from clarray._dtypes import FLOAT64, DType, NDArray
from clarray._engine.step import Step
from clarray._engine.tape import tape_of
from clarray._layout import broadcast_shapes, dense, layout_of
from clarray._runtime.device import Device
from clarray._runtime.errors import BuildError
from clarray._runtime.trials import failure_log


class UserFunction:
    nout = 1

    def __init__(self, code: UserCode, device: Device) -> None:
        self._code, self._device = code, device
        self._loop = (*code.operand_dtypes, code.result)
        if FLOAT64 in (*self._loop, code.generic) and not device.target.has_float64:
            raise TypeError(f"{code.name} would compute in float64, which {device} lacks")
        # A failure in a fused kernel would come late, and take other arrays with it.
        trial = code.trial(device.target)
        log = failure_log(device, trial)
        if log is not None:
            heading = f"{code.name} does not build for T = {code.generic} on {device}"
            raise BuildError(f"{heading}:\n{code.explain(log, trial)}")
        self.op = code.op(device.target)

    def resolve_dtypes(self, dtypes: tuple[Any, ...], casting: Any) -> tuple[DType, ...]:
        *inputs, out = dtypes
        result = self._code.result
        for source, target in [*zip(inputs, self._loop), (result, result if out is None else out)]:
            if not can_cast(source, target, casting):
                name = getattr(source, "__name__", source)
                raise TypeError(f"{self.op} cannot cast {name} to {target} by rule {casting!r}")
        return self._loop

    def __call__(
        self, *operands: Any, out: NDArray | None = None, casting: Any = None, order: Any = "K"
    ) -> NDArray:
        """The host tier's work. NumPy has no twin for it, so it goes to the device and back."""
        arrays = [np.asarray(x, dtype) for x, dtype in zip(operands, self._loop)]
        if out is None:
            modes: Any = [["readonly"]] * len(arrays) + [["writeonly", "allocate"]]
            walk = np.nditer([*arrays, None], ["zerosize_ok"], modes, self._loop, order)
            out = walk.operands[-1]  # Laid out as a ufunc's result is.
        if out.size:
            np.copyto(out, self._on_device(arrays), "unsafe")
        return out

    def _on_device(self, arrays: list[NDArray]) -> NDArray:
        shape = broadcast_shapes(*(array.shape for array in arrays))
        inputs = tuple(layout_of(array).packed().broadcast_to(shape) for array in arrays)
        layout = dense(self._code.result, shape)
        result = Handle.unwritten(self._device, layout)
        handles = [result, *(borrow(array, self._device) for array in arrays)]
        target, *sources = map(elementwise.kernel_source, handles)
        step = Step(self.op, shape, inputs, self._loop[:-1], layout.dtype, layout)
        tape_of(self._device).record(step, target, sources)
        return Mirror([result]).array(result)


user_function = lru_cache(maxsize=1024)(UserFunction)
"""One object for equal code, since steps and plans are cached by identity."""


def can_cast(source: DType | type, target: DType, casting: Any) -> bool:
    """As NumPy's, where the type of a Python number stands for a weak one."""
    return np.can_cast(
        common_dtype([source, target]) if type(source) is type else source, target, casting
    )
