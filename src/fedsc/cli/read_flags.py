"""One flag for each of the options for reading users' files."""

import argparse
from typing import Any, Literal, get_args, get_origin

from fedsc.readers.options import ReadOptions


def add_read_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the records")
    for name, field in ReadOptions.model_fields.items():
        text = (field.description or "").replace("`", "")
        how: dict[str, Any] = {"metavar": {"header": "ROW", "image_size": "N"}.get(name, "NAME")}
        if field.annotation is bool:
            how = {"action": "store_true"}
        elif get_origin(field.annotation) is Literal:
            how = {"choices": get_args(field.annotation)}
        elif get_origin(field.annotation) is tuple:
            metavar = "ROWS" if name == "skip_rows" else "A,B"
            how = {"action": "extend", "type": _split_at_commas, "metavar": metavar}
        group.add_argument(f"--{name.replace('_', '-')}", default=None, help=text, **how)


def _split_at_commas(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    given = {name: getattr(arguments, name) for name in ReadOptions.model_fields}
    return ReadOptions.parse({name: value for name, value in given.items() if value is not None})
