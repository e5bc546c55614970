"""The stage that applies a remedy to numbered rows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.lengths import measured
from lengthwise.actors.process import assigned_device
from lengthwise.core.columns import Columns
from lengthwise.core.hashing import stable_hash
from lengthwise.methods.remedies.draws import generator
from lengthwise.methods.remedies.plan import Plan
from lengthwise.methods.remedies.windows import draw_windows
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints

if TYPE_CHECKING:
    from lengthwise.methods.remedies.filling import Filler

UNEDITED = "none"

Sides = tuple[str | None, ...]


@dataclass(frozen=True)
class _Made:
    source: int  # in the batch
    sides: Sides
    edit: str = UNEDITED


def as_training_rows(columns: Columns, tokenizer: Tokenizer, table: pa.Table) -> pa.Table:
    """Rebalanced rows in the shape of labelled rows again, each with its own key and length."""
    sources = table["source_row"].to_numpy().tolist()
    # A source's rows lie together, so their places among themselves don't depend on the batch.
    keys = [stable_hash(source, n) for source, own in groupby(sources) for n, _ in enumerate(own)]
    table = table.drop_columns(["key", "length", "source_row", "edit"]).append_column(
        "key", pa.array(keys, pa.int64())
    )
    return table.append_column("length", pa.array(measured(table, columns, tokenizer)[1]))


def numbered_by_key(table: pa.Table) -> pa.Table:
    return table.append_column(arrow.ROW_NUMBER, table["key"])


def rebalanced_schema(schema: pa.Schema, columns: Columns, prefix: str) -> pa.Schema:
    """A rewritten column is plain text, however the input encoded it."""
    fields = [pa.field(field.name, pa.string()) if field.name in columns.sides else field for field in schema]
    return pa.schema(
        [*fields, pa.field(prefix + "source_row", pa.int64()), pa.field(prefix + "edit", pa.string())]
    )


class Rebalance:
    def __init__(self, plan: Plan, columns: Columns, prefix: str) -> None:
        self.plan, self.columns, self.prefix = plan, columns, prefix

    def __call__(self, table: pa.Table) -> pa.Table:
        numbers = table[arrow.ROW_NUMBER].to_numpy()
        rows: list[Sides] = list(zip(*(table[side].to_pylist() for side in self.columns.sides), strict=True))
        remedies = {
            "none": self._untouched,
            "overlap": self._matched,
            "windows": self._windows,
            "mlm": self._filled,
        }
        made = remedies[self.plan.remedy](table, rows, numbers)

        sources = np.array([row.source for row in made], np.int64)
        table = arrow.without_internal(table)
        schema = rebalanced_schema(table.schema, self.columns, self.prefix)
        kept = [
            [row.sides[self.columns.sides.index(name)] for row in made]
            if name in self.columns.sides
            else table[name].take(sources)
            for name in table.column_names
        ]
        return pa.table([*kept, numbers[sources], [row.edit for row in made]], schema=schema)

    def _classes(self, table: pa.Table) -> Ints:
        return self.plan.histogram.class_numbers(arrow.read_labels(table, str(self.columns.label)))

    def _untouched(self, table: pa.Table, rows: list[Sides], numbers: Ints) -> list[_Made]:
        return [_Made(at, sides) for at, sides in enumerate(rows)]

    def _matched(self, table: pa.Table, rows: list[Sides], numbers: Ints) -> list[_Made]:
        plan = self.plan
        _, lengths = measured(table, self.columns, plan.tokenizer)
        kept = plan.matching.keeps(self._classes(table), lengths, numbers, plan.settings.seed)
        return [_Made(at, rows[at]) for at in np.flatnonzero(kept).tolist()]

    def _windows(self, table: pa.Table, rows: list[Sides], numbers: Ints) -> list[_Made]:
        plan = self.plan
        tokens = arrow.tokenize(table, self.columns, plan.tokenizer)
        made = []
        for window in draw_windows(
            tokens, plan.tokenizer, plan.histogram, self._classes(table), numbers, plan.settings.seed
        ):
            source = rows[window.row]
            sides = tuple(
                text and window.text if at == window.side else text for at, text in enumerate(source)
            )
            made.append(_Made(window.row, sides, UNEDITED if sides == source else "window"))
        return made

    @cached_property
    def _filler(self) -> "Filler":
        from lengthwise.methods.devices import pick_device
        from lengthwise.methods.remedies.filling import Filler

        settings, tokenizer = self.plan.settings, self.plan.filling_tokenizer
        assert tokenizer is not None
        return Filler(settings.filling_model, tokenizer, pick_device(assigned_device()), settings.half)

    def _filled(self, table: pa.Table, rows: list[Sides], numbers: Ints) -> list[_Made]:
        """Each round edits the last one's text. A round that changes nothing adds no row."""
        settings, sides = self.plan.settings, len(self.columns.sides)
        lengthen = self.plan.short_classes[self._classes(table)]
        versions = [[_Made(at, row)] for at, row in enumerate(rows)]
        for turn in range(1, settings.rounds + 1):
            draws = [
                generator(settings.seed, n, f"{turn} {side}")
                for n in numbers.tolist()
                for side in range(sides)
            ]
            latest = [text for own in versions for text in own[-1].sides]
            texts = self._filler.edit(latest, np.repeat(lengthen, sides), draws)
            for at, own in enumerate(versions):
                if (new := tuple(texts[at * sides : (at + 1) * sides])) != own[-1].sides:
                    edit = "lengthened" if lengthen[at] else "shortened"
                    own.append(_Made(at, new, edit if len(own) == 1 else f"{edit} x{len(own)}"))
        return [row for own in versions for row in (own[-1:] if settings.replace else own)]
