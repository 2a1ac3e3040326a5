"""Read a picture as an array of colours."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import treadle as wp
from treadle_nodes.formats.geometry import Array, Unfit, file_errors
from treadle_nodes.library.attributes import typed
from treadle_nodes.library.files import file_to_read
from treadle_ogn import Context, Inputs, Outputs

# Pillow knows more, but hands some of them to other programs.
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "TGA")


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    file = file_to_read(context, inputs.path)
    with file_errors("read", file):
        pixels = _decoded(file)
    if inputs.linear:
        colors = pixels[..., :3]
        colors[...] = np.where(colors <= 0.04045, colors / 12.92, ((abs(colors) + 0.055) / 1.055) ** 2.4)
    outputs.pixels = typed(pixels, wp.vec4)
    outputs.height, outputs.width = pixels.shape[:2]


def _decoded(file: Path) -> Array:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as stored:
            image = ImageOps.exif_transpose(stored)
    except Image.UnidentifiedImageError:
        raise Unfit(f"it is not a picture in one of these formats: {', '.join(FORMATS)}") from None
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # Pillow's decoders raise errors of many kinds.
        raise Unfit(f"the picture is damaged or too large: {error}") from None
    if image.mode[0] not in "IF":
        return np.asarray(image.convert("RGBA"), np.float32) / np.float32(255)
    pixels = np.ones((image.height, image.width, 4), np.float32)  # Converting deep grey would cut it off at 255.
    pixels[..., :3] = np.asarray(image, np.float32)[..., np.newaxis] / np.float32(1 if image.mode == "F" else 65535)
    return pixels
