"""The program that tries stages for `usd_trial`. It imports only USD, so that it starts quickly.

It reads ["try" or "outline", PATH] on each line. It answers with ["trying", FILE] before each layer that it tries, and
then ["done", COMPLAINT, OUTLINE]. The complaint is empty if the stage is safe to open. Ordinary errors are left for the
real reader to report.
"""

from __future__ import annotations

import contextlib
import faulthandler
import glob
import json
import os
import re
import signal
import sys
from collections.abc import Iterator
from typing import Any

from pxr import Ar, Sdf, Tf

# Damage can ask for endless time or memory. A step is allowed far more than it takes in a whole file of that size.
_SECONDS, _SECONDS_FOR_A_BYTE = 3.0, 1e-6
_BYTES, _BYTES_FOR_A_BYTE = 2**30, 200


class Corrupt(Exception):
    pass


def try_stage(path: str) -> None:
    pending, seen, largest = [path], {path}, 0
    while pending:
        print(json.dumps(["trying", layer := pending.pop()]), flush=True)
        with contextlib.suppress(OSError):  # One inside a package has no size of its own.
            largest = max(largest, os.path.getsize(layer))
        found = _read_layer(layer, largest) - seen
        pending += found
        seen |= found


def outline_of(path: str) -> dict[str, Any]:
    with contextlib.suppress(OSError):
        _limit_memory(size := os.path.getsize(path))
        with _step(size):
            layer = Sdf.Layer.OpenAsAnonymous(path)
            return {
                "keys": sorted(layer.pseudoRoot.ListInfoKeys()),
                "prims": [each.name for prim in layer.rootPrims for each in (prim, *prim.nameChildren)],
                "custom": {key: str(value) for key, value in layer.customLayerData.items()},
            }
    return {}


def _read_layer(path: str, size: int) -> set[str]:
    """Unpack every value of a layer, and give the layers that it names."""
    _limit_memory(size)
    layer, places, assets = None, list[Any](), list[str]()
    with _step(size):
        if layer := Sdf.Layer.FindOrOpen(path):
            layer.Traverse("/", places.append)
    if not layer:
        return set()
    for place in places:
        assets += _read_values(layer, place, size)
    with _step(size):
        assets += layer.GetCompositionAssetDependencies()
        for template in [each for each in assets if "#" in each]:  # Value clips, with a mark for each digit.
            assets += glob.glob(re.sub("#+", "*", glob.escape(os.path.join(os.path.dirname(path), template))))
    named = {layer.ComputeAbsolutePath(each) for each in assets if each and Sdf.FileFormat.FindByExtension(each)}
    return {each for each in named if Ar.GetResolver().Resolve(each)}


def _read_values(layer: Any, place: Any, size: int) -> list[str]:
    """Unpack all that is stored at a place, and give the value clips that it names."""
    clips, keys, times = list[str](), set(), []
    with _step(size):
        spec = layer.GetObjectAtPath(place)
        keys, times = set(spec.ListInfoKeys()) - {"timeSamples"}, layer.ListTimeSamplesForPath(place)
    for key in keys:
        with _step(size):
            value = spec.GetInfo(key)
            for each in value.values() if key == "clips" else ():
                named = [*each.get("assetPaths", ()), each.get("manifestAssetPath"), each.get("templateAssetPath")]
                clips += [getattr(asset, "path", asset) for asset in named if asset]
    for time in times:
        with _step(size):
            layer.QueryTimeSample(place, time)
    return clips


def _limit_memory(size: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(ValueError, OSError):
            most = resource.getrlimit(resource.RLIMIT_DATA)[1]
            resource.setrlimit(resource.RLIMIT_DATA, (_BYTES + size * _BYTES_FOR_A_BYTE, most))


@contextlib.contextmanager
def _step(size: int) -> Iterator[None]:
    """End this process if the block takes too long. USD reports a refused allocation as a corrupt value."""
    seconds = _SECONDS + size * _SECONDS_FOR_A_BYTE
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(20 * seconds, exit=True)
    else:
        signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    except MemoryError:
        raise Corrupt("it asks for far more memory than a file of its size can need") from None
    except Tf.ErrorException as error:
        if "exception thrown" in str(error) or "bad_alloc" in str(error):
            raise Corrupt("USD cannot unpack one of its values") from None
    except (TypeError, ValueError, AttributeError, RuntimeError):
        pass


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It ends when its input does.
    for line in sys.stdin:
        (task, path), complaint, outline = json.loads(line), "", {}
        try:
            if task == "outline":
                outline = outline_of(path)
            else:
                try_stage(path)
        except Corrupt as corrupt:
            complaint = str(corrupt)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(["done", complaint, outline]), flush=True)


if __name__ == "__main__":
    main()
