"""The stage that writes texts from each row's keywords."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.keywords import KEYWORDS
from lengthwise.actors.process import assigned_device
from lengthwise.core.generator_settings import Sampling
from lengthwise.methods.generating.description import GeneratorDescription, Request

NEW_TOKENS, WAS_CUT = (
    pa.field(arrow.INTERNAL + "new", pa.int64()),
    pa.field(arrow.INTERNAL + "cut", pa.bool_()),
)


@dataclass(frozen=True)
class Commission:
    """What to write for each row. Without a label or a column of them, prompts show none."""

    description: GeneratorDescription
    sampling: Sampling
    samples: int
    label: str | None
    label_column: str | None
    prefix: str
    shows_keywords: bool
    half: bool

    def added(self) -> dict[str, pa.Field]:
        kinds = {
            "keywords": KEYWORDS.type if self.shows_keywords else None,
            "sample": pa.int64() if self.samples > 1 else None,
            "generated_label": pa.int64() if self.description.integer_labels else pa.string(),
            "generated_text": pa.string(),
        }
        return {name: pa.field(self.prefix + name, kind) for name, kind in kinds.items() if kind is not None}


class Generate:
    def __init__(self, commission: Commission) -> None:
        from lengthwise.methods.devices import pick_device
        from lengthwise.methods.generating.generator import Generator

        self.commission = commission
        self.generator = Generator(commission.description, pick_device(assigned_device()), commission.half)

    def __call__(self, table: pa.Table) -> pa.Table:
        order, description = self.commission, self.commission.description
        samples = list(range(order.samples)) * len(table)
        table = table.take(np.repeat(np.arange(len(table)), order.samples))
        keywords = table[KEYWORDS.name].to_pylist()
        labels = [order.label] * len(table)
        if order.label_column is not None:
            labels = list(map(description.known_label, arrow.read_labels(table, order.label_column)))
        seeds = [order.sampling.seed] * len(table)
        written = self.generator.write(
            list(map(Request.of, labels, keywords, seeds, samples)), order.sampling
        )
        values: dict[str, list] = {
            "keywords": keywords,
            "sample": samples,
            "generated_label": [label and int(label) for label in labels]
            if description.integer_labels
            else labels,
            "generated_text": [each.text for each in written],
        }
        added = order.added()
        counts: list[list] = [[each.tokens for each in written], [each.prompt_was_cut for each in written]]
        return arrow.with_fields(
            arrow.without_internal(table),
            [*added.values(), NEW_TOKENS, WAS_CUT],
            [*(values[name] for name in added), *counts],
        )
