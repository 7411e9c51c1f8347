"""The standard set of work, for a process that has none of its own to tune."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._engine.control import synchronize
from clarray._routines.creation import empty
from clarray._runtime.device import Device

_CPU_SIDE, _GPU_SIDE = 2048, 8192
_PROGRAMS: list[Callable[[Any, Any], Any]] = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a * 2,
    lambda a, b: a + b[0],
    lambda a, b: a > b,
    lambda a, b: np.exp(a),
    lambda a, b: a.astype(np.float16),
    lambda a, b: a.T.copy(),
    lambda a, b: a.sum(),
    lambda a, b: a.sum(axis=0),
    lambda a, b: a.sum(axis=1),
    lambda a, b: a.max(),
    lambda a, b: a.argmax(axis=1),
    lambda a, b: a[: len(a) // 2] @ b[:, : len(b) // 2] if a.device.target.is_gpu else None,
]


def run_samples(device: Device) -> None:
    """Run common operations on large matrices, so that their kernels are generated."""
    side = _GPU_SIDE if device.kind == "gpu" else _CPU_SIDE
    while side**2 * 8 > device.queue.pool.capacity // 16:
        side //= 2
    for dtype in (np.float32, np.float64)[: 1 + device.target.has_float64]:
        a, b = (empty((side, side), dtype, device=device) for _ in range(2))
        a[...] = b[...] = 1
        for program in _PROGRAMS:
            synchronize()
            result = program(a, b)  # Work whose result has been dropped is never run.
            synchronize()
            del result
