"""The transforms of a generator: keywords, training examples made of them, and texts written from them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.encoding import with_sequences
from lengthwise.core.columns import Columns
from lengthwise.generation.keywords import keywords_of, read_keywords
from lengthwise.generation.prompts import Prompter
from lengthwise.generation.settings import GeneratorSettings, Sampling
from lengthwise.generation.spec import GeneratorSpec, Request
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import SCORES

KEYWORDS = pa.field(arrow.INTERNAL + "keywords", pa.list_(pa.string()))
NEW_TOKENS = pa.field(arrow.INTERNAL + "new", pa.int64())
WAS_CUT = pa.field(arrow.INTERNAL + "cut", pa.bool_())


@dataclass(frozen=True)
class TextsToWrite:
    """What to generate for each row. Without `label` or `label_column`, the prompts have no label."""

    spec: GeneratorSpec
    sampling: Sampling
    samples: int
    label: str | None
    label_column: str | None
    prefix: str
    shows_keywords: bool
    half: bool | None

    def added(self) -> dict[str, pa.Field]:
        kinds = {
            "keywords": KEYWORDS.type if self.shows_keywords else None,
            "sample": pa.int64() if self.samples > 1 else None,
            "generated_label": pa.int64() if self.spec.integer_labels else pa.string(),
            "generated_text": pa.string(),
        }
        return {name: pa.field(self.prefix + name, kind) for name, kind in kinds.items() if kind is not None}


class GenerateTexts:
    def __init__(self, wanted: TextsToWrite, device: str | None) -> None:
        from lengthwise.generation.generator import Generator
        from lengthwise.networks.devices import pick_device

        self.wanted = wanted
        self.generator = Generator(wanted.spec, pick_device(device), wanted.half)

    def __call__(self, table: pa.Table) -> pa.Table:
        wanted, spec = self.wanted, self.wanted.spec
        samples = list(range(wanted.samples)) * len(table)
        table = table.take(np.repeat(np.arange(len(table)), wanted.samples))
        keywords = table[KEYWORDS.name].to_pylist()
        labels = [wanted.label] * len(table)
        if wanted.label_column is not None:
            labels = list(map(spec.known_label, arrow.read_labels(table, wanted.label_column)))
        seeds = [wanted.sampling.seed] * len(table)
        written = self.generator.write(
            list(map(Request.of, labels, keywords, seeds, samples)), wanted.sampling
        )
        values: dict[str, list] = {
            "keywords": keywords,
            "sample": samples,
            "generated_label": [label and int(label) for label in labels] if spec.integer_labels else labels,
            "generated_text": [each.text for each in written],
        }
        added = wanted.added()
        counts: list[list] = [[each.tokens for each in written], [each.prompt_was_cut for each in written]]
        return arrow.with_fields(
            arrow.without_internal(table),
            [*added.values(), NEW_TOKENS, WAS_CUT],
            [*(values[name] for name in added), *counts],
        )


def take_keywords(shortener: ShortenerSpec, columns: Columns, table: pa.Table) -> pa.Table:
    keywords = keywords_of(shortener, arrow.stored_tokens(table, columns), arrow.flat(table[SCORES]))
    return arrow.with_fields(arrow.without_internal(table), [KEYWORDS], [keywords])


def read_keyword_column(column: str, clauses: bool, table: pa.Table) -> pa.Table:
    keywords = [read_keywords(given, clauses) for given in table[column].to_pylist()]
    return arrow.with_fields(table, [KEYWORDS], [keywords])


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
