"""`treadle warp`: running a script that was written for Warp."""

import importlib
import runpy
import sys
import traceback
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from treadle import by_name

_SHARED = ("types", "utils", "config", *by_name.LATE_MODULES)


class _WarpIsTreadle(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, inner = fullname.partition(".")
        first = inner.partition(".")[0]
        # `from warp import fem` asks for the module under Treadle's own name.
        if package in ("warp", "treadle") and (reason := by_name.why_missing(first)):
            raise ImportError(reason, name=fullname)
        if package != "warp":
            return None
        if inner and first not in _SHARED:
            raise ModuleNotFoundError(f"Treadle has no {fullname}; see docs/coming-from-warp.md", name=fullname)
        return ModuleSpec(fullname, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__name__.replace("warp", "treadle", 1))


def run_script(script: str, arguments: Sequence[str]) -> None:
    """The script sees the arguments and the import path that `python` would give it, and ends as it would there."""
    sys.meta_path.insert(0, _WarpIsTreadle())
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            raise
        print(stop.code, file=sys.stderr)
        sys.exit(1)
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)
