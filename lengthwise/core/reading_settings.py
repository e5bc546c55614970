"""The options for how an input is read. Any that are not given are detected from the input."""

import codecs
from typing import Literal, get_args

from pydantic import field_validator

from lengthwise.core.settings import Settings, setting

MAX_CHARACTERS = 1_000_000  # in one text: about ten long book chapters
NO_MARK = "none"

FormatName = Literal[
    "csv", "tsv", "jsonl", "json", "parquet", "xlsx", "fasttext", "lines", "documents", "rasa"
]
ToolName = Literal["label-studio", "prodigy", "doccano", "argilla", "spacy", "rasa", "none"]

_MARK_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "space": " ",
    "": NO_MARK,
}


class ReadSettings(Settings):
    panel = "Reading (found unless given)"

    format: FormatName | None = setting(None, ", ".join(get_args(FormatName)) + ".")
    delimiter: str | None = setting(None, "One character, tab or none.")
    quote: str | None = setting(None, "One character, or none if quote marks are plain text.")
    encoding: str | None = setting(None, "Such as utf-8, cp1252 or utf-16.")
    header: bool | None = setting(None, "Whether the first row names the columns.")
    skip_rows: int | None = setting(None, "Lines before the table.", ge=0)
    sheet: str | None = setting(None, "A workbook's sheet, by name or number.")
    split: str | None = setting(None, "The split of IN, for a dataset or a folder that has several.")
    usual_split: str | None = None  # taken if the input has splits, and no `split` is given
    subset: str | None = setting(None, "A Hub dataset's configuration.")
    labelling_tool: ToolName | None = setting(
        None, f"Whose export IN is: {', '.join(get_args(ToolName))}.", metavar="TOOL"
    )
    on_bad_row: Literal["stop", "skip"] = setting(
        "stop", "skip counts malformed rows, and writes them aside."
    )
    text_column: str | None = None  # several, between commas, are joined into a column of this name

    @field_validator("delimiter", "quote")
    @classmethod
    def _one_character(cls, given: str) -> str:
        mark = _MARK_NAMES.get(given.lower(), given)
        if mark != NO_MARK and (len(mark) != 1 or mark in "\r\n"):
            raise ValueError(f"A delimiter or quote is one character, tab or none, not {given!r}.")
        return mark

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str) -> str:
        try:
            "a".encode(given)
        except LookupError:
            raise ValueError(f"There is no encoding {given!r}. Try utf-8, cp1252 or utf-16.") from None
        return codecs.lookup(given).name.removesuffix("-sig")


def too_long(characters: int) -> str:
    return f"a text has {characters:,} characters, and the limit is {MAX_CHARACTERS:,}. Split it into parts."
