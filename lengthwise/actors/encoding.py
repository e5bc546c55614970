"""The stage that turns rows, shortened or whole, into a classifier's inputs."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.shortening import SCORES
from lengthwise.core.columns import Columns
from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.classifying.explaining import Texts, spans_read
from lengthwise.methods.learning.examples import Examples
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.results import Shortened, Span
from lengthwise.methods.scoring.scorers import Scorer
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokens import Ints, bounds_of, interleave

_INPUTS, _TYPES = arrow.INTERNAL + "inputs", arrow.INTERNAL + "types"
CUT, READ = arrow.INTERNAL + "cut", arrow.INTERNAL + "read"

_READ = pa.list_(pa.struct({"source": pa.large_string(), "spans": pa.list_(pa.list_(pa.int32()))}))


class Encode:
    """With a recipe it follows `Score`, and takes the place of `Rebuild`.

    With `for_long`, a row past the limit is shortened to fit: by the recipe, or else that model's attention.
    """

    def __init__(
        self,
        encoder: Encoder,
        columns: Columns,
        recipe: ShortenerSpec | None,
        for_long: str | None,
        explain: bool,
    ) -> None:
        self.encoder, self.columns, self.recipe = encoder, columns, recipe
        self.for_long, self.explain = for_long, explain

    def __call__(self, table: pa.Table) -> pa.Table:
        sides, count = arrow.read_texts(table, self.columns), len(self.columns.sides)
        shortened: list[Shortened | None] = [None] * len(table)
        if self.recipe is None:
            encoded = self.encoder.texts(*sides)
        else:
            shortened[:] = kept = self.recipe.cut(
                arrow.stored_tokens(table, self.columns), arrow.flat(table[SCORES])
            )
            encoded = self.encoder.shortened(kept, self.recipe, count)
        sequences: Sequences = encoded
        if self.for_long and len(long := np.flatnonzero(encoded.cut)):
            recipe, scorer = self._to_fit
            tokens = arrow.tokenize(table.take(long), self.columns, recipe.tokenizer)
            kept, order = recipe.cut(tokens, scorer(tokens)), np.arange(len(table))
            order[long] = len(table) + np.arange(len(long))
            sequences = Sequences.join([encoded, self.encoder.shortened(kept, recipe, count)]).take(order)
            shortened = [*shortened, *kept]
            shortened = [shortened[row] for row in order]
        table = with_sequences(table, sequences).append_column(CUT, pa.array(encoded.cut))
        if not self.explain:
            return table
        return with_read(table, *sides, dict(enumerate(spans_read(self.encoder, *sides, shortened))))

    @cached_property
    def _to_fit(self) -> tuple[ShortenerSpec, Scorer]:
        recipe = self.recipe or ShortenerSpec.prepare(ShortenSettings.of(model=self.for_long))
        room = self.encoder.room(len(self.columns.sides))
        recipe = replace(recipe, settings=recipe.settings.changed(keep=None, max_tokens=room))
        return recipe, recipe.scorer("cpu")


def with_read(table: pa.Table, texts: Texts, pairs: Texts | None, spans: dict[int, list[Span]]) -> pa.Table:
    """Each side's source, and the stretches of it that are read. Without `spans` for it, that is all."""
    count = 1 if pairs is None else 2
    sides = [
        {"source": source, "spans": spans.get(number, [(0, len(source or ""))])}
        for number, source in enumerate(interleave(texts, pairs))
    ]
    return table.append_column(
        READ, pa.array([sides[at : at + count] for at in range(0, len(sides), count)], _READ)
    )


def with_sequences(table: pa.Table, sequences: Sequences) -> pa.Table:
    table = arrow.without_internal(table).append_column(_INPUTS, arrow.lists(sequences.bounds, sequences.ids))
    return table.append_column(_TYPES, arrow.lists(sequences.bounds, sequences.types))


def stored_sequences(table: pa.Table) -> Sequences:
    return Sequences(
        bounds_of(arrow.list_lengths(table[_INPUTS])), arrow.flat(table[_INPUTS]), arrow.flat(table[_TYPES])
    )


def tokens_read(table: pa.Table) -> Ints:
    return arrow.list_lengths(table[_INPUTS])


def stored_weights(table: pa.Table) -> np.ndarray | None:
    """None if all rows count alike."""
    weights = table["weight"].to_numpy().astype(np.float32) if "weight" in table.column_names else np.ones(0)
    return None if (weights == 1).all() else weights


def class_numbers(table: pa.Table, labels: list[str]) -> Ints:
    numbers = {label: number for number, label in enumerate(labels)}
    return np.array([numbers[label] for label in table["label"].to_pylist()], np.int64)


def stored_examples(table: pa.Table, labels: list[str]) -> Examples:
    return Examples(stored_sequences(table), class_numbers(table, labels), stored_weights(table))


def for_learning(table: pa.Table) -> pa.Table:
    """The columns of `stored_examples`, and those that order the rows."""
    return table.select(["part", "key", "label", "weight", _INPUTS, _TYPES])


def without_texts(table: pa.Table) -> pa.Table:
    return table.drop_columns(["text", "pair"])
