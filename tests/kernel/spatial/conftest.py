"""Meshes, and brute-force answers in doubles."""

from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp


def dot(a, b):
    return np.einsum("...i,...i", a, b)


def distances_to_faces(corners, point):
    """By the edges, and by the plane where the point lies over the face."""
    a, b, c = np.moveaxis(corners.astype(float) - point, 1, 0)
    normal, least, over = np.cross(b - a, c - a), np.inf, True
    with np.errstate(all="ignore"):
        for start, end in ((a, b), (b, c), (c, a)):
            along = np.nan_to_num(np.clip(-dot(start, end - start) / dot(end - start, end - start), 0, 1))
            least = np.minimum(least, np.linalg.norm(start + along[:, None] * (end - start), axis=1))
            over = over & (dot(np.cross(start, end), normal) > 0)
        return np.where(over, np.abs(dot(a, normal)) / np.linalg.norm(normal, axis=1), least)


def ray_distances(corners, start, direction):
    a, b, c = np.moveaxis(corners.astype(float) - start, 1, 0)
    sides = np.stack([np.cross(p, q) @ direction.astype(float) for p, q in ((a, b), (b, c), (c, a))])
    normal = np.cross(b - a, c - a)
    with np.errstate(all="ignore"):
        t = dot(a, normal) / (normal @ direction)
    return np.where(((sides > 0).all(0) | (sides < 0).all(0)) & (t >= 0), t, np.inf)


def winding_number(corners, point):
    rays = corners.astype(float) - point
    a, b, c = np.moveaxis(rays / np.linalg.norm(rays, axis=2, keepdims=True), 1, 0)
    return np.arctan2(dot(a, np.cross(b, c)), 1 + dot(a, b) + dot(b, c) + dot(c, a)).sum() / (2 * np.pi)


@pytest.fixture(scope="session")
def brute():
    return SimpleNamespace(distances=distances_to_faces, ray=ray_distances, winding=winding_number)


@pytest.fixture(scope="session")
def vectors():
    return lambda values, **options: wp.array(np.asarray(values, np.float32).reshape(-1, 3), dtype=wp.vec3, **options)


@pytest.fixture(scope="session")
def mesh_of(vectors):
    """A mesh of separate triangles, from their corners."""

    def make(corners, **options):
        points = vectors(corners)
        return wp.Mesh(points, wp.array(np.arange(len(points)), dtype=int), **options)

    return make


@pytest.fixture(scope="session")
def tetrahedron():
    return np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])[[[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]]


@pytest.fixture(scope="session", params=["spot", "suzanne", "stanford-bunny"])
def public_mesh(request, shared_data):
    """Its name, and its triangles' corners."""
    rows = [line.split() for line in (shared_data / "meshes" / f"{request.param}.obj").read_text().splitlines()]
    points = np.float32([row[1:4] for row in rows if row[:1] == ["v"]])
    faces = [[int(corner.split("/")[0]) - 1 for corner in row[1:]] for row in rows if row[:1] == ["f"]]
    return request.param, points[[(face[0], *face[i : i + 2]) for face in faces for i in range(1, len(face) - 1)]]
