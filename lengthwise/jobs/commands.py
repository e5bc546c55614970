"""The command `inspect` and its options. Nothing here may be slow to import."""

from lengthwise.core import options as o
from lengthwise.core.command_base import Command
from lengthwise.core.settings import setting


class Inspect(Command, o.LabelledOptions):
    """Show how an input is read: its format, columns, rows and labels."""

    job = "jobs.inspect"
    examples = (
        "reviews.csv",
        "export.txt --delimiter ';' --encoding cp1252 --no-header",
        "hf:stanfordnlp/imdb --split test",
    )
    show: int = setting(3, "How many rows to show.", ge=0)
