"""Standardise a table that is spread over two worker processes, each with its own device.

    python examples/dask_cluster.py [DEVICE ...]

A device is named as in `CLARRAY_DEVICE`: `nvidia cpu` uses a GPU and the CPU together. By default
two workers each open the default device.
"""

import os
import sys

import dask.array as da
import numpy as np
from distributed import Client

import clarray
import clarray.dask

ROWS, COLUMNS, CHUNKS = 400_000, 16, 8


def outliers(table: da.Array) -> da.Array:
    """How many entries of each column lie over three standard deviations from its mean."""
    scores = (table - table.mean(axis=0)) / table.std(axis=0)
    return (abs(scores) > 3).sum(axis=0)


def report() -> str:
    return f"{clarray.default_device()}, {clarray.stats().kernels_launched} kernels launched"


def main() -> None:
    devices = sys.argv[1:] or [os.environ.get("CLARRAY_DEVICE", "")] * 2
    on_host = da.random.default_rng(0).normal(
        size=(ROWS, COLUMNS), chunks=(ROWS // CHUNKS, COLUMNS)
    )
    with clarray.dask.local_cluster(*devices) as cluster, Client(cluster) as client:
        # Each chunk is made in a worker, and goes to that worker's device.
        table = on_host.map_blocks(clarray.asarray).persist()
        counts = outliers(table).compute()
        if not np.array_equal(counts.to_numpy(), outliers(on_host).compute()):
            sys.exit("the counts differ from NumPy's")
        print(f"Outliers  {counts}, equal to NumPy's")
        for number, line in enumerate(client.run(report).values()):
            print(f"Worker {number}  {line}")


if __name__ == "__main__":
    main()
