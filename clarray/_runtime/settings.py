"""The environment variables, which are read once, when devices are first listed."""

from __future__ import annotations

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    device: str = ""
    min_kernel_size: int | None = None
    """None leaves the choice to the device."""
    as_gpu: bool = False
    strict: bool = False

    @classmethod
    def from_environment(cls) -> Settings:
        return cls(
            device=os.environ.get("CLARRAY_DEVICE", "").strip(),
            min_kernel_size=_count("CLARRAY_MIN_KERNEL_SIZE"),
            as_gpu=_switch("CLARRAY_AS_GPU"),
            strict=_switch("CLARRAY_STRICT"),
        )


def _count(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"{name} must be a whole number of elements, not {text!r}")
    return int(text) if text else None


def _switch(name: str) -> bool:
    text = os.environ.get(name, "").strip()
    if text not in ("", "0", "1"):
        raise ValueError(f"{name} must be 0 or 1, not {text!r}")
    return text == "1"
