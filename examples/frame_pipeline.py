"""Preprocess camera frames that another process writes, without copying them.

The camera fills a ring of frames in shared memory. One array is bound to each frame in turn, so
its views and kernels are made once. A device that can't share ordinary host memory, such as a
discrete GPU, gets each frame by `copy_in` instead.
"""

import multiprocessing
import sys
import time
from multiprocessing.connection import Connection
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

import clarray

SHAPE = (1080, 1920, 3)
SLOTS, FRAMES = 3, 60
CROP = np.s_[28:1052:2, 448:1472:2]
MEAN = np.float32([0.485, 0.456, 0.406])
SPREAD = np.float32([0.229, 0.224, 0.225])


def ring_in(memory: SharedMemory) -> np.ndarray:
    return np.frombuffer(memory.buf, np.uint8, SLOTS * np.prod(SHAPE)).reshape(SLOTS, *SHAPE)


def camera(name: str, consumer: Connection) -> None:
    """Pan across a scene, writing each frame into a slot that the consumer has handed back."""
    memory = SharedMemory(name)
    scene = np.random.default_rng(0).integers(0, 256, (SHAPE[0] + FRAMES, *SHAPE[1:]), np.uint8)
    for number in range(FRAMES):
        slot = number if number < SLOTS else consumer.recv()
        ring_in(memory)[slot] = scene[number : number + SHAPE[0]]
        consumer.send(slot)
    memory.close()


def preprocess(pixels: Any) -> Any:
    """From interleaved bytes to a network's input: normalised planes of float16."""
    scaled = (pixels.astype(np.float32) / 255 - MEAN) / SPREAD
    return scaled.transpose(2, 0, 1).astype(np.float16, order="C")


def consume(ring: np.ndarray, producer: Connection) -> None:
    frame = clarray.empty(SHAPE, np.uint8)
    crop = frame[CROP]
    is_shared = clarray.can_import(ring[0])
    ours, numpys = [], []
    for number in range(FRAMES):
        slot = producer.recv()
        start = time.perf_counter()
        if is_shared:
            frame.import_(ring[slot])
        else:
            frame.copy_in(ring[slot])
        with clarray.fused():  # The camera leaves the slot alone until it is handed back.
            tensor = preprocess(crop)
        clarray.synchronize()
        middle = time.perf_counter()
        expected = preprocess(ring[slot][CROP])
        ours.append(middle - start)
        numpys.append(time.perf_counter() - middle)
        if not np.array_equal(tensor.to_numpy(), expected):
            sys.exit(f"frame {number} differs from NumPy's")
        if number + SLOTS < FRAMES:
            producer.send(slot)

    stats = clarray.stats()
    print(f"Device   {frame.device}, frames {'imported' if is_shared else 'copied'}")
    print(f"NumPy    {np.median(numpys) * 1e3:.2f} ms a frame")
    print(f"clarray  {np.median(ours) * 1e3:.2f} ms a frame, all {FRAMES} equal to NumPy's")
    print(f"Kernels  {stats.kernels_built} built, {stats.kernels_launched} launched")


def main() -> None:
    memory = SharedMemory(create=True, size=SLOTS * int(np.prod(SHAPE)))
    processes = multiprocessing.get_context("spawn")  # OpenCL drivers don't survive a fork.
    near, far = processes.Pipe()
    producer = processes.Process(target=camera, args=(memory.name, far), daemon=True)
    producer.start()
    far.close()
    try:
        consume(ring_in(memory), near)
        producer.join()
        memory.close()
    finally:
        memory.unlink()


if __name__ == "__main__":
    main()
