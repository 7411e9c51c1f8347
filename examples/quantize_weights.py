"""Quantize a real model's weight matrices to 8 bits, and measure the error that it causes.

    pip install huggingface_hub safetensors
    python examples/quantize_weights.py [MODEL.safetensors]

By default it downloads sentence-transformers/all-MiniLM-L6-v2 (90 MB, Apache-2.0).
"""

import sys
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import clarray

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def relative_errors(weights: Any, quantized: Any) -> tuple[float, float]:
    """Root-mean-square error relative to the weights: over the matrix, and in its worst row."""
    noise, signal = ((quantized - weights) ** 2).sum(axis=1), (weights**2).sum(axis=1)
    worst = np.where(signal > 0, noise / np.maximum(signal, 1e-30), 0).max()
    return float(noise.sum() / signal.sum()) ** 0.5, float(worst) ** 0.5


def main() -> None:
    path = sys.argv[1] if len(sys.argv) > 1 else hf_hub_download(MODEL, "model.safetensors")
    matrices = {k: v for k, v in load_file(path).items() if v.ndim == 2 and v.dtype.kind == "f"}
    print(f"{'':48}{'one scale':>20}{'a scale per row':>20}")
    print(f"{'relative error of':48}" + f"{'matrix':>10}{'worst row':>10}" * 2)
    errors, before, after = [], 0, 0
    for name, matrix in matrices.items():
        weights = clarray.asarray(matrix, np.float32)
        whole = weights.astype(clarray.calibrate(weights, clarray.qsymm8))
        by_row = weights.astype(clarray.calibrate(weights, clarray.qsymm8_per_channel, axis=0))
        errors.append(relative_errors(weights, whole) + relative_errors(weights, by_row))
        before, after = before + weights.nbytes, after + by_row.nbytes + 4 * len(by_row)
        print(f"{name:48}" + "".join(f"{error:10.2%}" for error in errors[-1]))
    print(f"{'mean':48}" + "".join(f"{error:10.2%}" for error in np.mean(errors, axis=0)))
    print(f"{before / 1e6:.1f} MB as float32, {after / 1e6:.1f} MB with a scale per row")


if __name__ == "__main__":
    main()
