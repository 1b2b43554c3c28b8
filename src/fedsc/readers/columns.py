"""A study's declared columns, and how they lie in the matrix that a method is given."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import create_model

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.names import level_key, listed, repeated
from fedsc.schema import Schema

Role = Literal["feature", "id", "donor", "label", "outcome", "ignore"]
Transform = Literal["none", "log", "log1p", "sqrt"]

RARE = 5  # a word in fewer records could point to them
ANY_RARE_WORD = "*"  # as a missing code

_TRANSFORMS: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "none": (np.asarray, np.asarray),
    "log": (np.log, np.exp),
    "log1p": (np.log1p, np.expm1),
    "sqrt": (np.sqrt, np.square),
}


@dataclass(slots=True, unsafe_hash=True)
class Column:
    """A row of a declaration. A Schema, or a frozen class, would be slow for 20,000 genes."""

    name: str
    role: Role = "feature"
    type: Literal["number", "category"] = "number"
    levels: tuple[str, ...] = ()
    unit: str = ""
    low: float | None = None
    high: float | None = None
    missing: tuple[str, ...] = ()
    transform: Transform = "none"

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> "Column":
        column = cls(**dict(_Typed.parse(values, where)))
        if column.role in ("feature", "outcome") and (fault := column._fault()):
            raise InputError(f"{where}: {fault}")
        return column

    def _fault(self) -> str | None:
        ends = [end for end in (self.low, self.high) if end is not None]
        if self.type == "number":
            if self.levels:
                return "has levels, but is a number; set its type to category"
            if len(ends) == 2 and ends[0] >= ends[1]:
                return f"has the range {ends[0]:g} to {ends[1]:g}; give a low below its high"
            if not np.isfinite(self.transformed(np.array(ends))).all():
                return f"has no {self.transform} at {ends[0]:g}; raise its low, or use log1p"
        elif len(self.levels) < 2:
            return "is a category; list at least two levels, such as no|yes"
        elif twice := repeated(map(level_key, (*self.levels, *self.missing))):
            return f"has {listed(twice)} twice among its levels and missing codes; remove one"
        elif ends or self.transform != "none":
            return "is a category, which has no low, high or transform; remove them"
        return None

    def stated(self) -> dict[str, Any]:
        """The fields that are not the default."""
        plain = Column("")
        return {key: own for key in FIELDS if (own := getattr(self, key)) != getattr(plain, key)}

    @property
    def is_plain(self) -> bool:
        """Whether any number is taken as it is."""
        is_open = self.low is None and self.high is None
        return is_open and not (self.levels or self.missing) and self.transform == "none"

    @property
    def names(self) -> list[str]:
        """Of its columns in the matrix."""
        return [f"{self.name}={level}" for level in self.levels] if self.levels else [self.name]

    def transformed(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return _TRANSFORMS[self.transform][0](values)

    def restored(self, values: Array) -> Array:
        """Back in the column's own unit."""
        return _TRANSFORMS[self.transform][1](values)


_TYPES: dict[str, Any] = {
    own.name: (own.type, ... if own.default is MISSING else own.default) for own in fields(Column)
}
_Typed = create_model("Column", __base__=Schema, **_TYPES)
FIELDS = tuple(_TYPES)


class Columns:
    def __init__(self, columns: Iterable[Column | str]) -> None:
        """A bare name is a feature, and a number."""
        self.all = tuple(Column(own) if isinstance(own, str) else own for own in columns)
        self.features, self.outcomes = self.having("feature"), self.having("outcome")
        if twice := repeated([own.name for own in self.all]) or (
            self.levels and repeated(self.names)
        ):
            raise InputError(f"lists {listed(twice)} more than once; keep one of each")
        for role in ("id", "donor", "label"):
            if len(names := [column.name for column in self.having(role)]) > 1:
                raise InputError(f"{listed(names)} have the role {role}; set all but one to ignore")

    def __iter__(self) -> Iterator[Column]:
        return iter(self.all)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Columns) and self.all == other.all

    def having(self, role: str) -> list[Column]:
        return [column for column in self.all if column.role == role]

    @cached_property
    def names(self) -> list[str]:
        """Of the matrix's columns."""
        return [name for column in self.features for name in column.names]

    @property
    def levels(self) -> tuple[int, ...] | None:
        """How many each feature has, or None if all are numbers."""
        counts = tuple(len(column.levels) for column in self.features)
        return counts if any(counts) else None

    def spans(self, role: str = "feature") -> list[tuple[Column, slice]]:
        """Where each feature lies among the points' columns, or each outcome among theirs."""
        spans, end = [], 0
        for column in self.having(role):
            start, end = end, end + (len(column.levels) or 1)
            spans.append((column, slice(start, end)))
        return spans

    def bounds(self, given: Mapping[str, Sequence[float]] | None = None) -> list[list[float]]:
        """For each of the matrix's columns: from `given`, or else its declared low and high."""
        pairs, lacking = [], []
        for column in self.features:
            pair = (given or {}).get(column.name, (column.low, column.high))
            if column.levels:
                pairs += [[0.0, 1.0]] * len(column.levels)
            elif pair is None or any(end is None for end in pair):
                lacking.append(column.name)
            else:
                pairs.append(column.transformed(np.array(pair, float)).tolist())
        if lacking:
            raise InputError(
                f"bounds: has none for {listed(lacking)}. A private table needs public limits for "
                "each number, since the records' own range would give them away; fill in low and "
                "high in --columns FILE, or give --bounds FILE"
            )
        return pairs

    def with_roles(self, roles: Mapping[str, Role]) -> "Columns":
        """A column that had the id's, donor's or label's role, and has lost it, is ignored."""
        taken = set(roles.values()) - {"feature"}
        return Columns(
            replace(own, role=roles.get(own.name, "ignore" if own.role in taken else own.role))
            for own in self.all
        )
