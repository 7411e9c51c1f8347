"""The environment variables. A device keeps the values that they had when it was listed."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    device: str = ""
    min_kernel_size: int | None = None
    """None stands for the default."""
    as_gpu: bool = False
    strict: bool = False
    memory_limit: int | None = None

    @classmethod
    def from_environment(cls) -> Settings:
        return cls(
            device=os.environ.get("CLARRAY_DEVICE", "").strip(),
            min_kernel_size=_count("CLARRAY_MIN_KERNEL_SIZE"),
            as_gpu=_switch("CLARRAY_AS_GPU"),
            strict=_switch("CLARRAY_STRICT"),
            memory_limit=_bytes("CLARRAY_MEMORY_LIMIT"),
        )


def _count(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"{name} must be a whole number of elements, not {text!r}")
    return int(text) if text else None


def _bytes(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    found = re.fullmatch(r"([0-9]+)([KMG]?)", text.upper())
    if text and not found:
        raise ValueError(f"{name} must be a number of bytes, such as 512M or 2G, not {text!r}")
    return int(found[1]) << {"": 0, "K": 10, "M": 20, "G": 30}[found[2]] if found else None


def _switch(name: str) -> bool:
    text = os.environ.get(name, "").strip()
    if text not in ("", "0", "1"):
        raise ValueError(f"{name} must be 0 or 1, not {text!r}")
    return text == "1"
