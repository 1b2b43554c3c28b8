"""With the kind table, estimators take data frames as they are."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fedsc import FedSCPlus
from fedsc.errors import FedSCWarning, InputError, Notes
from fedsc.estimators.columns import table_columns, table_matrices

NAN = np.nan


@pytest.mark.parametrize("form", [pd.DataFrame, pd.DataFrame.convert_dtypes, pa.Table.from_pandas])
def test_levels_are_agreed_over_all_devices(form):
    first = pd.DataFrame({"age": [50, NAN], "sex": ["F", None], "smoker": [True, False]})
    second = pd.DataFrame({"smoker": ["no", "Yes"], "sex": ["m", "f"], "age": [1, 2]})
    first["stage"], second["stage"] = pd.Categorical([1, 3]), pd.Categorical([2, None])
    devices = {"a": form(first), "b": form(second)}
    columns = table_columns(devices)
    assert columns.levels == (0, 2, 2, 3)
    matrices = table_matrices(devices, columns, Notes())
    np.testing.assert_array_equal(
        matrices["a"], [[50, 1, 0, 0, 1, 1, 0, 0], [NAN, NAN, NAN, 1, 0, 0, 0, 1]]
    )
    np.testing.assert_array_equal(
        matrices["b"], [[1, 0, 1, 1, 0, 0, 1, 0], [2, 1, 0, 0, 1, NAN, NAN, NAN]]
    )


def test_sparse_columns_are_numbers_and_dates_are_refused():
    frame = pd.DataFrame({"a": pd.arrays.SparseArray([0, 1.0])})
    assert table_columns({"0": frame}).levels is None
    with pytest.raises(InputError, match="'day' holds dates"):
        table_columns({"0": frame.assign(day=pd.Timestamp("2024-01-05"))})


def test_ids_are_no_category(labs):
    with pytest.raises(InputError, match=r"column 'id' has 180 different texts.*drop it"):
        FedSCPlus(3, kind="table").fit([labs(0), labs(1)])


@pytest.mark.slow
def test_frames_give_the_labels_of_their_matrices_also_in_predict(labs):
    frames = [labs(seed, ward=["a", "b", "b"]).drop(columns="id") for seed in range(3)]
    matrices = [pd.get_dummies(frame).to_numpy(float) for frame in frames]
    fitted = FedSCPlus(3, kind="table", random_state=0).fit(frames)
    plain = FedSCPlus(3, kind="table", levels=(0, 0, 0, 2), random_state=0).fit(matrices)
    np.testing.assert_array_equal(fitted.labels_, plain.labels_)
    assert (fitted.n_features_in_, list(fitted.feature_names_in_)) == (4, list(frames[0]))
    new = frames[0][frames[0]["ward"] == "b"].iloc[:, ::-1]
    expected = plain.predict({"0": matrices[0][new.index]})
    np.testing.assert_equal(fitted.predict({"0": new}), expected)
    with pytest.warns(FedSCWarning, match="60 cell.* of 'ward' have a level that fit did not see"):
        fitted.predict({"0": new.assign(ward="c")})


@pytest.mark.slow
def test_a_device_that_took_no_part_is_labelled_from_the_model(labs):
    *frames, new = (labs(seed, ward=["a", "b", "b"]).drop(columns="id") for seed in range(4))
    fitted = FedSCPlus(3, kind="table", random_state=0).fit(frames)
    new.loc[::7, "crp"] = NAN
    np.testing.assert_array_equal(
        fitted.predict({"new": new})["new"], np.tile(fitted.labels_[0][:3], 30)
    )


def test_words_need_the_kind_table(labs):
    with pytest.raises(InputError, match="column 'ward' holds words; give kind='table'"):
        FedSCPlus(3).fit([labs(ward=["a", "b"]).drop(columns="id")])
