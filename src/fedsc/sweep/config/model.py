"""The config's one typed definition. The JSON schema and the key reference come from it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator

from fedsc.errors import InputError
from fedsc.schema import Count, Schema, read_yaml


def yaml_number(value: Any) -> Any:
    """YAML takes 1e-3 for text."""
    return float(value) if re.fullmatch(r"(\d+\.?\d*|\.\d+)[eE][-+]?\d+", str(value)) else value


class Config(Schema):
    """The top level."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    experiments: dict[str, Any] = Field(
        min_length=1, description="Experiments by name. Each becomes an MLflow experiment."
    )
    devices_per_job: Count | None = Field(
        None,
        description="Devices in one local job. By default a job takes as many, of any trials, "
        "as make it worth starting.",
    )


class Experiment(Schema):
    """One data set, one way to deal it out, and the methods to compare on the same shards."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    description: str = Field("", description="Shown in the report and in MLflow.")
    data: dict[str, Any] = Field({}, description="Where the points come from: see the sources.")
    features: Literal["raw", "scattering"] | dict[str, Any] = Field(
        "raw",
        description="`scattering` turns each grey image into 3,472 scattering features. A mapping "
        "names a scikit-learn `transformer` and its settings; it is fitted on the pooled points.",
    )
    partition: dict[str, Any] | None = Field(None, description="How the data is dealt to devices.")
    methods: dict[str, Any] = Field(min_length=1, description="Methods, under names you choose.")
    seeds: list[Annotated[int, Field(ge=0, strict=True)]] = Field(
        [0], min_length=1, description="Every trial runs once for each seed."
    )
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {},
        description="Dotted keys, each with a list of values; every combination runs. Sweeping "
        "`methods.<name>.<key>` leaves the other methods to run once.",
    )
    cases: dict[str, dict[str, Any]] = Field(
        {},
        description="Named sets of dotted overrides, for settings that vary together. They are "
        "crossed with `sweep`.",
    )
    metrics: dict[str, str | dict[str, Any]] = Field(
        {},
        description="Scores of your own, under names you choose: `file.py:NAME` or "
        "`package.module:NAME`, a function of the true and the found labels. A mapping has that "
        "as `metric`, the function's settings, and `best: highest` or `lowest`.",
    )
    plot: Annotated[list[str], Field(min_length=1)] | None = Field(
        None, description="The scores that the report draws. Default: `acc` and your `metrics`."
    )
    published: list[dict[str, Any]] = Field(
        [],
        description="Values to show beside yours. Each has `method`, any swept keys or `case`, and "
        "scores such as `acc`.",
    )
    diagnostics: list[Literal["affinity", "incoherence", "inradius"]] = Field(
        [], description="The costly theory diagnostics to compute as well."
    )

    @field_validator("published")
    @classmethod
    def _as_on_the_axes(cls, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """YAML takes the name of a case for a number if it looks like one."""
        return [
            {k: str(v) if k in ("method", "case") else yaml_number(v) for k, v in entry.items()}
            for entry in entries
        ]

    @field_validator("description", mode="before")
    @classmethod
    def _may_be_empty(cls, description: Any) -> Any:
        return "" if description is None else description

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("list each seed once")
        return seeds


class MethodEntry(Schema):
    """Keys that every entry under `methods` takes, beside its method's settings."""

    method: str = Field(
        description="One of those below, or your own as `file.py:NAME` or `package.module:NAME`: "
        "a federated method, or a scikit-learn clusterer as a pooled baseline."
    )
    time_limit: float | None = Field(
        None, gt=0, description="CPU seconds after which the trial is marked `timed out`."
    )
    dropout: float = Field(
        0.0, ge=0, lt=1, description="The share of the devices whose uploads never arrive."
    )


def read_config(path: Path) -> Any:
    """A config file's content. A folder's YAML files are joined into one config."""
    if not path.is_dir():
        return read_yaml(path)
    files = sorted(file for file in path.iterdir() if file.suffix in (".yaml", ".yml"))
    if not files:
        raise InputError(f"{path}: this folder has no .yaml file; give a config")
    joined: dict[str, Any] = {"experiments": {}}
    for file in files:
        try:
            config = Config.parse(read_yaml(file))
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        if twice := config.experiments.keys() & joined["experiments"].keys():
            raise InputError(f"{file}: another file has the experiment {min(twice)!r}; rename one")
        joined["experiments"] |= config.experiments
        if config.devices_per_job:
            joined["devices_per_job"] = config.devices_per_job
    return joined
