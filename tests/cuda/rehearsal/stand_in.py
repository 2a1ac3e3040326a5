"""Importing this, as pytest does a plugin, makes the fake pass for the machine's driver, with an H100's limits."""

import importlib.util
import itertools
import os
import sys
from pathlib import Path

import cuda.bindings

_spec = importlib.util.spec_from_file_location("simulator", Path(__file__).parents[1] / "simulator" / "__init__.py")
sys.modules["simulator"] = importlib.util.module_from_spec(_spec)
_fakes = importlib.import_module("simulator.driver")
_card = _fakes.Card(arch=90, memory=80 * 2**30, shared_bytes=227 * 1024)
driver = cuda.bindings.driver = _fakes.FakeDriver([_card], eager=True)  # The other tests use a lazy one.


def pytest_collection_finish(session):
    if os.environ.get("REHEARSE_BRIEFLY"):
        session.items[:] = [next(tests) for _, tests in itertools.groupby(session.items, lambda test: test.path)]
