"""Renders the pictures of docs/gallery.md: `python docs/make_gallery.py [EXAMPLE]...`."""

import math
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from treadle_data import example_names, example_path
from treadle_ogn import Bundle, Engine, Graph
from treadle_ui.render.camera import Camera
from treadle_ui.render.renderer import Display, Renderer
from treadle_ui.render.scene import make_scene

SIZE = (480, 360)
FRAMES = {
    "campfire": 40,
    "cloth": 24,
    "coral": 150,
    "dam": 13,
    "embers": 70,
    "flag": 30,
    "flock": 50,
    "jelly": 7,
    "mandelbrot": 120,
    "pond": 60,
    "ponytail": 20,
    "pour": 44,
    "runner": 26,
    "sand": 56,
    "smoke": 84,
    "snowball": 40,
    "throw": 45,
}
PITCHES = {"coral": 45, "dam": 28, "ocean": 36, "pond": 42, "pour": 36, "ripple": 40, "sand": 30}
"""Degrees above the horizon, for what lies flat."""
YAWS = {"ponytail": 75, "runner": 70}


def picture(name: str) -> Image.Image:
    engine, frame = Engine(Graph.load(example_path(name))), FRAMES.get(name, 24)
    if "image" in engine.graph.outputs("out"):
        pixels = (255 * engine.evaluate("out.image", frame).numpy().clip(0, 1)).astype(np.uint8)
        margin = max(len(pixels) * SIZE[0] // SIZE[1] - pixels.shape[1], 0) // 2
        return ImageOps.fit(Image.fromarray(np.pad(pixels, ((0, 0), (margin, margin), (0, 0)), "edge")), SIZE)
    pixels = rendered(engine.evaluate("out.geometry", frame), PITCHES.get(name, 22), YAWS.get(name))
    rows, columns = np.nonzero((pixels != pixels[0, 0]).any(axis=2))
    pixels = pixels[max(rows.min() - 32, 0) : rows.max() + 32, max(columns.min() - 32, 0) : columns.max() + 32]
    return ImageOps.pad(Image.fromarray(pixels[..., :3]), SIZE, color=tuple(map(int, pixels[0, 0, :3])))


def rendered(geometry: Bundle, pitch: float, yaw: float | None) -> np.ndarray:
    scene = make_scene(geometry)
    turned = {} if yaw is None else {"yaw": math.radians(yaw)}
    camera = Camera(pitch=math.radians(pitch), **turned).framing(*scene.bounds, SIZE[0] / SIZE[1])
    with closing(Renderer()) as renderer:
        return renderer.render(scene, camera, Display(grid=False), (4 * SIZE[0], 4 * SIZE[1]))


if __name__ == "__main__":
    folder = Path(__file__).parent / "images" / "gallery"
    folder.mkdir(exist_ok=True)
    for name in sys.argv[1:] or example_names():
        picture(name).save(folder / f"{name}.jpg", quality=85)
