"""The state of every simulation at one frame, as bytes: an `.npz` archive with a JSON manifest, and no pickles."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError, brief
from treadle_ogn.base.file_watch import FileStamp
from treadle_ogn.engine.fingerprints import fingerprint, relative_names
from treadle_ogn.engine.frame_cache import FrameState
from treadle_ogn.engine.schedule import Schedule
from treadle_ogn.engine.zones import SimulationRun
from treadle_ogn.geometry.arrays import frozen_array
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.launching.queries import is_volume
from treadle_ogn.values.wire_values import conform

FORMAT = 1

Arrays = dict[str, Any]


def write_checkpoint(plan: Schedule, simulations: list[SimulationRun], frame: int) -> bytes:
    """The simulations must have just been evaluated at the frame."""
    arrays: Arrays = {}
    zones = []
    for simulation in simulations:
        state = simulation.state_at(frame)
        assert state
        feeding = [each for each in plan.simulations() if each.layout.begin in simulation.needed]
        read = [path for each in feeding for path, (_, first) in each.files.items() if first <= frame]
        files = relative_names(read, plan.session.folder)
        values = {name: _encode(value, arrays) for name, value in state.values.items()}
        digest = _fingerprint(plan, simulation, files)
        zones.append(
            {"fingerprint": digest, "files": files, "frame": state.frame, "steps": state.steps, "values": values}
        )
    arrays["manifest"] = np.frombuffer(
        json.dumps({"format": FORMAT, "frame": frame, "zones": zones}).encode(), np.uint8
    )
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def restore_checkpoint(plan: Schedule, simulations: list[SimulationRun], data: bytes) -> int:
    """Give each saved state to the simulation that has its fingerprint, or change nothing. Returns the frame."""
    restored = []
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            manifest = json.loads(archive["manifest"].tobytes())
            if manifest["format"] != FORMAT:
                message = f"this checkpoint has format {brief(manifest['format'])}, but this Treadle reads {FORMAT}"
                raise GraphError(message, hint="upgrade Treadle to open it")
            frame = int(manifest["frame"])
            for saved in manifest["zones"]:
                stamps = {path: FileStamp(path) for path in map(plan.session.folder.joinpath, saved["files"])}
                owners = [
                    each for each in simulations if _fingerprint(plan, each, saved["files"]) == saved["fingerprint"]
                ]
                if not owners:
                    raise GraphError("this checkpoint is from another graph, or a file that it read has changed")
                ports = owners[0].begin.node.inputs
                names = ["geometry", *(port.name for port in owners[0].begin.node.user_inputs)]
                values = {name: conform(_decode(saved["values"][name], archive), ports[name].type) for name in names}
                restored.append((owners, stamps, FrameState(int(saved["frame"]), values, int(saved["steps"]))))
    except GraphError:
        raise
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
        OverflowError,
    ) as error:
        raise GraphError(f"this is not a whole checkpoint: {error}") from None
    except (zipfile.BadZipFile, zlib.error):
        raise GraphError("this is not a whole checkpoint: its archive is damaged") from None
    for owners, stamps, state in restored:
        for simulation in owners:
            simulation.drop(state.frame)
            simulation.files = {path: (stamp, plan.session.start) for path, stamp in stamps.items()} | simulation.files
            simulation.keep(state)
        plan.session.files_read.update(stamps)
    return frame


def _fingerprint(plan: Schedule, simulation: SimulationRun, files: list[str]) -> str:
    return fingerprint([simulation.layout.end or simulation.layout.begin], plan.table.nodes, files, plan.session)


def _encode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, Bundle):
        return {"bundle": [[name, value.domain(name), _encode(array, arrays)] for name, array in value.items()]}
    if is_volume(value):
        return {"volume": _encode(value.array(), arrays)}
    if isinstance(value, wp.array):
        key = f"array{len(arrays)}"
        arrays[key] = value.numpy()
        scalar = value.dtype._scalar_
        is_quaternion = value.dtype._shape_ == (4,) and np.dtype(scalar._numpy_).kind == "f"
        is_quaternion = is_quaternion and value.dtype is wp.types.quaternion(scalar)
        return {"array": key, "element": list(value.dtype._shape_), "quaternion": is_quaternion}
    return value


def _decode(saved: Any, archive: Any) -> Any:
    if isinstance(saved, list):
        return tuple(_decode(item, archive) for item in saved)
    if not isinstance(saved, dict):
        return saved
    if "bundle" in saved:
        arrays = {name: _decode(array, archive) for name, _, array in saved["bundle"]}
        return Bundle(arrays, {name: domain for name, domain, _ in saved["bundle"]})
    if "volume" in saved:
        return vars(wp)["Volume"](_decode(saved["volume"], archive))
    host, shape = archive[saved["array"]], tuple(saved["element"])
    dtype = getattr(wp, host.dtype.name)
    if saved["quaternion"]:
        dtype = wp.types.quaternion(dtype)
    elif shape:
        dtype = wp.types.vector(shape[0], dtype) if len(shape) == 1 else wp.types.matrix(shape, dtype)
    return frozen_array(host, dtype)
