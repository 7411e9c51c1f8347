"""Time import, transfers, quantization and layout conversion, each beside its peer or its limit.

    python benchmarks/memory.py                       # on a CPU, beside NumPy
    python benchmarks/memory.py --elements 256000000  # on a GPU, beside CuPy and a device copy

Each figure is the median wall time of warm calls, each of which ends with its result complete.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

import clarray
from clarray import layouts

TRANSFER_BYTES = 256_000_000
IMPORT_BYTES = 1 << 30
SIDE = 224


def seconds(work: Callable[[], Any], repeats: int = 9) -> float:
    times = []
    for _ in range(repeats + 2):
        start = time.perf_counter()
        result = work()
        clarray.synchronize()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times[2:])


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def time_import() -> None:
    memory = clarray.shared_empty(IMPORT_BYTES, "u1")
    took, before = seconds(lambda: clarray.import_(memory)), resident_bytes()
    array = clarray.import_(memory)
    grown = resident_bytes() - before
    print(f"import {array.nbytes:,} bytes: {took * 1e3:.3f} ms, {grown:,} more bytes resident")


def time_transfers() -> None:
    import cupy

    data = np.random.default_rng(0).random(TRANSFER_BYTES // 4, "f4")
    out, pinned = np.ones_like(data), clarray.shared_empty(data.shape, data.dtype)
    pinned[...] = data
    ours, theirs = clarray.asarray(data), cupy.asarray(data)

    def waited(work: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: (work(), cupy.cuda.Device().synchronize())

    rows = {
        "up, to a new array": (lambda: clarray.asarray(data), lambda: cupy.asarray(data)),
        "up, copy_in": (lambda: ours.copy_in(data), lambda: theirs.set(data)),
        "down, to a new array": (ours.to_numpy, theirs.get),
        "down, copy_out": (lambda: ours.copy_out(out), lambda: theirs.get(out=out)),
        "up, shared_empty": (lambda: ours.copy_in(pinned), None),
        "down, shared_empty": (lambda: ours.copy_out(pinned), None),
    }
    for title, (work, peer) in rows.items():
        rate = data.nbytes / seconds(work) / 1e9
        line = f"{title:32} {rate:7.1f} GB/s"
        if peer is not None:
            peer_rate = data.nbytes / seconds(waited(peer)) / 1e9
            line += f"   CuPy {peer_rate:5.1f} GB/s {rate / peer_rate:6.2f}x"
        print(line)


def quantized_in_numpy(x: Any, scale: Any, zero_point: int, dtype: str) -> Any:
    limits = np.iinfo(dtype)
    return np.clip(np.rint(x / scale) + zero_point, limits.min, limits.max).astype(dtype)


def packed_in_numpy(x: Any, axes: tuple[int, ...], dtype: str) -> Any:
    spare = -x.shape[-1] % 4
    padded = np.pad(x, [(0, 0)] * 3 + [(0, spare)]) if spare else x
    return padded.reshape(*x.shape[:3], -1, 4).transpose(axes).astype(dtype, order="C")


def conversions(elements: int) -> Iterator[tuple[str, Any, Callable[[Any], Any], Any]]:
    """A title, the input, the work, and the same work as a NumPy expression on a host input."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((elements // 4096, 4096), "f4")
    scale, scales = np.float32(0.02), rng.uniform(0.01, 0.03, len(values)).astype("f4")
    x = clarray.asarray(values)
    for title, dtype, parameters in [
        ("qasymm8", clarray.qasymm8(scale, 128), (scale, 128, "u1")),
        ("qsymm16", clarray.qsymm16(scale), (scale, 0, "i2")),
        ("per channel", clarray.qsymm8_per_channel(scales, 0), (scales[:, None], 0, "i1")),
    ]:
        yield (
            f"quantize {title}",
            x,
            lambda a, dtype=dtype: a.astype(dtype),
            lambda a, p=parameters: quantized_in_numpy(a, *p),
        )
        yield (
            f"dequantize {title}",
            x.astype(dtype),
            lambda a: a.dequantize(),
            lambda a, p=parameters: (a.astype("f4") - p[1]) * p[0],
        )
    for channels in (3, 32):
        shape = (max(elements // (SIDE * SIDE * channels), 1), SIDE, SIDE, channels)
        images = clarray.asarray(np.resize(values, shape))
        yield (
            f"NHWC to NCHW, C={channels}",
            images,
            lambda a: layouts.convert(a, "NHWC", "NCHW"),
            lambda a: a.transpose(0, 3, 1, 2).copy(),
        )
        yield (
            f"NCHW to NHWC, C={channels}",
            layouts.convert(images, "NHWC", "NCHW"),
            lambda a: layouts.convert(a, "NCHW", "NHWC"),
            lambda a: a.transpose(0, 2, 3, 1).copy(),
        )
        for name, axes in [("PHWC4", (0, 3, 1, 2, 4)), ("DHWC4", (3, 1, 2, 0, 4))]:
            yield (
                f"NHWC to {name} float16, C={channels}",
                images,
                lambda a, name=name: layouts.convert(a, "NHWC", name, "f2"),
                lambda a, axes=axes: packed_in_numpy(a, axes, "f2"),
            )
        yield (
            f"PHWC4 float16 to NHWC, C={channels}",
            layouts.convert(images, "NHWC", "PHWC4", "f2"),
            lambda a, c=channels: layouts.convert(a, "PHWC4", "NHWC", "f4", channels=c),
            lambda a, c=channels: (
                a.transpose(0, 2, 3, 1, 4).reshape(len(a), SIDE, SIDE, -1)[..., :c].astype("f4")
            ),
        )


def copy_bandwidth(nbytes: int) -> float:
    """Bytes read plus bytes written per second, by the driver's own copy."""
    source, target = (
        clarray.ones(nbytes, "u1").to_pyopencl(),
        clarray.ones(nbytes, "u1").to_pyopencl(),
    )
    return (
        2 * nbytes / seconds(lambda: cl.enqueue_copy(source.queue, target.data, source.data).wait())
    )


def time_conversions(elements: int, is_gpu: bool) -> None:
    limit = copy_bandwidth(elements * 4)
    print(f"{'device copy':32} {limit / 1e9:7.1f} GB/s")
    for title, source, work, in_numpy in conversions(elements):
        took = seconds(lambda: work(source))  # noqa: B023
        rate = (source.nbytes + work(source).nbytes) / took
        line = (
            f"{title:32} {rate / 1e9:7.1f} GB/s {rate / limit:5.0%} of a copy {took * 1e3:8.3f} ms"
        )
        if not is_gpu:
            on_host = getattr(source, "codes", source).to_numpy()
            line += f" {seconds(lambda: in_numpy(on_host), 3) / took:6.1f}x NumPy"  # noqa: B023
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--elements", type=int, default=16_000_000)
    device = clarray.default_device()
    print(device)
    time_import()
    if device.kind == "gpu":
        time_transfers()
    time_conversions(parser.parse_args().elements, device.kind == "gpu")


if __name__ == "__main__":
    main()
