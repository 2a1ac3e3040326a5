import errno
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from treadle.base import disk_cache

SCRIPT = """
import treadle as wp
from treadle.codegen import toolchain
compiles, generate = [], toolchain._generate
toolchain._generate = lambda *given, **named: compiles.append(1) or generate(*given, **named)
GAIN = {gain}
@wp.func
def helper(x: int):
    return x {sign} GAIN
@wp.kernel
def test(out: wp.array[int]):
    out[0] = helper(10)
out = wp.zeros(1, dtype=int)
wp.launch(test, 1, [out])
print(out.numpy()[0], bool(compiles))
"""


def test_the_cache_hits_only_for_the_same_code_and_survives_damage(tmp_path):
    def run(gain=1, sign="+", cache=tmp_path / "cache"):
        (tmp_path / "script.py").write_text(SCRIPT.format(gain=gain, sign=sign))
        environment = {**os.environ, "TREADLE_CACHE_DIR": str(cache)}
        return subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment, text=True).strip()

    assert [run(), run(), run(gain=2), run(sign="-")] == ["11 True", "11 False", "12 True", "9 True"]
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert run() == "11 True"
    assert run(cache=tmp_path / "script.py" / "not a folder") == "11 True"


def test_trimming_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))
    for age, key in enumerate("abc"):
        disk_cache.store(key, bytes(1000))
        os.utime(tmp_path / f"{key}.kernel", (age, age))
    disk_cache.fetch("a")
    disk_cache.trim(2500)
    assert [disk_cache.fetch(key) is not None for key in "abc"] == [True, False, True]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_no_damage_gives_other_code(cache):
    chance, entry = random.Random(1), cache / "a.kernel"
    disk_cache.store("a", code := chance.randbytes(100))
    disk_cache.store("b", code)
    whole = entry.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, *(whole[:at] for at in range(len(whole))), (cache / "b.kernel").read_bytes()]:
        entry.write_bytes(damaged)
        assert disk_cache.fetch("a") is None
    disk_cache.store("a", code)
    assert disk_cache.fetch("a") == code


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and user ids")
def test_pipes_folders_and_other_users_entries_are_passed_over(cache, monkeypatch):
    os.mkfifo(cache / "pipe.kernel")
    (cache / "folder.kernel").mkdir()
    assert disk_cache.fetch("pipe") is disk_cache.fetch("folder") is None
    disk_cache.store("folder", b"code")
    disk_cache.store("mine", b"code")
    assert sorted(each.stem for each in cache.iterdir()) == ["folder", "mine", "pipe"]
    key, user = disk_cache.key_of("text"), os.geteuid()
    monkeypatch.setattr(os, "geteuid", lambda: user + 1)
    assert disk_cache.fetch("mine") is None and disk_cache.key_of("text") != key


def test_a_read_only_cache_still_hits(cache, monkeypatch):
    def refuse(*given, **named):
        raise OSError(errno.EROFS, "Read-only file system")

    disk_cache.store("old", b"code")
    for change in ("os.utime", "os.replace", "os.unlink", "os.mkdir", "tempfile.mkstemp"):  # Root ignores modes.
        monkeypatch.setattr(change, refuse)
    disk_cache.store("00new", b"code")
    disk_cache.trim(0)
    assert (disk_cache.fetch("old"), disk_cache.fetch("00new")) == (b"code", None)


def test_users_of_one_cache_see_whole_entries_and_keep_it_bounded(cache, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 20_000)
    keys = [f"{number % 16:02x}{number}" for number in range(200)]

    def use(seed):
        for key in random.Random(seed).choices(keys, k=300):
            assert disk_cache.fetch(key) in (None, key.encode() * 200)
            disk_cache.store(key, key.encode() * 200)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, range(4)))
    disk_cache.store("00last", b"")
    assert 0 < sum(each.stat().st_size for each in cache.iterdir()) <= 20_000
