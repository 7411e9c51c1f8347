"""Importing this makes ClArray a chunk type of Dask's. It needs `dask[array]`.

Chunks travel as pickles, whose data `distributed` sends out of band with no further copy.
"""

# Dask is optional, and only partly annotated.
# mypy: disable-error-code="import-not-found, no-untyped-call"

from collections.abc import Mapping
from typing import Any

import numpy as np
from dask.array import dispatch, register_chunk_type
from dask.sizeof import sizeof
from dask.tokenize import normalize_token

from clarray._core.array import ClArray
from clarray._routines.creation import empty

__all__ = ["local_cluster"]

_LOOPBACK = "127.0.0.1"


def local_cluster(*devices: str | Mapping[str, str], threads_per_worker: int = 1) -> Any:
    """A `distributed` cluster on loopback, with no dashboard and one process for each device.

    A device is a value for `CLARRAY_DEVICE`, or else the environment variables that pick it.
    """
    from distributed import Nanny, Scheduler, SpecCluster

    if not devices:
        raise ValueError("local_cluster needs a device for each worker, such as 'gpu' or 'cpu'")
    # Without a dashboard each process still serves its health and metrics at that address.
    private = {"host": _LOOPBACK, "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}

    def worker(device: str | Mapping[str, str]) -> dict[str, Any]:
        env = {"CLARRAY_DEVICE": device} if isinstance(device, str) else dict(device)
        options = {"env": env, "nthreads": threads_per_worker, "preload": [__name__], **private}
        return {"cls": Nanny, "options": options}

    scheduler = {"cls": Scheduler, "options": {"port": 0, **private}}
    return SpecCluster(dict(enumerate(map(worker, devices))), scheduler)


def _token(x: ClArray) -> Any:
    """What names a chunk in a graph. The default would pickle it several times."""
    data = x.codes if x.is_quantized else x  # type: ignore[attr-defined]
    return "clarray", x.is_scalar, normalize_token(x.dtype), normalize_token(data.to_numpy())


register_chunk_type(ClArray)
normalize_token.register(ClArray, _token)
sizeof.register(ClArray, lambda x: x.nbytes)
dispatch.empty_lookup.register(ClArray, empty)
dispatch.to_numpy_dispatch.register(ClArray, lambda x, **options: x.to_numpy())
dispatch.percentile_lookup.register(ClArray, dispatch.percentile_lookup.dispatch(np.ndarray))
