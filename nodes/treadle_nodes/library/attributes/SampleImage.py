"""A picture's colours at texture coordinates."""

import numpy as np

import treadle as wp
from treadle_nodes.library.attribute_names import named, new_name
from treadle_nodes.library.tables import floats, launch
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import adapt, chosen, for_each_part

REPEAT, CLAMP, MIRROR = 0, 1, 2
_CHANNELS = {
    "color": np.eye(4, 3),
    "luminance": (0.2126, 0.7152, 0.0722, 0.0),
    **dict(zip(("red", "green", "blue", "alpha"), np.eye(4), strict=True)),
}


@wp.func
def _wrapped(index: float, size: int, wrap: int) -> int:
    period = float(size * wp.where(wrap == MIRROR, 2, 1))
    within = index if wrap == CLAMP else index - period * wp.floor(index / period)
    if wrap == MIRROR:
        within = wp.min(within, period - 1.0 - within)
    return wp.clamp(int(within), 0, size - 1)


@wp.kernel
def _sample(
    pixels: wp.array2d[wp.vec4], uvs: wp.array[wp.vec2], wrap: int, is_smooth: bool, colors: wp.array[wp.vec4]
) -> None:
    i = wp.tid()
    height, width = pixels.shape[0], pixels.shape[1]
    uv = wp.where(wp.isfinite(uvs[i]), uvs[i], wp.vec2())
    x, y = uv.x * float(width) - 0.5, uv.y * float(height) - 0.5
    if not is_smooth:
        x, y = wp.floor(x + 0.5), wp.floor(y + 0.5)
    left, low, color = wp.floor(x), wp.floor(y), wp.vec4()
    for corner in range(4):
        column, row = left + float(corner & 1), low + float(corner >> 1)
        pixel = pixels[height - 1 - _wrapped(row, height, wrap), _wrapped(column, width, wrap)]
        color += (1.0 - wp.abs(x - column)) * (1.0 - wp.abs(y - row)) * pixel
    colors[i] = color


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    name, channel = new_name(inputs.name), floats(chosen(inputs, "channel", _CHANNELS))
    wrap = chosen(inputs, "wrap", {"repeat": REPEAT, "clamp": CLAMP, "mirror": MIRROR})
    if inputs.pixels.ndim != 2 or not inputs.pixels.size:
        raise GraphError("there is no picture", hint="wire a Read Image node's pixels", key="inputs.pixels")

    def sampled(part: Bundle) -> Bundle:
        domain, uvs = named(part, inputs.uv, "inputs.uv"), part[inputs.uv].numpy()
        if uvs.shape[1:] not in ((2,), (3,)):
            raise GraphError(f"'{inputs.uv}' must hold vectors", key="inputs.uv")
        colors = np.empty((len(uvs), 4), np.float32)
        launch(_sample, len(uvs), inputs.pixels, floats(uvs[:, :2]), wrap, inputs.smooth, colors)
        # Colours are averaged, since a mean of the coordinates across a seam would lie anywhere.
        part = part.without(name).with_attribute(name, colors @ channel, domain)
        return part.with_attribute(name, adapt(part, name, inputs.domain), inputs.domain)

    outputs.geometry = for_each_part(inputs.geometry, sampled, inputs.uv)
