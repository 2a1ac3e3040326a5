"""One picture of a bundle, for an image file."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from treadle_ogn import Bundle
from treadle_ui.render.camera import Camera
from treadle_ui.render.renderer import Display, Renderer
from treadle_ui.render.scene import make_scene

WIDTH, HEIGHT = 960, 720
FINE = 2  # Multisampling does not smooth the edges of particles; drawing larger does.


def render_still(bundle: Bundle, bounds: Sequence[Sequence[float]] | None = None) -> NDArray[np.uint8]:
    scene = make_scene(bundle)
    low, high = ((x, y, z) for x, y, z in (scene.bounds if bounds is None else bounds))
    camera = Camera().framing(low, high, WIDTH / HEIGHT)
    with closing(Renderer()) as renderer:
        display = Display(grid=False, point_pixels=Display.point_pixels * FINE)
        fine = renderer.render(scene, camera, display, (WIDTH * FINE, HEIGHT * FINE))
    return np.array(Image.fromarray(fine).reduce(FINE))
