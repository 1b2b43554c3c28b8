"""The base of every typed definition that users fill in, and plain messages when they slip."""

import difflib
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from fedsc.errors import InputError

Count = Annotated[int, Field(ge=1)]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _booleans_are_not_numbers(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool) and cls.model_fields[info.field_name].annotation is not bool:
            raise ValueError("true and false are not allowed here")
        return value

    @classmethod
    def parse(cls, values: Any, where: str = "") -> Self:
        """Validate, or raise an InputError with a line for each bad key, prefixed by `where`."""
        if not isinstance(values, Mapping):
            raise InputError(f"{where or 'the file'}: expected keys and values, got {values!r}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_explain(error, cls, where)) from None


def suggest(word: Any, choices: Any) -> str:
    """The end of an error message about a word that is not among the choices."""
    close = difflib.get_close_matches(str(word), list(choices), n=1)
    return (f"did you mean {close[0]!r}? " if close else "") + f"Choose from {', '.join(choices)}"


def _explain(error: ValidationError, model: type[Schema], where: str) -> str:
    problems: dict[str, list[str]] = {}
    given = {}
    for detail in error.errors():
        key = str(detail["loc"][0]) if detail["loc"] else ""
        if detail["type"] == "extra_forbidden" and len(detail["loc"]) == 1:
            text = f"unknown key; {suggest(key, model.model_fields)}"
        elif detail["type"] == "missing" and len(detail["loc"]) == 1:
            text = f"this key is required. {model.model_fields[key].description or ''}".strip()
        else:
            text = re.sub(r"^(Value error, |Input )", "", detail["msg"])
            if key:
                given[key] = f" (got {detail['input']!r:.60})"
        problems.setdefault(key, []).append(text)
    return "\n".join(
        f"{'.'.join(filter(None, (where, key))) or 'settings'}: "
        f"{', or '.join(dict.fromkeys(texts))}{given.get(key, '')}"
        for key, texts in problems.items()
    )


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which plain YAML loading would silently drop."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not a YAML text file; save it as UTF-8") from None
