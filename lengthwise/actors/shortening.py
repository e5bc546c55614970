"""The stages of shortening: fused in one actor on CPUs, or split around a GPU pool."""

from dataclasses import dataclass

import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.process import assigned_device
from lengthwise.core.columns import Columns
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.results import Shortened
from lengthwise.methods.scoring.scorers import load_scorer

SCORES = arrow.INTERNAL + "scores"

_SPANS = pa.list_(pa.list_(pa.int32()))


@dataclass(frozen=True)
class AddedColumns:
    pair: bool
    spans: bool
    token_ids: bool
    prefix: str = ""

    def _by_attribute(self) -> dict[str, pa.Field]:
        every = [
            ("text", "short_text", pa.string(), True),
            ("pair", "short_pair", pa.string(), self.pair),
            ("tokens_in", "tokens_in", pa.int64(), True),
            ("tokens_out", "tokens_out", pa.int64(), True),
            ("spans", "spans", _SPANS, self.spans),
            ("pair_spans", "pair_spans", _SPANS, self.spans and self.pair),
            ("token_ids", "token_ids", pa.list_(pa.int32()), self.token_ids),
            ("pair_token_ids", "pair_token_ids", pa.list_(pa.int32()), self.token_ids and self.pair),
        ]
        return {of: pa.field(self.prefix + name, kind) for of, name, kind, wanted in every if wanted}

    @property
    def fields(self) -> list[pa.Field]:
        return list(self._by_attribute().values())

    def append(self, table: pa.Table, results: list[Shortened]) -> pa.Table:
        values = [[getattr(result, of) for result in results] for of in self._by_attribute()]
        return arrow.with_fields(table, self.fields, values)


class Tokenize:
    def __init__(self, recipe: Recipe, columns: Columns) -> None:
        self.tokenizer, self.columns = recipe.tokenizer, columns

    def __call__(self, table: pa.Table) -> pa.Table:
        return arrow.with_tokens(table, arrow.tokenize(table, self.columns, self.tokenizer))


class Score:
    def __init__(self, recipe: Recipe, columns: Columns) -> None:
        self.scorer = load_scorer(recipe.settings, recipe.tokenizer, assigned_device())
        self.columns = columns

    def __call__(self, table: pa.Table) -> pa.Table:
        tokens = arrow.stored_tokens(table, self.columns)
        return table.append_column(SCORES, arrow.lists(tokens.row_bounds, self.scorer(tokens)))


class Rebuild:
    def __init__(self, recipe: Recipe, columns: Columns, added: AddedColumns) -> None:
        self.recipe, self.columns, self.added = recipe, columns, added

    def __call__(self, table: pa.Table) -> pa.Table:
        results = self.recipe.cut(arrow.stored_tokens(table, self.columns), arrow.flat(table[SCORES]))
        return self.added.append(arrow.without_internal(table), results)
