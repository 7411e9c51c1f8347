"""Timing a job's variants, on memory that no array uses."""

import time

import numpy as np

from clarray._codegen.tunable import Job, Operand, Variant
from clarray._engine.execute import pack, start
from clarray._engine.plan import About, Launch
from clarray._runtime.device import Device
from clarray._runtime.pool import ALIGNMENT, Block

_PATTERN_BYTES = 1 << 22
# Launches are timed in batches this long, which hides the cost of waiting for them.
_BATCH_SECONDS = 2e-3
_LONGEST_BATCH = 50


class Stopwatch:
    def __init__(self, job: Job, device: Device) -> None:
        self._job, self._device = job, device
        self._starts = {
            number: -operand.span[0] // ALIGNMENT * ALIGNMENT + ALIGNMENT
            for number, operand in job.operands.items()
        }
        self._blocks = {n: self._filled(each, self._starts[n]) for n, each in job.operands.items()}
        # Ones keep an update in place from drifting to subnormal numbers, which are slow.
        self._scalars = {n: np.ones((), dtype).tobytes() for n, dtype in job.scalars.items()}
        self._warm: set[Variant] = set()
        self._batch = 1
        once = self.time(job.build({}))
        self._batch = min(int(_BATCH_SECONDS / once) + 1, _LONGEST_BATCH)

    def time(self, variant: Variant) -> float:
        """The seconds that one run takes."""
        with self._device.lock:
            queue = self._device.queue
            blocks = dict(self._blocks)
            for number, nbytes in enumerate(variant.scratch, self._job.first_scratch):
                blocks[number] = queue.pool.allocate(nbytes)
            if variant not in self._warm:
                self._run(variant, blocks, 1)
                self._warm.add(variant)
            queue.wait()
            began = time.perf_counter()
            self._run(variant, blocks, self._batch)
            return (time.perf_counter() - began) / self._batch

    def _run(self, variant: Variant, blocks: dict[int, Block], times: int) -> None:
        queue = self._device.queue
        about = About(f"tuning {self._job.title}", [], 0)
        launches = [
            Launch(kernel, (), tuple(self._starts.get(n, 0) for n in kernel.buffers), about)
            for kernel in variant.kernels
        ]
        for launch in launches * times:
            start(launch, queue, blocks, pack(launch, self._scalars, {}), {})  # type: ignore[arg-type]
        queue.wait()

    def _filled(self, operand: Operand, start: int) -> Block:
        """Small positive numbers, which take no function down a slow or rare path."""
        dtype, nbytes = operand.dtype, start + operand.span[1]
        numbers = np.random.default_rng(0).random(min(nbytes, _PATTERN_BYTES) // dtype.itemsize)
        numbers = 0.25 + numbers / 2 if dtype.kind in "fc" else 1 + numbers * 7
        pattern = numbers.astype(dtype).view(np.uint8)
        with self._device.lock:
            queue = self._device.queue
            block = queue.pool.allocate(nbytes)
            for offset in range(0, nbytes, pattern.size):
                queue.write(block, offset, pattern[: nbytes - offset])
        return block
