"""doccano's exports: a list of labels a row, or in CSV the labels with # between them.

It writes an empty list both for a row that nobody has annotated and for one that no label applies to.
"""

from lengthwise.corpus.edits import Source
from lengthwise.corpus.tools.base import Export

TITLE = "doccano"


def has_marks(source: Source) -> bool:
    return {"id", "text", "Comments"} <= set(source.schema.names)


def read(source: Source) -> Export | None:
    # A project for intents and slots calls its labels cats.
    answers = [name for name in ("cats", "label") if name in source.schema.names][:1]
    return Export(TITLE, answers=answers, separator="#", empty_list="unclear") if answers else None
