"""Choosing the text and label columns of a job's inputs, and reading their labels and predictions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from lengthwise.core.columns import Columns, UnclearColumn, find_column, find_label, names_title
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.core.reading_settings import NO_MARK
from lengthwise.corpus.column_names import NamedColumns, guess_text, text_columns
from lengthwise.corpus.derived_columns import indicator_columns, parts_of, with_text
from lengthwise.corpus.edits import SAMPLE_ROWS, WithoutRows
from lengthwise.corpus.label_columns import FoundLabels, KnownLabels, spelled_alike
from lengthwise.corpus.label_questions import ask_about_empty_lists, ask_about_separator, joined_labels
from lengthwise.corpus.number_column import NumberColumn, has_many_fractions
from lengthwise.corpus.tools import ask_about_tool
from lengthwise.corpus.training_columns import TrainingColumns, titles_in
from lengthwise.jobs.inputs import Input


def texts_for_training(source: Input, named: NamedColumns, progress: Progress) -> tuple[Input, NamedColumns]:
    """Choose the text columns to train on.

    Unless the user named the text, a title or subject column is joined to the body.
    """
    if named.text or named.pair or "short_text" in source.schema.names:
        return source, source.completed(named, progress)
    names = source.schema.names
    for name in names:  # joined by an earlier command, which may have rewritten it
        if "," in name and len(parts := parts_of(names, name)) > 1 and names_title(parts[0]):
            return source, replace(named, text=name)
    titles = titles_in(source, [named.label, named.prediction, *source.export.answers])
    if not titles or (body := _body(source, named, titles)) is None:
        return source, source.completed(named, progress)
    text = ",".join([*titles, body])
    progress.notice(f"The text is {' and '.join(map(repr, [*titles, body]))} together (--text-column).")
    return with_text(source, text), replace(named, text=text)


def _body(source: Input, named: NamedColumns, titles: list[str]) -> str | None:
    """Return the column to join a title to, or None if the input has text pairs or is ambiguous."""
    schema = named.without_prediction(source.schema)
    with suppress(UnclearColumn):
        found = named.any_texts_in(schema)
        return None if found.pair or names_title(found.text) or "," in found.text else found.text
    others = [name for name in text_columns(schema) if name not in (*titles, named.label) and "," not in name]
    return guess_text(source.corpus.head(SAMPLE_ROWS), others) if source.corpus else None


def texts_for_model(
    source: Input, named: NamedColumns, trained: TrainingColumns | None, progress: Progress
) -> tuple[Input, NamedColumns]:
    """Choose the text columns for inference: those used in training, or else the only candidate."""
    if trained is None:
        return source, source.completed(named, progress)
    source, named = trained.found_in(source, named)
    if named.text is not None or not source.schema.names:
        return source, named
    named = source.completed(named, progress)
    schema = named.without_prediction(source.schema)
    try:
        columns = named.texts_in(schema)
    except UnclearColumn:
        raise trained.question(schema.names) from None
    message = trained.substitute(source, named, columns)
    is_a_part = columns.text.lower() in trained.text.lower().split(",")
    (progress.warn if is_a_part and "," in trained.text else progress.notice)(message)
    return source, named


def labelled_columns(
    source: Input, named: NamedColumns, trained: TrainingColumns | None, is_learning: bool, progress: Progress
) -> tuple[Input, Columns]:
    """Choose the text and label columns of an input.

    `trained` holds the columns of the model or, during training, those of the training file.
    """
    if not source.schema.names:
        raise UsageError("The input has no rows.")
    if trained is not None:
        source, named = trained.label_in(source, named, source.export)
    if not is_learning:
        source, named = texts_for_model(source, named, trained, progress)
    elif trained is None:
        source, named = texts_for_training(source, named, progress)
    else:
        source, named = _texts_like_training_rows(source, named, trained, progress)
    texts = named.texts_in(named.without_prediction(source.schema))
    return source, replace(texts, label=label_of(source, named, texts, progress))


def _texts_like_training_rows(
    source: Input, named: NamedColumns, trained: TrainingColumns, progress: Progress
) -> tuple[Input, NamedColumns]:
    """Choose the text columns of a validation or test file to match the training file.

    A mismatch is only a warning: --text-column applies to all inputs, so the user could not fix it with that
    option.
    """
    source, named = trained.found_in(source, named)
    if named.text is None:
        named = source.completed(named, progress)
        if "," in trained.text:
            text = named.any_texts_in(source.schema).text
            progress.warn(
                f"The training rows' text is {trained.text!r}, but another input has only {text!r}."
            )
    return source, named


def label_of(source: Input, named: NamedColumns, texts: Columns, progress: Progress) -> str:
    named = source.completed(replace(named, text=texts.text, pair=texts.pair), progress, with_label=True)
    names = named.without_prediction(source.schema).names
    try:
        label = str(find_label(names, texts, named.label).label)
    except UnclearColumn as question:
        others = [name for name in names if name not in texts.text_inputs]
        if source.corpus and len(marks := indicator_columns(source.corpus, others)) > 1:
            raise UnclearColumn(
                f"{question} If each column of 0 and 1 is a label, give --label-column {','.join(marks)}"
            ) from None
        raise
    if label in parts_of(names, texts.text):
        raise UsageError(f"Column {label!r} can't be both the text and the label.")
    return label


def are_scores(source: Input, label: str) -> bool:
    """Return whether the labels call for regression. Of a Ray dataset, only floats are looked at."""
    can_look = source.corpus is not None or pa.types.is_floating(source.schema.field(label).type)
    return can_look and not source.export.tool and has_many_fractions(source, label)


def with_numbers(source: Input, label: str, prediction: str | None) -> Input:
    """Read the labels, and any column of predictions, as floats."""
    for name in filter(None, (label, prediction and find_column(source.schema.names, prediction))):
        source = source.edited(NumberColumn.of(source, name))
    return source


@dataclass(frozen=True)
class LabelReading:
    """How the cells of a job's inputs become labels."""

    progress: Progress
    separator: str | None = None
    empty: str | None = None
    known: KnownLabels | None = None  # a model's
    asks: bool = True

    def as_trained(self, trained: TrainingColumns) -> Self:
        known = self.known and replace(self.known, is_indicator=trained.is_indicator)
        return replace(self, separator=self.separator or trained.label_separator, known=known)

    def applied(self, labelled: Sequence[tuple[Input, str]]) -> list[tuple[Input, FoundLabels | None]]:
        """Parse each input's labels, and give every label one spelling across all inputs.

        A Ray dataset of plain labels is left as it is, since inspecting them would compute the whole dataset.
        """
        inputs: list[tuple[Input, FoundLabels | None]] = [(source, None) for source, _ in labelled]
        found, known = {}, self.known
        for index, (source, column) in enumerate(labelled):
            if source.corpus or self.separator or self.empty or not source.has_plain_labels(column):
                for edit in source.export.label_edits(
                    source, column, known.names if known else None, self.progress
                ):
                    source = source.edited(edit)
                found[index], inputs[index] = self._found(source, column, known), (source, None)
                known = known or found[index].as_known()
        for index, labels in zip(found, spelled_alike(list(found.values()), self.progress), strict=True):
            inputs[index] = self._with_labels(inputs[index][0], labels), labels
        return inputs

    def with_predictions(self, source: Input, named: str | None, labels: FoundLabels | None) -> Input:
        """Parse the prediction column in the same way as labels.

        An empty prediction is kept, since it is an abstention.
        """
        column = named and find_column(source.schema.names, named)
        if not column or (source.corpus is None and source.has_plain_labels(column) and not self.separator):
            return source
        separator = labels.column.separator if labels else self._separator
        found = FoundLabels.of(source, column, separator, labels.as_known() if labels else None)
        has_one_label = found.column.is_indicator or bool(separator)
        found = found.typed({}, as_lists=found.has_lists and not has_one_label)
        return source if found.changes_nothing else source.edited(found.column)

    @property
    def _separator(self) -> str | None:
        return None if self.separator == NO_MARK else self.separator

    def _found(self, source: Input, column: str, known: KnownLabels | None) -> FoundLabels:
        found, export = FoundLabels.of(source, column, self._separator, known, self.empty), source.export
        if not self.separator and export.separator and joined_labels(found, export.separator, known):
            found = FoundLabels.of(source, column, export.separator, known, self.empty)
        if self.asks:
            ask_about_tool(source, column, export)
        # A program that passes a table can give its labels in the form that it means.
        if self.asks and (isinstance(source.given, str) or export.tool):
            if not self.separator:
                ask_about_separator(found, known)
            if len(parts_of(source.schema.names, column)) == 1:  # or else it has a 0 for every label
                ask_about_empty_lists(found, export, known)
        return found

    def _with_labels(self, source: Input, labels: FoundLabels) -> Input:
        if not labels.changes_nothing:
            source = source.edited(labels.column)
        if self.empty == "skip" and (rows := labels.counts[None]):
            self.progress.notice(f"{rows:,} rows have no label in {labels.column.name!r}, and are left out.")
            source = source.edited(WithoutRows(labels.column.name))
        return source
