"""Self-contained HTML pages. A page's template extends `templates/base.html`."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fedsc import atomic
from fedsc.reporting import wording
from fedsc.reporting.palette import DPI


def write_page(path: Path, template: str, **context: Any) -> None:
    """Everything in `context` is escaped. The filters `data_url` and `page_width` take a PNG."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": wording.count, "fixed": wording.fixed}
    environment.filters["data_url"] = _data_url
    environment.filters["page_width"] = _page_width
    atomic.write_text(path, environment.get_template(template).render(context))


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _page_width(png: bytes) -> int:
    """In CSS pixels, of which an inch has 96. The width is the first field of a PNG's header."""
    return int.from_bytes(png[16:20]) * 96 // DPI
