"""Develop a photograph with ordinary NumPy code: once in NumPy, once on OpenCL.

    python examples/quickstart.py [PHOTO] [--out PICTURE]

The default photograph, coffee.jpg, is by Rachel Michetti (CC0), from scikit-image's sample data.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import clarray

WIDTH = 3000


def develop(photo: Any) -> Any:
    """White balance, sharpening, a vignette and a tone curve. Nothing here knows of clarray."""
    light = (photo.astype(np.float32) / 255) ** 2.2
    channel_means = light.mean(axis=1).mean(axis=0)
    light *= (channel_means.mean() / (channel_means + 1e-6)) ** 0.3

    around = light[:-8, 4:-4] + light[8:, 4:-4] + light[4:-4, :-8] + light[4:-4, 8:]
    sharp = np.maximum(3 * light[4:-4, 4:-4] - around / 2, 0)

    y, x = (np.linspace(-1, 1, extent, dtype=np.float32) for extent in sharp.shape[:2])
    lit = sharp * np.exp(-0.6 * (y[:, None, None] ** 2 + x[:, None] ** 2))
    toned = np.tanh(1.8 * lit) ** (1 / 2.2)
    return np.rint(np.clip(toned * 255, 0, 255)).astype(np.uint8)


def best_of_three(work: Callable[[], Any]) -> tuple[float, Any]:
    """The first run on OpenCL also builds the kernels."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo", nargs="?", default=Path(__file__).with_name("coffee.jpg"))
    parser.add_argument("--out", default="quickstart.jpg")
    args = parser.parse_args()
    try:
        upright = ImageOps.exif_transpose(Image.open(args.photo)).convert("RGB")
        device = clarray.default_device()
    except (OSError, clarray.NoDeviceError) as error:
        sys.exit(str(error))
    photo = np.asarray(ImageOps.contain(upright, (WIDTH, WIDTH)))

    numpy_seconds, expected = best_of_three(lambda: develop(photo))
    seconds, picture = best_of_three(lambda: develop(clarray.asarray(photo)).to_numpy())

    # Powers and sums may differ in their last bits, which can tip a rounding to the next level.
    difference = np.abs(picture.astype(int) - expected)
    if difference.max() > 1:
        sys.exit(f"clarray's picture differs from NumPy's by {difference.max()} levels")
    Image.fromarray(picture).save(args.out)
    print(f"Device   {device}")
    print(f"Photo    {photo.shape[1]} x {photo.shape[0]}")
    print(f"NumPy    {numpy_seconds * 1e3:7.1f} ms")
    print(f"clarray  {seconds * 1e3:7.1f} ms with both copies, {numpy_seconds / seconds:.1f}x")
    print(f"Check    {np.mean(difference == 0):.3%} of values equal NumPy's, the rest within 1")
    print(f"Saved    {args.out}")


if __name__ == "__main__":
    main()
