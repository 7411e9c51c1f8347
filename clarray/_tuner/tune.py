"""`clarray.tune`."""

import warnings
from typing import Any

from clarray._codegen.tunable import Job, chosen, jobs_for
from clarray._engine.control import synchronize
from clarray._runtime import tuning_file
from clarray._runtime.device import Device
from clarray._runtime.selection import as_device
from clarray._target import Choice, Tuning
from clarray._tuner.report import TunedKernel, TuningReport, show_progress
from clarray._tuner.samples import run_samples
from clarray._tuner.search import MODES, search
from clarray._tuner.stopwatch import Stopwatch


def tune(mode: str = "normal", *, device: Any = None, progress: bool = True) -> TuningReport:
    """Find faster settings for the large kernels that this process has run, or for a standard set.

    `mode` is "rapid", "normal" or "exhaustive". The timing is done on scratch memory. The choices
    take effect at once, and are saved for later processes. No elementwise result changes; a sum
    of floats may add in another order.
    """
    if mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(map(repr, MODES))}, not {mode!r}")
    device = as_device(device)
    synchronize()
    if not jobs_for(device.target):
        run_samples(device)
    jobs = jobs_for(device.target)
    kernels, skipped, is_saved = [], [], True
    for number, job in enumerate(jobs):

        def advance(share: float, done: int = number) -> None:
            if progress:
                show_progress(done + share, len(jobs))

        try:
            outcome = search(
                job, mode, chosen(job, device.target), Stopwatch(job, device).time, advance
            )
        except MemoryError:
            skipped.append(job.title)
        else:
            kernels.append(TunedKernel(job.title, *outcome))
            _adopt(device, job, outcome.choice)
            # Each is saved at once, so that an interrupted run keeps what it has found.
            is_saved = is_saved and _try_to_save(device, job, outcome.choice)
        advance(1)
    file = tuning_file.path() if is_saved else None
    return TuningReport(str(device), mode, tuple(kernels), tuple(skipped), file)


def _adopt(device: Device, job: Job, choice: Choice) -> None:
    with device.lock:
        choices = device.target.tuning.choices
        classes = choices.get(job.kernel, {})
        if choice != classes.get(job.size_class, {}):
            tuning = Tuning({**choices, job.kernel: {**classes, job.size_class: choice}})
            device.target = device.target._replace(tuning=tuning)


def _try_to_save(device: Device, job: Job, choice: Choice) -> bool:
    try:
        tuning_file.save(device, job.kernel, job.size_class, choice)
    except OSError as error:
        warnings.warn(f"the tuning holds only for this process: {error}", stacklevel=3)
        return False
    return True
