"""A report with a verdict, plots and a table, for the terminal or as a self-contained HTML page."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from lengthwise.reports.plots import Panel, draw, draw_apart, keys

Tone = Literal["neutral", "good", "caution", "bad"]

# Matches what is shown as code: a command in backticks, a command or options that end a line, or a single
# option.
_CODE = re.compile(
    r"`((?:lengthwise |--)[a-z -]+)`|(?<=: )((?:lengthwise |--[a-z]).*)$|(?<!\S)(--[a-z][a-z-]*)"
)
_NAME_PARTS = re.compile(r"[^_/]+[_/]*|[_/]+")  # a line may end between them, and otherwise only at a space


@dataclass(frozen=True)
class Cell:
    count: int
    is_right: bool
    strength: float  # the intensity of the cell's colour, from 0 to 1


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix. It is an HTML table, so that any label stays legible and searchable."""

    rows: list[str]
    columns: list[str]
    cells: list[list[Cell | None]]
    note: str


@dataclass(frozen=True)
class Section:
    heading: str
    items: Sequence[str]
    is_folded: bool = False  # then it stands last, and opens with a click


@dataclass(frozen=True)
class Page:
    title: str
    verdict: list[str]  # its first line is the headline, and is short
    panels: Sequence[Panel]
    table: list[list[str]]  # its first row is the header
    notes: list[str]
    tone: Tone = "neutral"  # sets the headline's colour
    caption: str = ""  # shown under the plots
    matrix: Matrix | None = None
    sections: Sequence[Section] = ()  # lists, between the verdict and the plots
    table_heading: str = ""
    unfolded_rows: int | None = None  # the table's further rows open with a click

    @cached_property
    def plot(self) -> bytes:
        return draw(self.panels)

    def html(self) -> str:
        import jinja2

        templates = jinja2.Environment(loader=jinja2.PackageLoader("lengthwise.reports", ""), autoescape=True)
        images = [base64.b64encode(image).decode() for image in draw_apart(self.panels)]
        lines, guides = keys(self.panels)
        return templates.get_template("page.jinja").render(
            page=self,
            plots=zip(self.panels, images, strict=True),
            lines=lines.values(),
            guides=guides.values(),
            prose_and_code=_prose_and_code,
            name_parts=_NAME_PARTS.findall,
        )


def _prose_and_code(line: str) -> list[tuple[str, bool]]:
    """Split a line into (text, is_code) parts."""
    parts = enumerate(_CODE.split(line))
    return [(part, number % (_CODE.groups + 1) > 0) for number, part in parts if part]
