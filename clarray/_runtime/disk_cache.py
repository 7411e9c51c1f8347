"""Built kernels on disk. Whatever goes wrong with the files costs only time."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

MAX_BYTES = 1 << 28
_CHECKSUM_BYTES = 32
# Listing a full cache takes as long as a build, so it is done only once per this share written.
_TRIM_SHARE = 1 / 8


class DiskCache:
    """Binaries by key, in a folder that processes share and that only its user can enter."""

    def __init__(self) -> None:
        import platformdirs

        self._folder = platformdirs.user_cache_path("clarray") / "kernels"
        self._room = 0
        """How many bytes may be written before the next trim."""

    def read(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            with path.open("rb") as file:
                # A binary is code, which for a CPU runs in this process.
                content = file.read() if _is_own(os.fstat(file.fileno())) else b""
        except OSError:
            return None
        binary = content[_CHECKSUM_BYTES:]
        # A driver may crash on a damaged binary instead of refusing it.
        if content[:_CHECKSUM_BYTES] != _checksum(key, binary):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # Marks it as recently used.
        return binary

    def write(self, key: str, binary: bytes) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _is_own(self._folder.stat()):
                return
            self._folder.chmod(0o700)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(_checksum(key, binary) + binary)
            os.replace(file.name, self._path(key))
            self._room -= _CHECKSUM_BYTES + len(binary)
            if self._room < 0:
                self._trim()

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()

    def _trim(self) -> None:
        """Delete the least recently used files, until there is room to write for a while."""
        self._room = int(MAX_BYTES * _TRIM_SHARE)
        files = []
        for path in self._folder.iterdir():
            with contextlib.suppress(OSError):  # Another process may be trimming too.
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
        total = self._room
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > MAX_BYTES:
                with contextlib.suppress(OSError):
                    path.unlink()


def _is_own(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or status.st_uid == os.geteuid()


def _checksum(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest()
