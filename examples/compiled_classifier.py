"""Classify one small frame at a time with a compiled operator, beside CuPy or NumPy.

The network has two layers of int8 weights and 8-bit activations. Its weights are random: what
this shows is the time from a frame on the device to its probabilities.
"""

import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import clarray

FRAME, HIDDEN, CLASSES = (32, 32, 3), 128, 10
ACTIVATION_STEP = 6 / 255
FRAMES = 2000


def classify(frame: Any, mean: Any, spread: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    pixels = (frame.astype(np.float32) / 255 - mean) / spread
    hidden = pixels.transpose(2, 0, 1).reshape(-1) @ w1 + b1
    hidden = np.clip(np.rint(hidden / ACTIVATION_STEP), 0, 255) * ACTIVATION_STEP
    logits = hidden @ w2 + b2
    odds = np.exp(logits - logits.max())
    return odds / odds.sum()


def layer(rng: np.random.Generator, inputs: int, outputs: int) -> list[clarray.ClArray]:
    """Weights with a scale for each output, and a bias."""
    weights = rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32)
    codes = clarray.qsymm8_per_channel(np.abs(weights).max(axis=0) / 127, axis=1)
    return [clarray.asarray(weights, codes), clarray.asarray(rng.normal(0, 0.1, outputs), "f4")]


def microseconds(run: Callable[[], object], wait: Callable[[], object]) -> float:
    """The median time from a call to its finished result."""
    times = []
    for _ in range(FRAMES):
        start = time.perf_counter()
        run()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def main() -> None:
    rng = np.random.default_rng(0)
    frame = clarray.asarray(rng.integers(0, 256, FRAME, np.uint8))
    model = [clarray.asarray(x, "f4") for x in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
    model += layer(rng, frame.size, HIDDEN) + layer(rng, HIDDEN, CLASSES)

    op = clarray.compile(classify, frame, *model, constants=range(1, 7))
    op.prepare()
    odds = clarray.empty(CLASSES, np.float32)
    ours = microseconds(lambda: op(frame, *model, out=odds), clarray.synchronize)

    has_cupy = frame.device.kind == "gpu" and importlib.util.find_spec("cupy")
    peer = importlib.import_module("cupy" if has_cupy else "numpy")
    wait = peer.cuda.Device().synchronize if has_cupy else lambda: None
    arrays = [peer.asarray(x.to_numpy()) for x in (frame, *model)]  # Dequantized beforehand.
    theirs = microseconds(lambda: classify(*arrays), wait)

    # An activation on the edge between two codes may round either way.
    np.testing.assert_allclose(odds.to_numpy(), classify(*arrays).tolist(), rtol=0.02)
    print(op)
    print(f"clarray {ours:.1f} us, {peer.__name__} {theirs:.1f} us a frame: {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
