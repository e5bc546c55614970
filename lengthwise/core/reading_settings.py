"""What a user can say about how an input is read. Whatever is left out is found from the input."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from lengthwise.core.settings import Settings

MOST_CHARACTERS = 1_000_000  # in one text: about ten long book chapters
NO_MARK = "none"

FormatName = Literal["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "fasttext", "lines", "documents"]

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
    format: FormatName | None = None
    delimiter: str | None = None
    quote: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = Field(default=None, ge=0)
    sheet: str | None = None
    split: str | None = None
    usual_split: str | None = None  # taken if the input has splits, and no `split` is given
    subset: str | None = None
    on_bad_row: Literal["stop", "skip"] = "stop"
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
    return f"a text has {characters:,} characters, and the limit is {MOST_CHARACTERS:,}. Split it into parts."
