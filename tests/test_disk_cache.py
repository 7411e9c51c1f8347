"""Built kernels on disk: shared, damaged, unwritable, private and bounded."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from helpers import assert_same, only_kernels
from isolation import new_device, output_of

from clarray import asarray
from clarray._runtime import disk_cache, programs
from clarray._runtime.disk_cache import DiskCache

PROGRAM = "import clarray; print(int((clarray.arange(100_000) % 2).sum()))"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    return tmp_path / "kernels"


@pytest.mark.parametrize("is_damaged", [False, True])
def test_it_spares_a_build_unless_it_is_damaged(folder, monkeypatch, is_damaged):
    # PoCL has a cache of its own, which clarray leaves to it; here it must use clarray's.
    monkeypatch.setattr(programs, "POCL", "")
    sources = []

    class Spy(cl.Program):
        def __init__(self, context, *given):
            sources.extend(each for each in given if isinstance(each, str))
            super().__init__(context, *given)

    monkeypatch.setattr(cl, "Program", Spy)
    for _ in range(2):
        with new_device(), only_kernels():
            assert_same(asarray(np.arange(40)) * 2, np.arange(40) * 2)
        for saved in folder.iterdir() if is_damaged else ():
            saved.write_bytes(saved.read_bytes()[:-100])
    assert sum("fused" in source for source in sources) == 1 + is_damaged


def test_a_file_under_another_s_name_is_not_used(folder):
    cache = DiskCache()
    cache.write("a", b"one")
    cache.write("b", b"two")
    first, second = folder.iterdir()
    first.write_bytes(second.read_bytes())
    assert [cache.read("a"), cache.read("b")] in ([b"one", None], [None, b"two"])


def test_it_is_private_to_its_user(folder, monkeypatch):
    folder.mkdir()
    folder.chmod(0o777)
    cache = DiskCache()
    cache.write("a", b"one")
    assert [stat.S_IMODE(x.stat().st_mode) for x in (folder, *folder.iterdir())] == [0o700, 0o600]
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    cache.write("b", b"two")
    assert cache.read("a") is None
    assert len(list(folder.iterdir())) == 1


def test_it_is_bounded_and_keeps_what_was_used_last(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 20_000)
    cache = DiskCache()
    for number in range(60):
        cache.write(str(number), bytes(1000))
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 20_000
        for path in folder.iterdir():  # Ages them, since a file system's clock is coarse.
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert cache.read("0")
    assert cache.read("59")
    assert not cache.read("1")


def test_eight_processes_share_a_cold_cache_and_survive_its_ruin(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        outputs = threads.map(lambda _: output_of(PROGRAM, XDG_CACHE_HOME=tmp_path), range(8))
    assert list(outputs) == ["50000"] * 8
    for path in [*tmp_path.glob("clarray/kernels/*"), *tmp_path.glob("pytools/*")]:
        os.truncate(path, 100)
    assert output_of(PROGRAM, XDG_CACHE_HOME=tmp_path) == "50000"


def test_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()  # Permissions would not stop root.
    assert output_of(PROGRAM, XDG_CACHE_HOME=tmp_path / "file" / "cache") == "50000"
