"""Scattering features for one part of a data set, shared by every trial that draws from it."""

from fedsc.datasets.scattering import scattering_features
from fedsc.numerics.images import as_pixels
from fedsc.storage.hdf5 import open_file, write_file
from fedsc.sweep.plan.steps import batch_range
from fedsc.sweep.stages.job import Job


def scatter(job: Job) -> None:
    part, parts = batch_range(job.batch)[0], job.spec["parts"]
    with open_file(job.parent("data").files()[0], "data") as file:
        count = len(file["records"])
        images = file["records"][count * part // parts : count * (part + 1) // parts]
    write_file(job.outputs[0], "features", {"records": scattering_features(as_pixels(images))})
