from typing import NamedTuple

import numpy as np
import pytest

from treadle_nodes.formats import FileError, Source
from treadle_nodes.formats.reading import read_file


class Attribute(NamedTuple):
    values: np.ndarray
    domain: str


@pytest.fixture
def read_geometry():
    """Read a file, as {attribute: (values, domain)}."""

    def read_geometry(path, **options):
        bundle = read_file(Source(path, **options), "geometry")
        return {name: Attribute(array.numpy(), bundle.domain(name)) for name, array in bundle.items()}

    return read_geometry


@pytest.fixture
def read(tmp_path, read_geometry):
    """Write text or bytes under a name and read it back, as {attribute: (values, domain)}."""

    def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_geometry(path, **options)

    return read


@pytest.fixture
def refusal(read):
    """The message with which some content is refused."""

    def refusal(name, content, **options):
        with pytest.raises(FileError) as caught:
            read(name, content, **options)
        assert name in str(caught.value)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


@pytest.fixture
def random_mesh():
    """Seeded points of every magnitude, and polygons that are all alike for even seeds and mixed for odd ones."""

    def random_mesh(seed):
        rng = np.random.default_rng(seed)
        size = rng.integers(1, 40)
        points = (rng.normal(size=(size, 3)) * 10.0 ** rng.integers(-12, 12, (size, 1))).astype(np.float32)
        counts = rng.integers(3, 8 if seed % 2 else 4, rng.integers(1, 30))
        return rng, points, [rng.integers(0, size, count).tolist() for count in counts]

    return random_mesh


@pytest.fixture
def faces_of():
    def faces_of(geometry):
        ends = np.cumsum(geometry["faceVertexCounts"].values)
        return [face.tolist() for face in np.split(geometry["faceVertexIndices"].values, ends)[:-1]]

    return faces_of
