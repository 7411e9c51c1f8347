"""What the tuner tells its user: a progress bar, and then the gains."""

import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from clarray._target import Choice

_BAR_LENGTH = 30


class TunedKernel(NamedTuple):
    title: str
    choice: Choice
    """Empty if nothing beat the defaults."""
    untuned_seconds: float
    seconds: float

    @property
    def gain(self) -> float:
        return self.untuned_seconds / self.seconds


@dataclass(frozen=True, repr=False)
class TuningReport:
    """The result of `clarray.tune`. It prints as a table."""

    device: str
    mode: str
    kernels: tuple[TunedKernel, ...]
    skipped: tuple[str, ...]
    """The titles of kernels for whose scratch memory the device had no room."""
    file: Path | None
    """Where the choices are saved; None if they could not be."""

    @property
    def gain(self) -> float:
        """The geometric mean of the kernels' speed-ups."""
        return geometric_mean([kernel.gain for kernel in self.kernels] or [1])

    def __repr__(self) -> str:
        width = max((len(kernel.title) for kernel in self.kernels), default=0)
        lines = [f"Tuning of {self.device}, {self.mode}"]
        lines.append(f"{'kernel':{width}}  untuned ms  tuned ms   gain  choice")
        for kernel in sorted(self.kernels, key=lambda kernel: -kernel.gain):
            choice = " ".join(f"{name}={value}" for name, value in kernel.choice.items())
            lines.append(
                f"{kernel.title:{width}}  {kernel.untuned_seconds * 1e3:10.3f}"
                f"  {kernel.seconds * 1e3:8.3f}  {kernel.gain:4.2f}x  {choice or 'defaults'}"
            )
        lines += [f"Skipped for want of memory: {title}" for title in self.skipped]
        improved = sum(bool(kernel.choice) for kernel in self.kernels)
        lines.append(
            f"{improved} of {len(self.kernels)} kernels improved; mean gain {self.gain:.2f}x. "
            + (f"Saved in {self.file}" if self.file else "Not saved.")
        )
        return "\n".join(lines)


def show_progress(done: float, total: int) -> None:
    """Redraw the bar, on standard error. It ends its line when all is done."""
    bar = "#" * int(_BAR_LENGTH * done / total)
    text = f"\rtuning [{bar:{_BAR_LENGTH}}] {int(done)} of {total} kernels"
    print(text, end="\n" if done == total else "", file=sys.stderr, flush=True)
