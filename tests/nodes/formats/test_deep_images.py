import numpy as np
import OpenImageIO as oiio
import pytest

from treadle_nodes.formats import FileError, Source, read_file, save
from treadle_nodes.formats.marks import begins_with_mark
from treadle_ogn import Engine, Graph


def write(path, pixels, **settings):
    spec = oiio.ImageSpec(
        pixels.shape[1], pixels.shape[0], pixels.shape[2], "float" if pixels.dtype == "f" else "uint16"
    )
    for name, value in settings.items():
        setattr(spec, name, value)
    file = oiio.ImageOutput.create(str(path))
    assert file.open(str(path), spec) and file.write_image(pixels) and file.close()
    return path


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm"])
def test_sixteen_bits_are_all_read(name, tmp_path):
    pixels = np.arange(1000, 1018, dtype=np.uint16).reshape(2, 3, 3)
    np.testing.assert_allclose(
        read_file(Source(write(tmp_path / name, pixels)), "image")[..., :3] * 65535, pixels, atol=0.01
    )


def test_an_exr_layer_is_put_in_its_frame(tmp_path):
    names = ("View.Combined.R", "View.Combined.G", "View.Combined.B", "View.Depth.Z")
    path = write(
        tmp_path / "a.exr", np.float32([[[9, -1, 0.5, 7]]]), channelnames=names, x=1, full_width=2, alpha_channel=-1
    )
    assert read_file(Source(path), "image").tolist() == [[[0, 0, 0, 0], [9, -1, 0.5, 1]]]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(FileError, match="damaged"):
        read_file(Source(path), "image")


@pytest.mark.parametrize(("name", "most", "error"), [("b.exr", 50, 0), ("b.png", 1, 3e-5)])
def test_linear_light_goes_through_the_nodes_at_full_depth(name, most, error, tmp_path):
    pixels = np.random.default_rng(0).uniform(0, most, (3, 2, 4)).astype("f")
    save(tmp_path / "a.exr", pixels)
    graph = Graph()
    graph.add("treadle.ReadImage", "read", inputs={"path": str(tmp_path / "a.exr"), "linear": True})
    graph.add("treadle.WriteImage", "write", inputs={"path": str(tmp_path / name), "linear": True, "deep": True})
    graph.add("treadle.ReadImage", "back", inputs={"linear": True})
    graph.connect("read.pixels", "write.pixels")
    graph.connect("write.file", "back.path")
    np.testing.assert_allclose(Engine(graph, trust=True).evaluate("back.pixels").numpy(), pixels, atol=error, rtol=0)
    assert begins_with_mark(tmp_path / name)
