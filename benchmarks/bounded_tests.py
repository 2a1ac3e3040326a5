"""Running pytest with a time limit on each test. One that hangs ends the process, and a new one takes the rest.

This module is also the plugin in that process.
"""

import faulthandler
import os
import subprocess
import sys
from pathlib import Path

STARTED, ENDED = "started ", "ended "


def all_pass(arguments, folder, seconds, settings):
    journal, passed = folder / "journal.txt", True
    journal.write_text("")
    paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    settings |= {"TEST_JOURNAL": str(journal), "TEST_SECONDS": str(seconds), "PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-m", "pytest", "-p", Path(__file__).stem, *arguments]
    while True:
        passed &= not subprocess.run(command, cwd=folder, env=os.environ | settings).returncode
        last = journal.read_text().splitlines()[-1:]
        if not last or last[0].startswith(ENDED):
            return passed
        name = last[0].removeprefix(STARTED)
        print(f"\n{name} crashed, or took over {seconds} s", flush=True)
        _note(journal, ENDED + name)


def _note(journal, line):
    with open(journal, "a") as file:
        print(line, file=file)


def pytest_collection_modifyitems(items):
    lines = set(Path(os.environ["TEST_JOURNAL"]).read_text().splitlines())
    items[:] = [test for test in items if ENDED + test.nodeid not in lines]


def pytest_runtest_logstart(nodeid):
    _note(os.environ["TEST_JOURNAL"], STARTED + nodeid)
    faulthandler.dump_traceback_later(float(os.environ["TEST_SECONDS"]), exit=True)


def pytest_runtest_logfinish(nodeid):
    faulthandler.cancel_dump_traceback_later()
    _note(os.environ["TEST_JOURNAL"], ENDED + nodeid)
