"""The study file: all that the parties must agree on, and no records."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, field_validator

from fedsc.atomic import write_text
from fedsc.datasets.preprocessing import Preprocessing
from fedsc.errors import InputError
from fedsc.federation.audit import LOWEST_FLOOR
from fedsc.federation.messages import Upload
from fedsc.federation.round import Round
from fedsc.methods import load_method
from fedsc.methods.fed_sc_plus.kinds import Kind
from fedsc.methods.fed_sc_plus.settings import DELTA
from fedsc.readers import Table
from fedsc.readers.names import listed
from fedsc.readers.options import ReadOptions
from fedsc.schema import Schema, read_yaml
from fedsc.sites.noise import with_public_fill
from fedsc.sites.records import read_records

FORMAT_VERSION = 2
DEFAULT_FLOOR = 10
HEADING = "# A fedsc study. Give every party this same file; any change makes it another study.\n"

# For simulations only: the first two protect nothing, and `pca` gives each site its own axes.
_SIMULATED = ("channel_noise", "quantize_bits", "pca")
_SINCE_VERSION_2 = ("kind", "batch", "epsilon", "delta", "bounds")


class Study(Schema):
    format_version: Literal[1, 2] = Field(description="Write the file with `fedsc study init`.")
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
        checked = method_settings(method, settings, features)
        complete = checked.model_dump(mode="json", exclude=set(_SIMULATED))
        if complete.get("bounds"):
            complete["bounds"] = dict(zip(features, complete["bounds"], strict=True))
        given = {"method": method, "settings": complete, "features": features, **others}
        return cls.parse({"format_version": FORMAT_VERSION, **given})._checked()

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
            return cls.parse(values)._checked()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def _checked(self) -> Self:
        self.round()
        if self.format_version == 1 and (new := set(_SINCE_VERSION_2) & set(self.settings)):
            raise InputError(f"settings.{min(new)}: needs format_version 2; run `fedsc study init`")
        if self.kind == "counts" and self.preprocess != "none":
            raise InputError("the kind counts normalises raw counts itself; leave out --preprocess")
        return self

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
        return self._settings.min_cluster_size

    @property
    def kind(self) -> Kind:
        return getattr(self._settings, "kind", "signal")

    @property
    def epsilon(self) -> float | None:
        return getattr(self._settings, "epsilon", None)

    @property
    def delta(self) -> float:
        return getattr(self._settings, "delta", 0.0)

    @cached_property
    def _settings(self) -> Any:
        return self.round().settings

    def round(self, seed: int | None = None, **changes: Any) -> Round:
        settings = method_settings(self.method, {**self.settings, **changes}, self.features)
        return Round(load_method(self.method), settings, self.seed if seed is None else seed)

    def read_records(self, path: Path, options: ReadOptions) -> Table:
        """Under privacy, no record is changed by looking at another."""
        table = read_records(path, options, self.features, self.preprocess, bool(self.epsilon))
        if not self.epsilon:
            return table
        # Else a study that lists records' ids as its features would choose what a record is.
        if table.turned != options.features_in_rows:
            side, fix = ("columns", "leave out") if options.features_in_rows else ("rows", "give")
            raise InputError(
                f"{path}: the study's features are its {side}. Under privacy only the site says "
                f"which way a table lies: if that is right, {fix} --features-in-rows"
            )
        return replace(table, points=with_public_fill(table.points, self._settings.bounds))

    def as_sent(self, upload: Upload) -> Upload:
        """The server of a study in version 1 may know no later field."""
        known = (name for name in upload if name != "structure" or self.format_version > 1)
        return Upload({name: upload[name] for name in known})


def method_settings(method: str, given: Mapping[str, Any], features: Sequence[str]) -> Any:
    """The method's checked settings, with the floor that every study has."""
    if method != "fed-sc-plus" and (others := [key for key in _SINCE_VERSION_2 if key in given]):
        raise InputError(f"--{others[0]}: {method} has no such setting; use fed-sc-plus")
    if given.get("epsilon") is None and given.get("delta", DELTA) != DELTA:
        raise InputError("--delta: does nothing alone; give --epsilon too")
    for key in _SIMULATED:
        if key in given:
            raise InputError(f"settings.{key}: is for simulations, not for real sites; remove it")
    if given.get("n_clusters") is None:
        raise InputError("settings.n_clusters: this key is required; give the number of clusters")
    if given["n_clusters"] == "auto" and method != "fed-sc-plus":
        raise InputError(f"{method} cannot estimate the number of clusters; use fed-sc-plus")
    values = {"min_cluster_size": DEFAULT_FLOOR, **given}
    if isinstance(bounds := given.get("bounds"), Mapping):
        if missing := [name for name in features if name not in bounds]:
            raise InputError(f"bounds: has none for {listed(missing)}; give each a low and a high")
        values["bounds"] = [bounds[name] for name in features]
    settings = load_method(method).settings.parse(values, "settings")
    check_floor(settings.min_cluster_size)
    return settings


def check_floor(floor: int) -> None:
    if floor < LOWEST_FLOOR:
        raise InputError(
            f"min_cluster_size is {floor}, which could disclose single records; give at least "
            f"{LOWEST_FLOOR}"
        )
