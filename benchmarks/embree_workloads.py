"""The rays, cast by Embree through the embreex package, which takes one ray at a time on one core."""

import numpy as np
import scenes
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene


def raycast():
    scene, aims = EmbreeScene(), scenes.places_to_aim_at()
    TriangleMesh(scene, *scenes.hills())
    aims[:, 1] = -2.0
    directions = aims / np.linalg.norm(aims, axis=1, keepdims=True)
    eyes, latest = np.tile(np.float32([0, 2, 0]), (len(aims), 1)), []

    def step():
        latest[:] = [scene.run(eyes, directions, query="DISTANCE")]

    return step, lambda: latest[0]
