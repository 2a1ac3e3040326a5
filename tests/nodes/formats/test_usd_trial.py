"""A stage that would crash USD's library is refused, and this process lives. The fixture has a few bytes changed."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from treadle_nodes.formats import FileError, load, save, usd_trial

CRASHING = Path(__file__).parents[2] / "fixtures" / "damaged" / "crashing.usdc"
CLIPS = 'def Points "a" (clips = {{dictionary default = {{{}\nstring primPath = "/a"}}}}) {{\n}}'
POINTS = np.float32([[1, 2, 3]])


@pytest.mark.parametrize(
    "use",
    [
        'def "a" (references = @bad.1.usdc@</a>) {\n}',
        CLIPS.format("asset[] assetPaths = [@bad.1.usdc@]\ndouble2[] active = [(0, 0)]"),
        CLIPS.format(
            'string templateAssetPath = "./bad.#.usdc"\ndouble templateStartTime = 1\n'
            "double templateEndTime = 1\ndouble templateStride = 1"
        ),
    ],
    ids=["reference", "clip", "clip template"],
)
def test_a_crash_in_a_layer_of_a_text_stage_is_an_error(use, tmp_path, refusal):
    shutil.copy(CRASHING, tmp_path / "bad.1.usdc")
    assert "corrupt" in refusal("scene.usda", f"#usda 1.0\n{use}\n", frame=lambda: 1)


def test_a_crash_is_an_error_and_the_next_file_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "packed.usdz", "w") as package:
        package.write(CRASHING, "inner.usdc")
    for path in (CRASHING, tmp_path / "packed.usdz"):
        with pytest.raises(FileError, match="the file is corrupt"):
            load(path)
    save(tmp_path / "é whole.usdc", POINTS)
    np.testing.assert_array_equal(load(tmp_path / "é whole.usdc")["points"].numpy(), POINTS)


def test_files_are_still_read_where_no_child_can_start(tmp_path, monkeypatch):
    save(tmp_path / "whole.usdc", POINTS)
    usd_trial._stop_child()
    monkeypatch.setattr("sys.executable", str(tmp_path / "missing"))
    np.testing.assert_array_equal(load(tmp_path / "whole.usdc")["points"].numpy(), POINTS)
