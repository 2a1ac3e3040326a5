"""Damage inside a binary layer can crash or hang USD's library, so a child process reads each new stage first."""

from __future__ import annotations

import atexit
import contextlib
import json
import mmap
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from treadle_nodes.formats.errors import Unfit

_PROGRAM = Path(__file__).with_name("usd_trial_child.py")
# By the process that started it, since a forked one must not talk to its parent's.
_children: dict[int, subprocess.Popen[str]] = {}
_lock = threading.Lock()


def try_stage(path: Path, on_layer: Callable[[Path], object] = lambda layer: None) -> None:
    """Raise `Unfit` if the stage, or a layer that it uses, would harm this process."""
    if _is_text_alone(path):
        return
    layers, complaint, _ = _ask("try", path)
    for layer in layers:
        on_layer(layer)
    if complaint and layers:  # With no layer, the child could not start, which is no fault of the file.
        raise Unfit(f"{'the file' if layers[-1] == path else f'its layer {layers[-1]}'} is corrupt: {complaint}")


def outline_of(path: Path) -> dict[str, Any]:
    """A layer's metadata `keys`, its `custom` data and its `prims` two levels deep; empty if it cannot be read."""
    return _ask("outline", path.absolute())[2]


def _ask(task: str, path: Path) -> tuple[list[Path], str, dict[str, Any]]:
    """The layers that the child opened, its complaint and its answer."""
    layers: list[Path] = []
    complaint, answer, finished = "it crashes or hangs USD's library", dict[str, Any](), False
    with _lock:
        if not (child := _child()):
            return layers, "", answer
        assert child.stdin and child.stdout
        try:
            with contextlib.suppress(OSError):
                print(json.dumps([task, str(path)]), file=child.stdin, flush=True)
            for line in child.stdout:
                if line.startswith('["trying"'):
                    layers.append(Path(json.loads(line)[1]))
                elif line.startswith('["done"'):
                    (_, complaint, answer), finished = json.loads(line), True
                    break
        finally:
            if complaint or not finished:
                _stop_child()
    return layers, complaint, answer


def _is_text_alone(path: Path) -> bool:
    if not path.stat().st_size:  # It cannot be mapped.
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content[:5] == b"#usda" and content.find(b"@") < 0 and content.find(b"templateAssetPath") < 0


def _child() -> subprocess.Popen[str] | None:
    if (child := _children.get(os.getpid())) and child.poll() is None:
        return child
    _stop_child()
    environment = {"PXR_WORK_THREAD_LIMIT": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    environment["TMPDIR"] = os.devnull  # USD would leave a report there for each crash.
    with contextlib.suppress(OSError):
        _children[os.getpid()] = subprocess.Popen(
            [sys.executable, "-P", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | environment,
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    return _children.get(os.getpid())


@atexit.register
def _stop_child() -> None:
    if child := _children.pop(os.getpid(), None):
        with contextlib.suppress(OSError), child:
            child.kill()
