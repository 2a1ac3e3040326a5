"""Pictures with more than 8 bits in a colour, which Pillow would cut down. OpenImageIO is slow to import."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.file_format import Target
from treadle_nodes.formats.marks import head_of
from treadle_ogn.geometry.arrays import Array

_MAY_BE_DEEP = re.compile(rb"v/1\x01|#\?R|II[*+]\0|MM\0[*+]|P6|\x89PNG.{20}\x10", re.DOTALL)
_MOST_PIXELS = 1 << 28


def read_deep(path: Path) -> Array | None:
    """RGBA floats, or None for a picture that Pillow should read."""
    if not _MAY_BE_DEEP.match(head := head_of(path)):
        return None
    import OpenImageIO as oiio

    settings = oiio.ImageSpec()
    settings.attribute("oiio:UnassociatedAlpha", 1)
    if not (file := oiio.ImageInput.open(str(path), settings)):
        cause = _first_line(oiio.geterror())
        if head.startswith((b"v/1", b"#?")):
            raise Unfit(f"the picture is damaged: {cause}")
        return None
    try:
        spec = file.spec()
        if spec.format.size() == 1:
            return None
        if spec.deep or spec.depth > 1 or max(spec.image_pixels(), spec.full_width * spec.full_height) > _MOST_PIXELS:
            raise Unfit(f"it is not a flat picture of at most {_MOST_PIXELS:,} pixels")
        if (stored := file.read_image(0, 0, 0, spec.nchannels, "float")) is None:
            raise Unfit(f"the picture is damaged: {_first_line(file.geterror())}")
        return _upright(_framed(_as_rgba(stored, spec.channelnames), spec), spec.get_int_attribute("Orientation", 1))
    finally:
        file.close()


def write_deep(target: Target, pixels: Array) -> None:
    """In the pixels' own type."""
    import OpenImageIO as oiio

    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    spec = oiio.ImageSpec(
        pixels.shape[1], pixels.shape[0], pixels.shape[2], "float" if pixels.dtype.kind == "f" else "uint16"
    )
    spec.channelnames = (("Y",), ("Y", "A"), ("R", "G", "B"), ("R", "G", "B", "A"))[pixels.shape[2] - 1]
    spec.alpha_channel = -1 if pixels.shape[2] % 2 else pixels.shape[2] - 1
    spec.attribute("oiio:UnassociatedAlpha", 1)
    spec.attribute("ImageDescription", target.mark)
    spec.attribute("DateTime", "1970:01:01 00:00:00")  # The same pixels give the same file.
    file = oiio.ImageOutput.create(str(target.path))
    if not (file and file.open(str(target.path), spec) and file.write_image(pixels.data) and file.close()):
        raise Unfit(_first_line(file.geterror() if file else oiio.geterror()))


def _as_rgba(stored: Array, names: tuple[str, ...]) -> Array:
    """Of a file with layers, the first that has colours."""
    channels = {name: at for at, name in reversed(list(enumerate(names)))}
    layer = next((name[:-1] for name in ("R", *names) if name in channels and name.rpartition(".")[2] == "R"), None)
    pixels = np.ones((*stored.shape[:2], 4), np.float32)
    if layer is None:
        pixels[..., :3] = stored[..., :3] if len(names) == 3 else stored[..., :1]
    for at, letter in enumerate("RGB") if layer is not None else ():
        pixels[..., at] = stored[..., channels[f"{layer}{letter}"]] if f"{layer}{letter}" in channels else 0
    if (alpha := channels.get(f"{layer or ''}A")) is not None:
        pixels[..., 3] = stored[..., alpha]
    return pixels


def _framed(pixels: Array, spec: Any) -> Array:
    """An EXR may store only a part of its frame, or more than it."""
    left, top, width, height = spec.x - spec.full_x, spec.y - spec.full_y, spec.full_width, spec.full_height
    if (left, top, height, width) == (0, 0, *pixels.shape[:2]):
        return pixels
    frame, pixels = np.zeros((height, width, 4), np.float32), pixels[max(-top, 0) :, max(-left, 0) :]
    window = frame[max(top, 0) :, max(left, 0) :][: pixels.shape[0], : pixels.shape[1]]
    window[...] = pixels[: window.shape[0], : window.shape[1]]
    return frame


def _upright(pixels: Array, orientation: int) -> Array:
    """By EXIF's numbers."""
    pixels = pixels.swapaxes(0, 1) if 5 <= orientation <= 8 else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:200]
