"""Turn the sites' own files into shards, reading them exactly as the site commands do."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fedsc.datasets.preprocessing import preprocess
from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers import read_table, site_names
from fedsc.readers.options import ReadOptions
from fedsc.sweep.stages.job import Job
from fedsc.sweep.stages.shards import Shard, write_shards


def read_sites(job: Job) -> None:
    write_shards(job, _sites(job))


def _sites(job: Job) -> Iterator[tuple[str, Shard, dict[str, Array]]]:
    source = job.spec["data"]
    options = ReadOptions.parse({key: source[key] for key in ReadOptions.model_fields})
    paths = [Path(file).expanduser() for file in source["files"]]
    features = None
    classes: dict[str, int] = {}
    for name, path in zip(site_names(paths), paths, strict=True):
        with job.notes.collect(name):
            table = read_table(path, options, features)
        print(table.summary)
        features = table.features
        try:
            points = preprocess(table.points, source["preprocess"])
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        texts = [""] * len(table.usable) if table.labels is None else table.labels
        labels = [classes.setdefault(text, len(classes)) if text else -1 for text in texts]
        donors = None if table.donors is None else np.asarray(table.donors, dtype=str)
        shard = Shard(points, donors, np.asarray(table.ids, dtype=str), table.usable)
        yield name, shard, {"labels": np.array(labels, np.int32), "usable": table.usable}
    job.require_unchanged_inputs()
