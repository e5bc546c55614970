"""What a job returns."""

import base64
import re
from collections.abc import Mapping, Sequence
from html import escape
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lengthwise.reports.page import Page

_COMMAND = re.compile("`(lengthwise [a-z -]+)`")


class Result(dict[str, Any]):
    """What a job returns: the dict that `--json` prints, which also prints as a readable summary.

    Attributes:
        figures: The dict's items.
        answer, summary: The lines that `print` shows.
        table, page: The rows of its table, and the report whose plot a notebook shows.
        rows: The output rows, if no output file was named. The job's function then returns them.

    Example:
        >>> print(lengthwise.audit(frame))
    """

    __module__ = "lengthwise"  # the name that pickles store

    def __init__(
        self,
        figures: Mapping[str, Any],
        *,
        table: Sequence[Sequence[str]] = (),
        answer: Sequence[str] = (),
        summary: Sequence[str] = (),
        page: "Page | None" = None,
        rows: Any = None,
    ) -> None:
        super().__init__(figures)
        self.table = page.table if page else table  # its first row is the header
        self.answer = page.verdict if page else answer  # shown even under --quiet
        self.summary, self.page = summary, page
        self.rows = rows
        self.status = 0

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the page's title and plot, so that the pickle names no private class."""
        return vars(self) | {
            "page": self.page and SimpleNamespace(title=self.page.title, plot=self.page.plot)
        }

    def __str__(self) -> str:
        return "\n".join([*self.answer, *self.summary]) or repr(self)

    def _repr_html_(self) -> str:
        lines = (_COMMAND.sub(r"<code>\1</code>", escape(line)) for line in (*self.answer, *self.summary))
        html = [f"<p>{line}</p>" for line in lines if line]
        if self.table:
            tags = ["th"] + ["td"] * (len(self.table) - 1)
            cells = (
                "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
                for tag, row in zip(tags, self.table, strict=True)
            )
            html.append(f"<table><tr>{'</tr><tr>'.join(cells)}</tr></table>")
        if self.page:
            image = base64.b64encode(self.page.plot).decode()
            html.append(f'<img alt="{escape(self.page.title)}" src="data:image/png;base64,{image}">')
        # Notebooks would take the text between two dollar signs for mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(html)}</div>'
