import os
import subprocess
import sys

from treadle.backend import disk_cache

SCRIPT = """
import treadle as wp
from treadle.backend import toolchain
compiles, optimise = [], toolchain._optimised
toolchain._optimised = lambda *given: compiles.append(1) or optimise(*given)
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
