import csv
import io
import tracemalloc

import numpy as np
import pytest

from treadle import TreadleError
from treadle_ui.inspector.sheet import HISTOGRAM_BINS, Sheet


@pytest.fixture
def arrays():
    random = np.random.default_rng(1)
    heat = random.normal(size=600_000)
    heat[::1000], heat[7] = np.nan, np.inf
    return {"points": random.normal(size=(600_000, 3)).astype(np.float32), "heat": heat}


def test_columns_are_views_named_by_component(arrays):
    sheet = Sheet({**arrays, "m": np.zeros((600_000, 1, 2))})
    assert list(sheet.columns) == ["points.x", "points.y", "points.z", "heat", "m[0,0]", "m[0,1]"]
    assert np.shares_memory(sheet.columns["points.y"], arrays["points"])


def test_statistics_agree_with_numpy(arrays):
    finite = arrays["heat"][np.isfinite(arrays["heat"])]
    found = Sheet(arrays).statistics("heat")
    assert (found.nan_count, found.infinite_count) == (600, 1)
    assert (found.minimum, found.maximum) == (finite.min(), finite.max())
    assert found.mean == pytest.approx(finite.mean())
    assert found.histogram == tuple(np.histogram(finite, HISTOGRAM_BINS)[0])


@pytest.mark.parametrize(
    ("values", "mean"), [([], None), ([np.nan], None), ([2.0, 2.0], 2.0), ([-1.7e308, 1.7e308], 0.0), ([True], 1.0)]
)
def test_statistics_of_odd_columns(values, mean):
    assert Sheet({"v": np.array(values)}).statistics("v").mean == mean


def test_filter_and_sort(arrays):
    y, heat = arrays["points"][:, 1], arrays["heat"]
    rows = Sheet(arrays).select("0 < points.y < 0.5 and not isnan(heat) and index % 2 == 1", "heat", descending=True)
    wanted = np.flatnonzero((y > 0) & (y < 0.5) & ~np.isnan(heat) & (np.arange(len(y)) % 2 == 1))
    np.testing.assert_array_equal(np.sort(rows), wanted)
    assert (np.diff(heat[rows]) <= 0).all()


def test_unsigned_columns_sort_downwards():
    assert Sheet({"v": np.array([0, 9, 3], np.uint32)}).select("", "v", descending=True).tolist() == [1, 2, 0]


@pytest.mark.parametrize("condition", ["v >", "w > 1", "print(v)", "v == 'a'", "v.real > 0", "[v]"])
def test_a_bad_filter_is_explained(condition):
    with pytest.raises(TreadleError, match=r"condition|no column"):
        Sheet({"v": np.arange(3)}).select(condition)


def test_csv_keeps_every_digit_and_names_as_text():
    values = np.array([0.1, -1 / 3, np.nan], np.float32)
    file = io.BytesIO()
    Sheet({"=1+1": values, 'a,"b"': np.arange(3)}).write_csv(file, np.array([1, 0]))
    header, *lines = csv.reader(io.StringIO(file.getvalue().decode()))
    assert header == ["index", "'=1+1", 'a,"b"']
    assert [(int(line[0]), np.float32(line[1])) for line in lines] == [(1, values[1]), (0, values[0])]


def test_csv_has_columns_that_the_table_leaves_out():
    wide, file = np.arange(2 * 3000 * 3).reshape(2, 3000, 3), io.BytesIO()
    Sheet({"wide": wide}).write_csv(file)
    file.seek(0)
    np.testing.assert_array_equal(np.loadtxt(file, delimiter=",", skiprows=1)[:, 1:], wide.reshape(2, -1))


def test_npy_of_several_arrays_has_a_field_for_each(arrays):
    file = io.BytesIO()
    Sheet(arrays).write_npy(file, np.array([5, 2]))
    file.seek(0)
    np.testing.assert_array_equal(np.load(file)["points"], arrays["points"][[5, 2]])


def test_ten_million_rows_scroll_without_a_copy(qtbot):
    from PySide6.QtCore import Qt

    from treadle_ui.inspector.table import SheetTable

    values = np.arange(10_000_000, dtype=np.int32)
    table = SheetTable()
    qtbot.addWidget(table)
    table.show()
    tracemalloc.start()
    table.show_sheet(Sheet({"v": values}), None)
    qtbot.keyClick(table.view, Qt.Key.Key_End)
    table.grab()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert table.model.index(table.model.rowCount() - 1, 0).data() == "9999999"
    assert peak < values.nbytes / 20


def test_text_is_filtered_sorted_and_exported_as_text():
    sheet = Sheet({"name": np.array(["oak", "=1+1", "ash", "oak"], object), "age": np.arange(4)})
    assert sheet.select('name == "oak" and age > 0').tolist() == [3]
    assert sheet.select("", "name", descending=True).tolist() == [0, 3, 2, 1]
    assert sheet.statistics("name") is None
    for condition in ("name * 3", "name > 1", 'age == "oak"'):
        with pytest.raises(TreadleError):
            sheet.select(condition)
    sheet.write_csv(file := io.BytesIO())
    assert file.getvalue().decode().split()[1:3] == ["0,oak,0", "1,'=1+1,1"]
    sheet.write_npy(file := io.BytesIO())
    assert np.load(io.BytesIO(file.getvalue()))["name"].tolist() == ["oak", "=1+1", "ash", "oak"]
