import numpy as np
import pytest

import treadle as wp
from treadle import sparse


def dense(matrix):
    out = np.zeros((matrix.nrow, matrix.ncol, *matrix.block_shape))
    out[matrix.uncompress_rows().numpy(), matrix.columns.numpy()] = matrix.scalar_values.numpy()
    return out.transpose(0, 2, 1, 3).reshape(matrix.shape)


def drawn(seed, nrow, ncol, block, count=14):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(nrow, size=count), random.integers(ncol, size=count)
    values, expected = random.normal(size=(count, *block)), np.zeros((nrow, ncol, *block))
    np.add.at(expected, (rows, columns), values)
    matrix = sparse.bsr_from_triplets(nrow, ncol, wp.array(rows, int), wp.array(columns, int), wp.array(values))
    return matrix, expected.transpose(0, 2, 1, 3).reshape(matrix.shape)


def same(matrix, expected):
    np.testing.assert_allclose(dense(matrix), expected, atol=1e-12)


@pytest.mark.parametrize(("block", "count"), [((1, 1), 14), ((2, 3), 14), ((2, 3), 0)])
def test_arithmetic_agrees_with_numpy(block, count):
    (a, x), (b, y) = drawn(0, 6, 4, block, count), drawn(1, 6, 4, block)
    same(a, x)
    same(2 * a - b / 4, 2 * x - y / 4)
    same(a @ b.transpose(), x @ y.T)
    square = b.transpose() @ a
    same(sparse.bsr_mm(square, square, square, 2.0, 3.0), 2 * (y.T @ x) @ (y.T @ x) + 3 * y.T @ x)
    same(sparse.bsr_copy(a, block_shape=(3, 2)), x)
    vector, other = np.arange(x.shape[1], dtype=float), np.arange(x.shape[0], dtype=float)
    np.testing.assert_allclose((a @ wp.array(vector)).numpy().ravel(), x @ vector, atol=1e-12)
    result = sparse.bsr_mv(a, wp.array(other), wp.array(vector), 2.0, 3.0, transpose=True)
    np.testing.assert_allclose(result.numpy(), 2 * other @ x + 3 * vector, atol=1e-12)


def test_diagonals_and_a_product_in_place():
    same(sparse.bsr_identity(2, wp.mat22d), np.eye(4))
    same(sparse.bsr_diag(wp.float64(3), 2, 3), 3 * np.eye(2, 3))
    a, x = drawn(2, 4, 4, (1, 1))
    same(sparse.bsr_diag(sparse.bsr_get_diag(a)), np.diag(np.diag(x)))
    vector = wp.ones(4, wp.float64)
    np.testing.assert_allclose(sparse.bsr_mv(a, vector, vector).numpy(), x.sum(1))


def test_zeros_and_strays_are_left_out_and_mistakes_refused():
    places, values = wp.array([0, 1, 2, -1], int), wp.array(np.array([1.0, 0, 3, 4]))
    a = sparse.bsr_from_triplets(2, 2, places, places, values)
    assert (a.nnz_sync(), a.offsets.list(), a.values.list()) == (1, [0, 1, 1], [1])
    for mistake in (lambda: a @ values, lambda: a + drawn(0, 3, 3, (1, 1))[0], lambda: a @ drawn(0, 3, 3, (1, 1))[0]):
        with pytest.raises(ValueError, match="BsrMatrix"):
            mistake()


def test_gradients_pass_through_assembly_and_products():
    rows, columns = wp.array([0, 1, 1, 0], int), wp.array([0, 0, 1, 0], int)

    def function(values, x):
        a = sparse.bsr_from_triplets(2, 2, rows, columns, values)
        return (a @ a * 2.0) @ x

    inputs = [wp.array(np.arange(1.0, count + 1), requires_grad=True) for count in (4, 2)]
    assert wp.autograd.jacobian(function, inputs=inputs).keys() == {(0, 0), (1, 0)}
    assert wp.autograd.gradcheck(function, inputs=inputs)


def test_kernels_find_the_rows_and_places_of_blocks():
    @wp.kernel
    def find(offsets: wp.array[int], columns: wp.array[int], rows: wp.array[int], places: wp.array2d[int]):
        i, j = wp.tid()
        rows[i] = wp.sparse.bsr_row_index(offsets, 4, i)
        places[i, j] = wp.sparse.bsr_block_index(i, j, offsets, columns)

    rows, places = wp.zeros(4, int), wp.zeros((4, 3), int)
    wp.launch(find, (4, 3), [wp.array([0, 0, 2, 2, 3], int), wp.array([0, 1, 2], int), rows, places])
    assert rows.list() == [1, 1, 3, -1]
    assert places.numpy().tolist() == [[-1, -1, -1], [0, 1, -1], [-1, -1, -1], [-1, -1, 2]]
