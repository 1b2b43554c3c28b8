import numpy as np
import pytest
from scipy import sparse

from fedsc.datasets.preprocessing import preprocess
from fedsc.errors import InputError


def test_values_and_untouched_input():
    counts = np.array([[1.0, 3.0], [0.0, 0.0]])
    assert np.allclose(preprocess(counts, "log1p"), np.log([[2, 4], [1, 1]]))
    assert np.allclose(preprocess(counts, "library-log1p"), np.log([[2501, 7501], [1, 1]]))
    assert counts.tolist() == [[1, 3], [0, 0]]


def test_a_large_sparse_matrix_stays_sparse():
    counts = sparse.csr_array(([1.0, 3.0], ([2, 2], [0, 9])), shape=(50_000, 20_000))
    result = preprocess(counts, "library-log1p")
    assert np.allclose(result.data, np.log([2501, 7501]))
    assert counts.data.tolist() == [1, 3]


def test_negative_values_are_not_counts():
    with pytest.raises(InputError, match="needs counts"):
        preprocess(np.array([[1.0, -0.5]]), "log1p")
