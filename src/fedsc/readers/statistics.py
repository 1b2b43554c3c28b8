"""SPSS, Stata and SAS files. Their missing codes are gaps, and their value labels are levels."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fedsc.errors import InputError
from fedsc.readers.limits import check_size
from fedsc.readers.source import Frame, Reading, cell_text
from fedsc.readers.tabular import table_frame


def read(path: Path, reading: Reading) -> Frame:
    try:
        import pyreadstat
    except ModuleNotFoundError:
        raise InputError(
            "SPSS, Stata and SAS files need pyreadstat; run `pip install pyreadstat`, or in a "
            "site's install `make site-all`"
        ) from None
    suffix = path.suffix.lower()[1:]
    load = getattr(pyreadstat, "read_" + {"zsav": "sav", "xpt": "xport"}.get(suffix, suffix))
    given: dict[str, Any] = {"output_format": "dict"}
    if reading.options.encoding:
        given["encoding"] = reading.options.encoding
    about = load(str(path), metadataonly=True, **given)[1]
    check_size(about.number_rows or 0, about.number_columns)
    data, about = load(str(path), **given)
    labels = about.variable_value_labels
    # SAS keeps the labels in a catalog beside the data.
    for catalog in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
        if suffix == "sas7bdat" and catalog.exists():
            formats = pyreadstat.read_sas7bcat(str(catalog), **given)[1].value_labels
            labels = {n: formats[f] for n, f in about.variable_to_label.items() if f in formats}

    table = pa.table({name: pa.array(own, from_pandas=True) for name, own in data.items()})
    frame = table_frame(table, table.column_names, np.arange(len(table)), reading)
    if frame.turned or not (plain := frame.cells):
        return frame

    def cells(column: int) -> pa.Array:
        known = {
            cell_text(code): word for code, word in labels.get(frame.names[column], {}).items()
        }
        words = plain(column)
        return pa.array([known.get(w, w) for w in words.to_pylist()]) if known else words

    frame.cells = cells
    # Labels on a few values only, such as the ends of a scale, leave a column a number.
    frame.coded = [
        column
        for column, name in enumerate(frame.names)
        if name in labels
        and set(table[name].drop_null().unique().to_pylist()) <= {*labels[name], ""}
    ]
    return frame
