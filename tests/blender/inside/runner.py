"""Runs in Blender's Python: installs the zip, then runs each scenario that is named on standard input."""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path

replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

import bpy  # noqa: E402

bpy.ops.extensions.package_install_files(filepath=sys.argv[1], repo="user_default", enable_on_install=True)

for line in sys.stdin:
    scenario, folder = json.loads(line)
    module, function = scenario.split(".")
    try:
        bpy.ops.wm.read_homefile(use_empty=True)
        reply = [getattr(importlib.import_module(module), function)(Path(folder)), None]
    except Exception:
        reply = [None, traceback.format_exc()]
    print(json.dumps(reply), file=replies, flush=True)
