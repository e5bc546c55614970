"""The stage that turns rows, shortened or whole, into a classifier's inputs."""

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.shortening import SCORES
from lengthwise.core.columns import Columns
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.learning.examples import Examples
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.tokens import Ints, bounds_of

_INPUTS, _TYPES = arrow.INTERNAL + "inputs", arrow.INTERNAL + "types"


class Encode:
    """With a recipe it follows `Score`, and takes the place of `Rebuild`."""

    def __init__(self, encoder: Encoder, columns: Columns, recipe: Recipe | None) -> None:
        self.encoder, self.columns, self.recipe = encoder, columns, recipe

    def sequences(self, table: pa.Table) -> Sequences:
        if self.recipe is None:
            return self.encoder.texts(*arrow.read_texts(table, self.columns))
        results = self.recipe.cut(arrow.stored_tokens(table, self.columns), arrow.flat(table[SCORES]))
        return self.encoder.shortened(results, self.recipe, len(self.columns.sides))

    def __call__(self, table: pa.Table) -> pa.Table:
        return with_sequences(table, self.sequences(table))


def with_sequences(table: pa.Table, sequences: Sequences) -> pa.Table:
    table = arrow.without_internal(table).append_column(_INPUTS, arrow.lists(sequences.bounds, sequences.ids))
    return table.append_column(_TYPES, arrow.lists(sequences.bounds, sequences.types))


def stored_sequences(table: pa.Table) -> Sequences:
    return Sequences(
        bounds_of(arrow.list_lengths(table[_INPUTS])), arrow.flat(table[_INPUTS]), arrow.flat(table[_TYPES])
    )


def class_numbers(table: pa.Table, labels: list[str]) -> Ints:
    numbers = {label: number for number, label in enumerate(labels)}
    return np.array([numbers[label] for label in table["label"].to_pylist()], np.int64)


def stored_examples(table: pa.Table, labels: list[str]) -> Examples:
    return Examples(stored_sequences(table), class_numbers(table, labels))


def without_texts(table: pa.Table) -> pa.Table:
    return table.drop_columns(["text", "pair"])
