"""How to read a user's file. Each key is also a flag: `id_column` is `--id-column`."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, field_validator

from fedsc.errors import InputError
from fedsc.schema import Count, Schema

_ROWS = re.compile(r"((?P<file>.+):)?(?P<first>[1-9][0-9]*)(-(?P<last>[0-9]+))?")


class ReadOptions(Schema):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id_column: str | None = Field(
        None,
        description="The column with the records' ids, by name or by number from 1. Default: one "
        "that is named like an id, or a first column that is unnamed or holds distinct text.",
    )
    donor_column: str | None = Field(
        None, description="The column that names each record's donor; the floor then counts donors."
    )
    label_column: str | None = Field(
        None, description="A column of known classes. It is used for scoring only."
    )
    ignore_columns: tuple[str, ...] = Field((), description="Columns that are not features.")
    keep_columns: tuple[str, ...] = Field(
        (), description="Columns that are features as they are, although they are doubted."
    )
    missing: Literal["error", "zero", "mean", "unassigned"] = Field(
        "error",
        description="For an empty or non-numeric cell: stop, fill in zero or the feature's mean "
        "in this file, or give the record the cluster -1. A table keeps its gaps by default.",
    )
    features_in_rows: bool = Field(
        False,
        description="Each row is a feature and each column a record. Not needed where the "
        "features' names are already known.",
    )
    feature_column: str | None = Field(
        None,
        description="Where the features' names are: a column of `var` in an .h5ad file, `id` or "
        "`name` in 10x data, or a column of a table with features in rows.",
    )
    feature_type: str | None = Field(
        None,
        description="Which features of 10x data to take, such as `Antibody Capture`, or `all`. "
        "Default: Gene Expression.",
    )
    layer: str | None = Field(
        None,
        description="The matrix, where a file has several: a layer of AnnData, its `raw.X` or an "
        "entry of its `obsm`; an array of an .npz, HDF5 or MATLAB file; or a genome of 10x data. "
        "Default: X.",
    )
    sheet: str | None = Field(None, description="The sheet of a workbook with several tables.")
    header: Count | Literal["auto", "none"] = Field(
        "auto", description="The row with the columns' names, counted from 1, or `none`."
    )
    skip_rows: tuple[str, ...] = Field(
        (),
        description="Rows of a text file or a sheet that are no records, counted from 1, such as "
        "`2` or `122-124`. `north.csv:2` skips one in that file only.",
    )
    delimiter: Literal["auto", "comma", "semicolon", "tab", "pipe", "space"] = Field(
        "auto", description="What separates the cells of a text file."
    )
    decimal: Literal["auto", "point", "comma"] = Field("auto", description="The decimal mark.")
    encoding: str | None = Field(
        None, description="A text file's encoding, if it is not Unicode. Default: Windows-1252."
    )
    image_size: Count | None = Field(
        None, description="Resize a folder's images to this many pixels a side."
    )

    @field_validator("ignore_columns", "keep_columns", "skip_rows", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | int) else value

    @field_validator("skip_rows")
    @classmethod
    def _are_rows(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        entries = tuple(part.strip() for entry in entries for part in entry.split(","))
        for entry in entries:
            found = _ROWS.fullmatch(entry)
            if not found or int(found["last"] or found["first"]) < int(found["first"]):
                raise ValueError(f"got {entry!r}; give rows from 1, as 2, 122-124 or north.csv:2")
        return entries

    def rows_to_skip(self, path: Path | str) -> list[tuple[int, int]]:
        """The first and last row of each run that `skip_rows` names for this file."""
        runs = []
        for found in filter(None, map(_ROWS.fullmatch, self.skip_rows)):
            file = Path(found["file"] or path).expanduser()
            if not file.exists():
                raise InputError(f"--skip-rows names {file}, which does not exist; check the path")
            if file.samefile(path):
                runs.append((int(found["first"]), int(found["last"] or found["first"])))
        return runs

    def roles(self, *ignored: str | None) -> list[tuple[str, Any]]:
        """The columns that these options name, with their roles. Of two, the later one holds."""
        named: dict[str, tuple[str | None, ...]] = {
            "feature": self.keep_columns,
            "ignore": (*self.ignore_columns, *ignored),
            "id": (self.id_column,),
            "label": (self.label_column,),
            "donor": (self.donor_column,),
        }
        return [(name, role) for role, names in named.items() for name in names if name]
