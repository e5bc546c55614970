"""A batch of texts in the form that a classifier's stages read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.core.arrays import Ints, Mask, bounds_of
from lengthwise.core.columns import Columns
from lengthwise.linear.hashing import is_blank
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.results import Shortened
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import SCORES
from lengthwise.text.tokens import interleave
from lengthwise.text.utf8 import Utf8Texts, utf8_inputs

Texts = Sequence[str | None]


@dataclass(frozen=True)
class TextBatch:
    table: pa.Table  # the text column and any pair column, before any shortening
    shortener: ShortenerSpec | None = None
    shortened: Sequence[Shortened | None] | None = None  # None stands for a row that wasn't shortened
    folds: Ints | None = None  # in training, so that no row is scored by a model that learnt from it

    @classmethod
    def of(cls, table: pa.Table, columns: Columns, shortener: ShortenerSpec | None = None) -> Self:
        """Make a batch from a table's text columns.

        With a shortener, the table must have been through its scoring steps.
        """
        if shortener is None:
            return cls(table.select(columns.text_inputs))
        shortened = shortener.cut(arrow.stored_tokens(table, columns), arrow.flat(table[SCORES]))
        return cls(table.select(columns.text_inputs), shortener, shortened)

    @classmethod
    def in_training(cls, table: pa.Table, columns: Columns, shortener: ShortenerSpec | None = None) -> Self:
        """Make a batch that also knows the cross-validation fold of each row."""
        return replace(cls.of(table, columns, shortener), folds=table["fold"].to_numpy())

    def __len__(self) -> int:
        return len(self.table)

    @property
    def texts_per_row(self) -> int:
        return self.table.num_columns

    def take(self, rows: Ints) -> Self:
        """Return a batch of these rows, whose indices must be in ascending order."""
        if len(rows) == len(self):
            return self
        shortened = self.shortened and [self.shortened[row] for row in rows]
        folds = None if self.folds is None else self.folds[rows]
        return replace(self, table=self.table.take(rows), shortened=shortened, folds=folds)

    @cached_property
    def sources(self) -> tuple[Texts, Texts | None]:
        """The texts and their pairs, as they were given."""
        texts, *pairs = (column.to_pylist() for column in self.table.columns)
        return texts, pairs[0] if pairs else None

    @cached_property
    def texts(self) -> tuple[Texts, Texts | None]:
        """The texts and their pairs, as the stages read them."""
        texts, pairs = self.sources
        if self.shortened is None:
            return texts, pairs
        return (
            [short.text if short else text for text, short in zip(texts, self.shortened, strict=True)],
            pairs
            and [short.pair if short else pair for pair, short in zip(pairs, self.shortened, strict=True)],
        )

    @property
    def utf8(self) -> tuple[Utf8Texts, Utf8Texts | None]:
        """`texts` as UTF-8 bytes. Unless they were shortened, no row becomes a Python object."""
        return self._source_bytes if self.shortened is None else utf8_inputs(*self.texts)

    @property
    def is_blank(self) -> Mask:
        """A mask of the rows whose text and pair are both blank."""
        texts, pairs = self._source_bytes
        return is_blank(texts) if pairs is None else is_blank(texts) & is_blank(pairs)

    @cached_property
    def _source_bytes(self) -> tuple[Utf8Texts, Utf8Texts | None]:
        texts, *pairs = map(arrow.utf8_texts, self.table.columns)
        return texts, pairs[0] if pairs else None

    def token_ids(self, tokenizer: Tokenizer) -> tuple[Ints, Ints]:
        """Return the bounds and token ids of `texts`, with each text followed by its pair.

        The paper's shortener feeds the kept pieces themselves, which a model of the same vocabulary can read.
        """
        shortener = self.shortener
        if (
            shortener
            and shortener.settings.paper
            and shortener.tokenizer.vocabulary_hash == tokenizer.vocabulary_hash
        ):
            rows = filter(None, self.shortened or ())
            kept = [
                ids or [] for row in rows for ids in (row.token_ids, row.pair_token_ids)[: self.texts_per_row]
            ]
            return bounds_of(list(map(len, kept))), np.fromiter(chain(*kept), np.int32)
        return tokenizer.encode(interleave(*self.texts))
