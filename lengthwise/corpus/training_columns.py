"""The columns that a model was trained on, and finding the same in the rows that it is given later."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from lengthwise.core.columns import (
    Columns,
    UnclearColumn,
    find_column,
    listed,
    names_label,
    names_texts,
    names_title,
)
from lengthwise.core.errors import UsageError
from lengthwise.corpus.column_content import has_sentences, is_prose, looks_like_classes
from lengthwise.corpus.column_names import NamedColumns, is_meaningless, text_columns
from lengthwise.corpus.derived_columns import parts_of, with_label, with_nested, with_text
from lengthwise.corpus.edits import AnySource, Source, first_cells
from lengthwise.corpus.tools import Export


@dataclass(frozen=True)
class TrainingColumns:
    """The columns that a model was trained on, each written as for its option, such as `title,body`."""

    text: str
    pair: str | None = None
    label: str | None = None
    label_separator: str | None = None
    is_indicator: bool = False  # whether the labels came as lists with a 0 or a 1 for each

    @classmethod
    def of(cls, names: Sequence[str], columns: Columns, **labels: Any) -> Self:
        """Record these columns, replacing any column numbers with names."""
        text, label = (",".join(parts_of(names, str(name))) for name in (columns.text, columns.label))
        return cls(text, columns.pair, label, **labels)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self | None:
        """Read the columns from a model's record.

        Models from earlier releases, `Classifier.fit` or other libraries give None.
        """
        if not (stored := record.get("columns")):
            return None
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    def found_in(self, source: AnySource, named: NamedColumns) -> tuple[AnySource, NamedColumns]:
        """Select the training text columns if this input has them, unless the user named others."""
        given = named
        if named.text is None:
            with suppress(UsageError):
                if _has_texts(with_texts := with_text(source, self.text), self.text):
                    source, named = with_texts, replace(named, text=self.text)
        if self.pair and named.pair is None and named.text not in (None, self.pair):
            with suppress(UsageError):
                if _has_texts(with_pair := with_nested(source, self.pair), self.pair):
                    source, named = with_pair, replace(named, pair=self.pair)
        return source, given if self.pair and named.pair is None else named

    def label_in(
        self, source: AnySource, named: NamedColumns, export: Export
    ) -> tuple[AnySource, NamedColumns]:
        """Select the training label column if this input has it.

        In a labelling tool's export, the annotators' answers take priority.
        """
        is_taken = self.label in (named.text, named.pair, named.prediction)
        if named.label or not self.label or is_taken or (export.answers and self.label not in export.answers):
            return source, named
        with suppress(UsageError):
            if _has(labelled := with_label(source, self.label), self.label) and not (
                is_meaningless(self.label) and is_prose(first_cells(labelled, self.label))
            ):
                return labelled, replace(named, label=self.label)
        return source, named

    def substitute(self, source: Source, named: NamedColumns, columns: Columns) -> str:
        """Return a message on which columns replace the missing training columns.

        If there are other candidates, ask the user instead.
        """
        taken = {
            *columns.text_inputs,
            *parts_of(source.schema.names, columns.text),
            named.label,
            named.prediction,
        }
        other_candidates = [
            name
            for name in text_columns(source.schema)
            if name not in taken and not names_label(name) and _may_be_text(source, name)
        ]
        if other_candidates:
            raise self.question([*columns.text_inputs, *other_candidates])
        return f"{self._missing_columns_message} It reads {listed(columns.text_inputs)}."

    def question(self, candidates: Sequence[str]) -> UnclearColumn:
        options = "--text-column and --pair-column" if self.pair else "--text-column"
        return UnclearColumn(
            f"{self._missing_columns_message} Name the text with {options}: {listed(candidates)}."
        )

    @property
    def _missing_columns_message(self) -> str:
        trained_on = listed(filter(None, (self.text, self.pair)))
        return f"The model was trained on {trained_on}, which this input lacks."


def titles_in(source: Source, taken: Sequence[str | None]) -> list[str]:
    """Return the columns called title or subject, except any with only a few short values, which is a
    category.
    """
    titles = [name for name in text_columns(source.schema) if names_title(name) and name not in taken]
    filled = {name: list(filter(None, first_cells(source, name))) for name in titles}
    return [name for name in titles if filled[name] and not looks_like_classes(filled[name])]


def _has(source: Source, column: str) -> bool:
    """Return whether the source has a column of this name. A number is not taken as a position."""
    return (
        column in source.schema.names
        if column.isdecimal()
        else bool(find_column(source.schema.names, column))
    )


def _has_texts(source: Source, column: str) -> bool:
    """Return whether the source has this text column.

    A name such as column_2 says nothing, so its content is checked too.
    """
    if not _has(source, column):
        return False
    is_numbered = all(map(is_meaningless, column.split(",")))
    return not is_numbered or has_sentences(
        first_cells(source, str(find_column(source.schema.names, column)))
    )


def _may_be_text(source: Source, column: str) -> bool:
    cells = first_cells(source, column)
    has_name = names_texts(column) or names_title(column)
    return is_prose(cells) or (has_name and any(cells) and not looks_like_classes(cells))
