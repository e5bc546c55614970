"""The stages that follow `Score` for a generator: keywords, and training examples made of them."""

from dataclasses import dataclass

import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.encoding import with_sequences
from lengthwise.actors.shortening import SCORES
from lengthwise.core.columns import Columns
from lengthwise.core.generator_settings import GeneratorSettings
from lengthwise.methods.generating.keywords import keywords_of, read_keywords
from lengthwise.methods.generating.prompts import Prompter
from lengthwise.methods.recipe import Recipe

KEYWORDS = pa.field(arrow.INTERNAL + "keywords", pa.list_(pa.string()))


def take_keywords(recipe: Recipe, columns: Columns, table: pa.Table) -> pa.Table:
    found = keywords_of(recipe, arrow.stored_tokens(table, columns), arrow.flat(table[SCORES]))
    return arrow.with_fields(arrow.without_internal(table), [KEYWORDS], [found])


def read_keyword_column(column: str, table: pa.Table) -> pa.Table:
    return arrow.with_fields(table, [KEYWORDS], [list(map(read_keywords, table[column].to_pylist()))])


@dataclass(frozen=True)
class ToExamples:
    prompter: Prompter
    settings: GeneratorSettings

    def __call__(self, table: pa.Table) -> pa.Table:
        settings, texts = self.settings, table["text"].fill_null("").to_pylist()
        rows = list(zip(table["label"].to_pylist(), table[KEYWORDS.name].to_pylist(), texts, strict=True))
        length = min(settings.max_length, self.prompter.tokenizer.limit)
        return with_sequences(
            table, self.prompter.examples(rows, settings.seed, settings.blank_labels, length)
        )
