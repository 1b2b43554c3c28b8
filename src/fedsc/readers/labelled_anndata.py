"""A site's AnnData, with each record's cluster and confidence in `obs`."""

import warnings
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from fedsc import __version__
from fedsc.atomic import replacing
from fedsc.errors import warn
from fedsc.numerics.points import Array
from fedsc.readers.anndata_files import read_whole
from fedsc.readers.source import as_text
from fedsc.readers.table import Table


def write_anndata(path: Path, table: Table, labels: Array, confidence: Array) -> list[str]:
    """Copies the AnnData that `table` was read from, or else makes one. Returns notes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="anndata")  # on old layouts and repeated names
        data, notes = _original(table), []
        if data is None:
            data, notes = _from_table(table), ["X has the study's features, as prepared"]
        for name, values in {"cluster": pd.Categorical(labels), "confidence": confidence}.items():
            if name in data.obs and "fedsc" not in data.uns:
                kept = f"{name}_original"
                data.obs[kept] = data.obs.pop(name)
                notes.append(f"its own {name!r} is now {kept!r}")
            data.obs[name] = values
        data.uns["fedsc"] = {"version": __version__}
        # SeuratDisk leaves the names in a column under this name, which anndata will not write.
        if data.raw is not None and "_index" in data.raw.var:
            data.raw.var.index = pd.Index(data.raw.var.pop("_index").to_numpy())
        with (
            replacing(path) as stream,
            h5py.File(stream, "w") as file,
            anndata.settings.override(allow_write_nullable_strings=True),
        ):
            anndata.io.write_elem(file, "/", data)
    return notes


def _original(table: Table) -> anndata.AnnData | None:
    path = table.anndata_path
    if path is None:
        return None
    if path.exists():
        data = read_whole(path)
        columns = [data.obs_names, *(column for _, column in data.obs.items())]
        if any(as_text(column) == table.ids for column in columns):
            return data
    warn(f"{path} is gone, or its records have changed, so its annotations are not copied")
    return None


def _from_table(table: Table) -> anndata.AnnData:
    """Records that were left out for their gaps are rows of zeros."""
    spread = sparse.eye_array(len(table.usable), dtype=table.points.dtype, format="csr")
    matrix = spread[:, np.flatnonzero(table.usable)] @ table.points
    obs, var = pd.DataFrame(index=table.ids), pd.DataFrame(index=table.features)
    return anndata.AnnData(
        sparse.csr_matrix(matrix) if sparse.issparse(matrix) else matrix, obs, var
    )
