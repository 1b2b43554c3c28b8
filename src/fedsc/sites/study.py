"""The study file: all that the parties must agree on, and no records."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, field_validator

from fedsc.atomic import write_text
from fedsc.datasets.preprocessing import Preprocessing
from fedsc.errors import InputError
from fedsc.federation.audit import LOWEST_FLOOR
from fedsc.federation.round import Round
from fedsc.methods import load_method
from fedsc.schema import Schema, read_yaml

FORMAT_VERSION = 1
DEFAULT_FLOOR = 10
HEADING = "# A fedsc study. Give every party this same file; any change makes it another study.\n"

# For simulations only: the first two protect nothing, and `pca` gives each site its own axes.
_SIMULATED = ("channel_noise", "quantize_bits", "pca")


class Study(Schema):
    format_version: Literal[1] = Field(description="Write the file with `fedsc study init`.")
    method: Literal["fed-sc-plus", "fed-sc", "k-fed"] = "fed-sc-plus"
    settings: dict[str, Any] = Field(description="It holds at least n_clusters.")
    preprocess: Preprocessing = "none"
    seed: int = Field(0, ge=0)
    features: tuple[str, ...] = Field(min_length=1, description="It lists the features' names.")

    @field_validator("features")
    @classmethod
    def _distinct(cls, features: tuple[str, ...]) -> tuple[str, ...]:
        name, count = Counter(features).most_common(1)[0]
        if count > 1:
            raise ValueError(f"lists {name!r} {count} times")
        return features

    @classmethod
    def new(
        cls, features: Sequence[str], method: str, settings: Mapping[str, Any], **others: Any
    ) -> Self:
        """Every setting is spelled out, so that later defaults cannot change the study."""
        complete = method_settings(method, settings).model_dump(exclude=set(_SIMULATED))
        given = {"method": method, "settings": complete, "features": features, **others}
        return cls.parse({"format_version": FORMAT_VERSION, **given})

    @classmethod
    def read(cls, path: Path) -> Self:
        values = read_yaml(path)
        if not isinstance(values, Mapping) or "features" not in values:
            raise InputError(f"{path}: is not a study file; make one with `fedsc study init`")
        version = values.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{path}: has format version {version}, and this fedsc reads up to "
                f"{FORMAT_VERSION}; upgrade fedsc"
            )
        try:
            study = cls.parse(values)
            method_settings(study.method, study.settings)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return study

    def write(self, path: Path) -> None:
        content = yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        write_text(path, HEADING + content)

    @property
    def fingerprint(self) -> str:
        """Of the content, so comments, the order of keys and line endings do not matter."""
        content = json.dumps(self.model_dump(mode="json"), sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(content.encode()).hexdigest()

    @property
    def floor(self) -> int:
        return method_settings(self.method, self.settings).min_cluster_size

    def round(self, seed: int | None = None, **changes: Any) -> Round:
        settings = method_settings(self.method, {**self.settings, **changes})
        return Round(load_method(self.method), settings, self.seed if seed is None else seed)


def method_settings(method: str, given: Mapping[str, Any]) -> Any:
    """The method's checked settings, with the floor that every study has."""
    for key in _SIMULATED:
        if key in given:
            raise InputError(f"settings.{key}: is for simulations, not for real sites; remove it")
    if given.get("n_clusters") is None:
        raise InputError("settings.n_clusters: this key is required; give the number of clusters")
    if given["n_clusters"] == "auto" and method != "fed-sc-plus":
        raise InputError(f"{method} cannot estimate the number of clusters; use fed-sc-plus")
    values = {"min_cluster_size": DEFAULT_FLOOR, **given}
    settings = load_method(method).settings.parse(values, "settings")
    check_floor(settings.min_cluster_size)
    return settings


def check_floor(floor: int) -> None:
    if floor < LOWEST_FLOOR:
        raise InputError(
            f"min_cluster_size is {floor}, which could disclose single records; give at least "
            f"{LOWEST_FLOOR}"
        )
