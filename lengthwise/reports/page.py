"""A report: one verdict, one plot and one table, for the terminal and as a page that needs no other file."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from lengthwise.reports.plots import Panel, draw, draw_apart, keys

Tone = Literal["neutral", "good", "caution", "bad"]


@dataclass(frozen=True)
class Page:
    title: str
    verdict: list[str]
    panels: Sequence[Panel]
    table: list[list[str]]  # its first row is the header
    notes: list[str]
    tone: Tone = "neutral"  # of the verdict's first line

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
        )
