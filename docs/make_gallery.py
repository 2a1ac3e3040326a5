"""Renders the pictures of docs/gallery.md: `python docs/make_gallery.py [EXAMPLE]...`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from treadle_data import example_names, example_path
from treadle_ogn import Engine, Graph
from treadle_ui.render.still import render_still

SIZE = (480, 360)
FRAMES = {
    "cloth": 24,
    "coral": 150,
    "dam": 13,
    "embers": 70,
    "flag": 30,
    "flock": 50,
    "mandelbrot": 84,
    "pond": 60,
    "sand": 56,
    "smoke": 52,
    "throw": 45,
}


def picture(name: str) -> Image.Image:
    engine, frame = Engine(Graph.load(example_path(name))), FRAMES.get(name, 24)
    if "image" in engine.graph.outputs("out"):
        pixels = (255 * engine.evaluate("out.image", frame).numpy().clip(0, 1)).astype(np.uint8)
    else:
        pixels = render_still(engine.evaluate("out.geometry", frame))
        rows, columns = np.nonzero((pixels != pixels[0, 0]).any(axis=2))
        pixels = pixels[max(rows.min() - 16, 0) : rows.max() + 16, max(columns.min() - 16, 0) : columns.max() + 16]
    return ImageOps.pad(Image.fromarray(pixels[..., :3]), SIZE, color=tuple(map(int, pixels[0, 0, :3])))


if __name__ == "__main__":
    folder = Path(__file__).parent / "images" / "gallery"
    folder.mkdir(exist_ok=True)
    for name in sys.argv[1:] or example_names():
        picture(name).save(folder / f"{name}.jpg", quality=85)
