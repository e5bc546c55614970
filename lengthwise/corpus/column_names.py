"""The columns that a user named, and finding the rest by their names or else their content."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from lengthwise.core.columns import Columns, UnclearColumn, find_label, find_texts, listed, names_label
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.corpus.arrow_types import holds_text
from lengthwise.corpus.column_content import has_sentences, is_prose, looks_like_classes
from lengthwise.corpus.edits import SAMPLE_ROWS
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.tools import Export

_MEANINGLESS = re.compile(r"(column|col|field|var|v|x|unnamed)?[_ :]*\d+", re.IGNORECASE)


def text_columns(schema: pa.Schema) -> list[str]:
    found = [field.name for field in schema if holds_text(field.type)]
    return found or [field.name for field in schema if pa.types.is_null(field.type)]


def is_meaningless(name: str) -> bool:
    """Return whether a name, such as column_2, gives only the column's position."""
    return _MEANINGLESS.fullmatch(name) is not None


@dataclass(frozen=True)
class NamedColumns:
    text: str | None = None
    pair: str | None = None
    label: str | None = None
    prediction: str | None = None  # never taken for the text or the label

    def any_texts_in(self, schema: pa.Schema) -> Columns:
        strings = [name for name in text_columns(schema) if self.text or name != self.label]
        return find_texts(schema.names, strings, self.text, self.pair)

    def texts_in(self, schema: pa.Schema) -> Columns:
        """Find the text columns for a model to read.

        If the input has both a text and its short_text, the user must choose.
        """
        others = set(text_columns(schema)) - {"short_text", "short_pair"}
        if (
            self.text is None
            and "short_text" in schema.names
            and any(not names_label(name) for name in others)
        ):
            raise UsageError(
                "The input has both a whole text and its short_text. Say which to use with --text-column. "
                f"Columns: {listed(schema.names)}."
            )
        return self.any_texts_in(schema)

    def labelled_in(self, schema: pa.Schema) -> Columns:
        if not schema.names:
            raise UsageError("The input has no rows.")
        schema = self.without_prediction(schema)
        return find_label(schema.names, self.texts_in(schema), self.label)

    def completed(self, corpus: Corpus, progress: Progress, with_label: bool = False) -> Self:
        """Return a copy that also names the columns that can be recognised by content but not by name."""
        schema = self.without_prediction(corpus.schema)
        named = self.with_answers(corpus.export) if with_label else self
        try:
            named.any_texts_in(schema)
        except UnclearColumn:
            strings = [name for name in text_columns(schema) if name not in (named.pair, named.label)]
            if text := guess_text(corpus.head(SAMPLE_ROWS), strings):
                progress.notice(f"{corpus.path.name}: {text!r} is taken as the text (--text-column).")
                named = replace(named, text=text)
        if with_label and named.label is None:
            with suppress(UnclearColumn):
                named = named._with_label(corpus, schema, progress)
        return named

    def with_answers(self, export: Export) -> Self:
        """Return a copy whose label is the annotators' answer, if the input is a labelling tool's export."""
        if self.label is not None:
            return replace(self, label=export.aliases.get(self.label, self.label))
        answers = [name for name in export.answers if name not in (self.text, self.pair, self.prediction)]
        usual = [name for name in answers if names_label(name) and export.are_answers_certain]
        for found in (answers, usual):
            if len(found) == 1:
                return replace(self, label=found[0])
        if answers:
            raise UnclearColumn(
                f"Which column of this {export.tool} export holds the label? Name one of {listed(answers)} "
                "with --label-column."
            )
        return self

    def _with_label(self, corpus: Corpus, schema: pa.Schema, progress: Progress) -> Self:
        texts = self.any_texts_in(schema)
        with suppress(UnclearColumn):
            find_label(schema.names, texts, None)
            return self
        if label := _guess_label(corpus.head(SAMPLE_ROWS).select(schema.names), texts.text_inputs):
            progress.notice(f"{corpus.path.name}: {label!r} is taken as the label (--label-column).")
        return replace(self, label=label)

    def without_prediction(self, schema: pa.Schema) -> pa.Schema:
        if self.prediction in (self.text, self.pair, self.label):
            return schema
        return pa.schema(field for field in schema if field.name != self.prediction)


def guess_text(sample: pa.Table, strings: list[str]) -> str | None:
    """Return the only column of varied sentences, or else the only column of any sentences, if any."""
    for is_text in (is_prose, has_sentences):
        if found := [name for name in strings if is_text(sample[name].to_pylist())]:
            return found[0] if len(found) == 1 else None
    return None


def _guess_label(sample: pa.Table, texts: list[str]) -> str | None:
    """Return the only column that looks like classes, if it is unnamed or the only non-text column."""
    parts = {*texts, *texts[0].split(",")}
    others = [f.name for f in sample.schema if f.name not in parts and not pa.types.is_nested(f.type)]
    found = [name for name in others if looks_like_classes(sample[name].to_pylist())]
    return found[0] if len(found) == 1 and (len(others) == 1 or is_meaningless(found[0])) else None
