import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from treadle.base import files
from treadle.hosting import locked, replace_file, replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (file := tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(file) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert file.read_text() == "old" and os.listdir(tmp_path) == ["a.txt"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_and_the_permissions_are_kept(tmp_path):
    (file := tmp_path / "a.txt").touch(0o640)
    (link := tmp_path / "link.txt").symlink_to(file)
    replace_file(link, b"new")
    assert link.is_symlink() and file.read_bytes() == b"new" and stat.S_IMODE(file.stat().st_mode) == 0o640


def test_windows_waits_for_a_reader_to_let_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, os.replace

    def busy(draft, target):
        if refusals:
            raise refusals.pop()
        replace(draft, target)

    monkeypatch.setattr(files, "_IS_WINDOWS", True)
    monkeypatch.setattr(os, "replace", busy)
    replace_file(tmp_path / "a", b"new")
    assert (tmp_path / "a").read_bytes() == b"new"


def test_holders_of_a_lock_take_turns_and_leave_no_file(tmp_path):
    (count := tmp_path / "count").write_text("0")

    def add_one(_):
        with locked(tmp_path / ".lock"):
            replace_file(count, str(int(count.read_text()) + 1).encode())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(40)))
    assert count.read_text() == "40" and os.listdir(tmp_path) == ["count"]
    with locked(tmp_path / ".lock"), pytest.raises(BlockingIOError), locked(tmp_path / ".lock", wait=False):
        pass


def test_starting_does_not_import_the_lock_library():
    subprocess.run(
        [sys.executable, "-c", "import sys, treadle.hosting; assert 'filelock' not in sys.modules"], check=True
    )
