from typing import Annotated, Any

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files

EXAMPLES = o.examples(
    "inspect reviews.csv",
    "inspect export.txt --delimiter ';' --encoding cp1252 --no-header",
    "inspect hf:stanfordnlp/imdb --split test",
)

_CELL_CHARACTERS, _SHOWN_LABELS = 60, 20


@reads_files
def inspect(
    reading: ReadFlags,
    source: o.Input,
    show: Annotated[int, Option(min=0, help="How many rows to show.")] = 3,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    limit: o.Limit = None,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Show how an input is read: its format, columns, rows and labels. No Ray, no model."""
    from lengthwise.cli.running import running

    with running(None, quiet, verbose, as_json) as run:
        from lengthwise.cli.inputs import open_corpus
        from lengthwise.corpus.inspection import inspected
        from lengthwise.corpus.naming import Named

        corpus = open_corpus(run, reading, source, limit)
        run.result = found = inspected(
            corpus, Named(text_column, pair_column, label_column), show, run.progress
        )
        cells = [[_clipped(row[name]) for name in found["columns"]] for row in found["first_rows"]]
        run.table = [found["columns"], *cells] if cells else []
        run.answer = ["", *_lines(found)]


def _clipped(value: object) -> str:
    text = "" if value is None else " ".join(str(value).split())
    return text if len(text) <= _CELL_CHARACTERS else text[: _CELL_CHARACTERS - 3] + "..."


def _lines(found: dict[str, Any]) -> list[str]:
    def shown(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, int):
            return f"{value:,}"
        return str(value) if len(str(value)) > 1 else repr(value)

    facts = {name: v for name, v in found.items() if v is not None and not isinstance(v, list | dict)}
    lines = [f"{name.replace('_', ' ')}: {shown(value)}" for name, value in facts.items()]
    labels = [f"{label} ({rows:,})" for label, rows in (found["labels"] or {}).items()]
    more = f" and {len(labels) - _SHOWN_LABELS:,} more" * (len(labels) > _SHOWN_LABELS)
    return lines + [f"labels: {', '.join(labels[:_SHOWN_LABELS])}{more}"] * bool(labels) + found["questions"]
