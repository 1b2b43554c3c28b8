"""For any frame, however it is saved: a row for each record, and a level for each word."""

import numpy as np
import pandas as pd
import pytest

from fedsc.estimators.tables import read_devices
from fedsc.readers import read_table
from fedsc.readers.options import ReadOptions

WORDS = [
    ["AA", "Aa", "aa", "aA"],
    ["N", "F", "Y", "T", "K"],
    ["yes", "Yes", "Y", "no", "TRUE"],
    ["<12", ">=12", "12-24"],
    ["Na", "K", "None", "Nan"],
    ["+", "-", "++", "+/-"],
    ["Süd", "süd", "a, b", 'the "old" one', "a|b", "a/b", "x;y", "two\nlines"],
    ["i", "I", "II", "II.", "0"],
]
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "german.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "quoted.csv": lambda frame, path: frame.to_csv(path, index=False, quoting=1),
    "a.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}


def any_frame(rng):
    size, columns = int(rng.integers(90, 130)), {}
    for number in range(rng.integers(1, 4)):
        scale = 10.0 ** rng.integers(0, 4)
        columns[f"n{number}"] = (scale * rng.normal(size=size)).round(rng.choice([1, 2, 5]))
    for number in range(rng.integers(1, 4)):
        words = WORDS[rng.integers(len(WORDS))]
        chosen = rng.permutation(words)[: rng.integers(3, len(words) + 1)]
        columns[f"c{number}"] = rng.permutation(np.resize(chosen, size)).astype(object)
    frame = pd.DataFrame(columns)[rng.permutation(list(columns))]
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    frame.iloc[[rng.choice([0, 50]), rng.choice([1, size - 2])]] = np.nan
    frame.loc[size - 1, "n0"] = 0.5  # a sheet ends with its last cell
    if rng.random() < 0.5:
        frame.insert(0, "id", [f"{row}{rng.choice(list('ab'))}" for row in range(size)])
    return frame


@pytest.mark.filterwarnings("ignore:.*differ only in their spelling")
@pytest.mark.parametrize("form", [*WRITERS, "frame", "categories"])
@pytest.mark.parametrize("seed", range(12))
def test_records_and_levels_are_kept(tmp_path, seed, form):
    frame = any_frame(np.random.default_rng(seed))
    if form in WRITERS:
        WRITERS[form](frame, tmp_path / form)
        table = read_table(tmp_path / form, ReadOptions(), mixed=True)
    else:
        kinds = {name: "category" for name in frame if name[0] == "c" and form == "categories"}
        table = read_devices({"0": frame.astype(kinds)}, {}, None, mixed=True)["0"]

    assert table.ids == list(map(str, frame.get("id", frame.index)))
    values = frame.drop(columns="id", errors="ignore")
    assert table.usable.tolist() == values.notna().any(axis=1).tolist()
    assert [column.name for column in table.columns.features] == list(values)
    for column, span in table.columns.spans():
        cells, read = values.loc[table.usable, column.name], table.points[:, span]
        assert np.isnan(read[:, 0]).tolist() == cells.isna().tolist()
        read = read[cells.notna()]
        found = np.take(column.levels, read.argmax(axis=1)) if column.levels else read[:, 0]
        assert found.tolist() == cells.dropna().tolist()
