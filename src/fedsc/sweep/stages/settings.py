"""A step's method and settings, with the two counts that a config may take from the true labels."""

from typing import Any

from fedsc.federation.round import Round
from fedsc.methods import load_method
from fedsc.sweep.stages.job import Job
from fedsc.sweep.stages.shards import class_counts


def method_and_settings(job: Job) -> tuple[Any, Any]:
    method, values = load_method(job.spec["method"]), dict(job.spec["settings"])
    no_count = "n_clusters" in values and values["n_clusters"] is None
    if no_count or values.get("local_clusters") == "max_classes":
        drawn, most = class_counts(job.parent("shards"))
        if no_count:
            values["n_clusters"] = drawn
        if values.get("local_clusters") == "max_classes":
            values["local_clusters"] = most
    return method, method.settings.parse(values)


def start_round(job: Job) -> Round:
    return Round(*method_and_settings(job), job.spec["seed"], job.notes)
