"""A report: one verdict, one plot and one table, for the terminal and as a page that needs no other file."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from lengthwise.reports.plots import Panel, draw, draw_apart, keys

Tone = Literal["neutral", "good", "caution", "bad"]

# What a reader types: a command's name in backticks, a command or options that end a line, or one option.
_TYPED = re.compile(r"`(lengthwise [a-z -]+)`|(?<=: )((?:lengthwise |--[a-z]).*)$|(?<!\S)(--[a-z][a-z-]*)")


@dataclass(frozen=True)
class Cell:
    count: int
    is_right: bool
    strength: float  # of its colour, from 0 to 1


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix. It is a table and not a plot, so that any name stays legible and can be found."""

    rows: list[str]
    columns: list[str]
    cells: list[list[Cell | None]]
    note: str


@dataclass(frozen=True)
class Page:
    title: str
    verdict: list[str]  # its first line is the headline, and is short
    panels: Sequence[Panel]
    table: list[list[str]]  # its first row is the header
    notes: list[str]
    tone: Tone = "neutral"  # of the headline
    caption: str = ""  # of the plots
    matrix: Matrix | None = None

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
        )


def _prose_and_code(line: str) -> list[tuple[str, bool]]:
    """The parts of a line, and whether each is code."""
    parts = enumerate(_TYPED.split(line))
    return [(part, number % (_TYPED.groups + 1) > 0) for number, part in parts if part]
