"""The file of tuned choices: JSON, by device, driver, kernel and size class."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clarray._target import UNTUNED, Choice, Tuning

if TYPE_CHECKING:
    from clarray._runtime.device import Device

_FORMAT = "clarray tuning"
_VERSION = 1
# Device, driver, kernel, size class, parameter.
_DEPTH = 5


def path() -> Path:
    import platformdirs

    chosen = os.environ.get("CLARRAY_TUNING_FILE", "").strip()
    # With the version in its name, two releases don't set each other's files aside.
    default = platformdirs.user_cache_path("clarray") / f"tuning-v{_VERSION}.json"
    return Path(chosen).expanduser() if chosen else default


def load(device: Device) -> Tuning:
    name, driver = _keys_of(device)
    try:
        choices = _read(path()).get(name, {}).get(driver)
    except OSError as error:
        warnings.warn(f"clarray runs untuned, since it can't read {path()}: {error}", stacklevel=1)
        return UNTUNED
    return Tuning(choices) if choices else UNTUNED


def save(device: Device, kernel: str, size_class: str, choice: Choice) -> None:
    """Change one entry, and keep those that other processes wrote."""
    file = path().resolve()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(file.parent):
        devices = _read(file)
        entries = devices
        for key in (*_keys_of(device), kernel):
            entries = entries.setdefault(key, {})
        entries[size_class] = dict(choice)
        content = {"format": _FORMAT, "version": _VERSION, "devices": devices}
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            draft.write_text(json.dumps(content, indent=1) + "\n", "utf-8")
            draft.replace(file)


def _keys_of(device: Device) -> tuple[str, str]:
    return device.name, f"{device.platform} {device.cl_device.driver_version.strip()}"


def _read(file: Path) -> dict[str, Any]:
    if file.exists() and not file.is_file():  # Never rename or replace the likes of /dev/null.
        raise OSError(f"{file} is not a regular file")
    try:
        return _parse(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, RecursionError) as fault:
        _set_aside(file, fault)
        return {}


def _parse(text: bytes) -> dict[str, Any]:
    content = json.loads(text)
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise ValueError(f"its format is not {_FORMAT!r}")
    if content.get("version") != _VERSION:
        raise ValueError(f"its version is {content.get('version')!r}, not {_VERSION}")
    _check(content.get("devices"), "devices", _DEPTH)
    return dict(content["devices"])


def _check(entry: object, place: str, depth: int) -> None:
    if depth and isinstance(entry, Mapping):
        for key, member in entry.items():
            _check(member, f"{place}/{key}", depth - 1)
    elif depth or type(entry) is not int:
        raise ValueError(f"{place} is not {'an object' if depth else 'a whole number'}")


def _set_aside(file: Path, fault: Exception) -> None:
    """Rename it, over no other file: it may be something of the user's."""
    aside, count = Path(f"{file}.unusable"), 1
    while aside.exists():
        count += 1
        aside = Path(f"{file}.unusable{count}")
    message = f"{file} is no usable tuning file: {fault}"
    try:
        file.rename(aside)
    except OSError as error:
        raise OSError(f"{message}, and moving it failed: {error}") from None
    warnings.warn(f"{message}. It is now {aside}; tune again to replace it.", stacklevel=1)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Where there are no locks, two saves at the same instant may lose one entry."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
