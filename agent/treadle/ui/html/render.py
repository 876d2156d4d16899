"""Fills in a page's template. Everything is escaped, and the page's own policy forbids scripts and requests besides."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from treadle.errors import UsageError
from treadle.ui.text import numbers
from treadle.ui.text.calls import describe
from treadle.ui.text.diffs import SIGNS, shown_rows
from treadle.ui.text.escaping import escape_controls, strip_controls
from treadle_tools.text import counted


def write_page(path: Path, template: str, **values: Any) -> None:
    """The page is written as it is made, so a long one takes no more memory than a short one."""
    try:
        with path.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(_environment().get_template(template).generate(values))
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}") from None


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("treadle.ui.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    prose = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
    environment.globals.update(describe=describe, dotted=numbers.dotted, signs=SIGNS)
    environment.filters.update(
        counted=counted,
        dollars=numbers.dollars,
        duration=numbers.duration,
        tokens=numbers.tokens,
        traffic=numbers.traffic,
        plain=strip_controls,
        visible=lambda text: escape_controls(text.replace("\r\n", "\n")),
        markdown=lambda text: Markup(prose.render(strip_controls(text))),
        as_text=lambda value: value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False),
        date=numbers.date,
        share=lambda part, whole=1: f"{100 * part / whole if whole else 0:.2f}%",
        percent="{:.0%}".format,
        diff_rows=lambda diff, names: shown_rows(diff.replace("\r\n", "\n"), names),
    )
    return environment
