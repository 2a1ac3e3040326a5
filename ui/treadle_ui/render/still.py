"""One picture of a bundle, for an image file."""

from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from treadle_ogn import Bundle
from treadle_ui.render.camera import Camera
from treadle_ui.render.drawable import make_drawable
from treadle_ui.render.renderer import Display, Renderer
from treadle_ui.values import attributes_of

WIDTH, HEIGHT = 960, 720


def render_still(bundle: Bundle) -> NDArray[np.uint8]:
    drawable = make_drawable(attributes_of(bundle))
    camera = Camera().framing(*drawable.bounds, WIDTH / HEIGHT)
    with closing(Renderer()) as renderer:
        return renderer.render(drawable, camera, Display(grid=False), (WIDTH, HEIGHT))
