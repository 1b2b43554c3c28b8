"""A working directory for the workflow, driven as a user would drive it."""

import csv
import subprocess
import sys
from collections import Counter

import numpy as np
import yaml
from helpers import run_fedsc

from fedsc.storage.batches import read_batch
from fedsc.storage.hdf5 import read_file


def small_experiment(**changes):
    return {
        "data": {"source": "synthetic", "subspaces": 4, "subspace_dim": 3, "noise": 0.2},
        "partition": {"devices": 12, "classes_per_device": 2, "points_per_class": 15},
        "methods": {"ssc": {"method": "fed-sc", "local_clusters": 2}},
    } | changes


class Workspace:
    def __init__(self, folder):
        self.folder, self.results = folder, folder / "results"
        folder.mkdir(parents=True, exist_ok=True)

    def configure(self, experiment, **top):
        config = {"experiments": {"small": experiment}} | top
        (self.folder / "c.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def fedsc(self, *words, **options):
        return run_fedsc(*words, cwd=self.folder, **options)

    def run(self, *words, **options):
        return self.fedsc("run", "c.yaml", *words, **options)

    def snakemake(self, *words, check=True):
        command = [sys.executable, "-m", "snakemake", *map(str, words)]
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=self.folder, **merged)
        assert (done.returncode == 0) == check, done.stdout
        return done.stdout

    def rows(self):
        with (self.results / "metrics.tsv").open() as file:
            return list(csv.DictReader(file, delimiter="\t"))

    def labels(self, row):
        devices, _ = read_batch(self.folder / row["folder"] / "labels.h5", "labels")
        return {name: device["labels"] for name, device in devices.items()}

    def shards(self):
        """Of the only partition."""
        files = self.results.glob("shards/*/devices/*.h5")
        return {file.stem: read_file(file, "shard")[0]["points"] for file in files}

    def outputs(self):
        """When each job's output was written."""
        files = [*self.results.glob("*/*/*.h5"), *self.results.glob("scores/*/scores.json")]
        return {file: file.stat().st_mtime_ns for file in files}

    def jobs_since(self, before):
        """How many steps of each stage were written, or written again."""
        changed = {file.parent for file, when in self.outputs().items() if before.get(file) != when}
        return Counter(folder.parent.name for folder in changed)

    def runs(self, uri=None, deleted=False):
        client = self.client(uri)
        experiment = client.get_experiment_by_name("small").experiment_id
        return list(client.search_runs([experiment], run_view_type=2 if deleted else 1))

    def client(self, uri=None):
        from mlflow import MlflowClient

        return MlflowClient(uri or f"sqlite:///{self.results / 'mlflow.db'}")


def assert_same_labels(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name])
