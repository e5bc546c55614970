"""The engine's steps for shortening, and for the counts that `guided` is fitted on.

Tokenising, scoring and rebuilding are separate steps, so that scoring can run on a pool of GPU workers.
"""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from lengthwise.actors import Step, arrow
from lengthwise.actors.labelled_rows import read_every_label
from lengthwise.core.columns import Columns
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.results import Shortened
from lengthwise.shortening.scoring.guide import count_rows
from lengthwise.shortening.spec import ShortenerSpec

SCORES = arrow.INTERNAL + "scores"

_SPANS = pa.list_(pa.list_(pa.int32()))


def is_short_column(name: str) -> bool:
    """Return whether this is the name that `shorten` gives its texts, under any --column-prefix."""
    return name.endswith("short_text")


@dataclass(frozen=True)
class AddedColumns:
    """Which columns `shorten` adds to its input."""

    pair: bool
    spans: bool
    token_ids: bool
    prefix: str = ""

    def _by_attribute(self) -> dict[str, pa.Field]:
        columns = [
            ("text", "short_text", pa.string(), True),
            ("pair", "short_pair", pa.string(), self.pair),
            ("tokens_in", "tokens_in", pa.int64(), True),
            ("tokens_out", "tokens_out", pa.int64(), True),
            ("spans", "spans", _SPANS, self.spans),
            ("pair_spans", "pair_spans", _SPANS, self.spans and self.pair),
            ("token_ids", "token_ids", pa.list_(pa.int32()), self.token_ids),
            ("pair_token_ids", "pair_token_ids", pa.list_(pa.int32()), self.token_ids and self.pair),
        ]
        return {
            attribute: pa.field(self.prefix + name, kind)
            for attribute, name, kind, wanted in columns
            if wanted
        }

    @property
    def fields(self) -> list[pa.Field]:
        return list(self._by_attribute().values())

    def append(self, table: pa.Table, results: list[Shortened]) -> pa.Table:
        values = [[getattr(result, attribute) for result in results] for attribute in self._by_attribute()]
        return arrow.with_fields(table, self.fields, values)


class Tokenize:
    def __init__(self, shortener: ShortenerSpec, columns: Columns) -> None:
        self.tokenizer, self.columns = shortener.tokenizer, columns

    def __call__(self, table: pa.Table) -> pa.Table:
        return arrow.with_tokens(table, arrow.tokenize(table, self.columns, self.tokenizer))


class Score:
    def __init__(self, shortener: ShortenerSpec, columns: Columns, device: str | None = None) -> None:
        self.scorer = shortener.scorer(device)
        self.columns = columns

    def __call__(self, table: pa.Table) -> pa.Table:
        tokens = arrow.stored_tokens(table, self.columns)
        return table.append_column(SCORES, arrow.lists(tokens.row_bounds, self.scorer(tokens)))


class Rebuild:
    def __init__(self, shortener: ShortenerSpec, columns: Columns, added: AddedColumns) -> None:
        self.shortener, self.columns, self.added = shortener, columns, added

    def __call__(self, table: pa.Table) -> pa.Table:
        results = self.shortener.cut(arrow.stored_tokens(table, self.columns), arrow.flat(table[SCORES]))
        return self.added.append(arrow.without_internal(table), results)


def scoring_steps(shortener: ShortenerSpec | None, columns: Columns) -> list[Step]:
    """Return the steps that tokenise and score rows for the shortener, or none without a shortener."""
    if shortener is None:
        return []
    return [
        Step(partial(Tokenize, shortener, columns)),
        Step(partial(Score, shortener, columns), has_model=shortener.settings.needs_weights),
    ]


COUNTS = pa.schema(
    {"label": pa.string()} | dict.fromkeys(["hashes", "cells", "counts"], pa.list_(pa.int64()))
)


class CountTokens:
    """Maps rows to one row of sparse counts for each of their labels."""

    def __init__(self, tokenizer: Tokenizer, columns: Columns) -> None:
        self.tokenizer, self.columns = tokenizer, columns

    def __call__(self, table: pa.Table) -> pa.Table:
        assert self.columns.label is not None
        labels = read_every_label(table, self.columns.label).to_pylist()
        tokens = arrow.tokenize(table, self.columns, self.tokenizer)
        entries = count_rows(tokens, labels, self.tokenizer.size)
        return pa.Table.from_pylist(
            [dict(zip(COUNTS.names, entry, strict=True)) for entry in entries], COUNTS
        )
