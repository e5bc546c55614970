"""A report: one verdict, one plot and one table, for the terminal and as a page that needs no other file."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lengthwise.reports.plots import Panel, draw


@dataclass(frozen=True)
class Page:
    title: str
    verdict: list[str]
    panels: Sequence[Panel]
    table: list[list[str]]  # its first row is the header
    notes: list[str]

    @cached_property
    def plot(self) -> bytes:
        return draw(self.panels)

    def html(self) -> str:
        import jinja2

        templates = jinja2.Environment(loader=jinja2.PackageLoader("lengthwise.reports", ""), autoescape=True)
        return templates.get_template("page.jinja").render(
            page=self, plot=base64.b64encode(self.plot).decode()
        )
