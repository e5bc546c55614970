"""The columns that a user named, and finding the rest by their names or else their content."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import mean
from typing import Self

import pyarrow as pa

from lengthwise.core.columns import Columns, UnclearColumn, find_label, find_texts, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.corpus.arrow_types import MIXED, holds_text
from lengthwise.corpus.reader import Corpus

_SAMPLE_ROWS = 1000
_TOOLS_LABELS = ("cats", "accept")  # the columns in which spaCy and Prodigy keep the chosen labels
_MEANINGLESS = re.compile(r"(column|col|field|var|v|x|unnamed)?[_ :]*\d+", re.IGNORECASE)


def text_columns(schema: pa.Schema) -> list[str]:
    found = [field.name for field in schema if holds_text(field.type)]
    return found or [field.name for field in schema if pa.types.is_null(field.type)]


@dataclass(frozen=True)
class Named:
    text: str | None = None
    pair: str | None = None
    label: str | None = None
    prediction: str | None = None  # never taken for the text or the label

    def any_texts_in(self, schema: pa.Schema) -> Columns:
        strings = [name for name in text_columns(schema) if self.text or name != self.label]
        return find_texts(schema.names, strings, self.text, self.pair)

    def texts_in(self, schema: pa.Schema) -> Columns:
        """For a model to read, where it matters whether a text is shortened."""
        if self.text is None and "short_text" in schema.names and len(text_columns(schema)) > 1:
            raise UsageError(
                "The input has both a whole text and its short_text. Say which to use with --text-column. "
                f"Columns: {listed(schema.names)}."
            )
        return self.any_texts_in(schema)

    def labelled_in(self, schema: pa.Schema) -> Columns:
        if not schema.names:
            raise UsageError("The input has no rows.")
        schema = self._without_prediction(schema)
        return find_label(schema.names, self.texts_in(schema), self.label)

    def completed(self, corpus: Corpus, progress: Progress, with_label: bool = False) -> Self:
        """With the columns that their names leave unclear, but their content doesn't."""
        schema, named = self._without_prediction(corpus.schema), self
        try:
            self.any_texts_in(schema)
        except UnclearColumn:
            strings = [name for name in text_columns(schema) if name not in (self.pair, self.label)]
            if text := _guess_text(corpus.head(_SAMPLE_ROWS), strings):
                progress.notice(f"{corpus.path.name}: {text!r} is taken as the text (--text-column).")
                named = replace(self, text=text)
        if with_label and named.label is None:
            with suppress(UnclearColumn):
                named = named._with_label(corpus, schema, progress)
        return named

    def _with_label(self, corpus: Corpus, schema: pa.Schema, progress: Progress) -> Self:
        texts = self.any_texts_in(schema)
        with suppress(UnclearColumn):
            find_label(schema.names, texts, None)
            return self
        if label := _guess_label(corpus.head(_SAMPLE_ROWS).select(schema.names), texts.sides):
            progress.notice(f"{corpus.path.name}: {label!r} is taken as the label (--label-column).")
        return replace(self, label=label)

    def _without_prediction(self, schema: pa.Schema) -> pa.Schema:
        if self.prediction in (self.text, self.pair, self.label):
            return schema
        return pa.schema(field for field in schema if field.name != self.prediction)


def _guess_text(sample: pa.Table, strings: list[str]) -> str | None:
    """The only column that is mostly filled with different runs of words."""

    def is_prose(values: list[str | None]) -> bool:
        texts = [value for value in values if value and value.strip()]
        if len(texts) <= len(values) / 2 or _looks_like_classes(values):
            return False
        return mean(max(len(text.split()), 0 if text.isascii() else len(text) / 6) for text in texts) > 2

    found = [name for name in strings if is_prose(sample[name].to_pylist())]
    return found[0] if len(found) == 1 else None


def _guess_label(sample: pa.Table, texts: list[str]) -> str | None:
    """A labelling tool's column, the only other one, or the only nameless one with a few short values."""
    nested = [field.name for field in sample.schema if pa.types.is_nested(field.type) or field.type == MIXED]
    if of_tools := [name for name in _TOOLS_LABELS if name in nested]:
        return of_tools[0]
    others = [f.name for f in sample.schema if f.name not in texts and not pa.types.is_nested(f.type)]
    found = [name for name in others if _looks_like_classes(sample[name].to_pylist())]
    return found[0] if len(found) == 1 and (len(others) == 1 or _MEANINGLESS.fullmatch(found[0])) else None


def _looks_like_classes(values: list) -> bool:
    given = [str(value) for value in values if value not in (None, "")]
    few = len(set(given)) <= min(max(2, len(values) / 2), len(given) - 1)
    return few and len(given) > 0.9 * len(values) and max(map(len, given)) <= 40
