"""Adding rows to a class: choosing sources, writing, looking for copies, and placing them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import ADDED, TEST, TRAIN, only_part
from lengthwise.core.columns import GENERATED, Columns
from lengthwise.core.hashing import stable_hash
from lengthwise.generation.filters import passages
from lengthwise.generation.settings import Sampling
from lengthwise.generation.spec import GeneratorSpec, Request
from lengthwise.generation.text_metrics import Hashes, among, words_of
from lengthwise.length_bias.remedies.remedy import UNEDITED
from lengthwise.length_bias.steps.rebalancing import rebalanced_schema

NewTexts = Callable[[], Mapping[int, list[str]]]  # by the number of their source


def sampled(shares: Mapping[str, float], table: pa.Table) -> pa.Table:
    """Sample about the given share of each label's real training rows.

    Each gets a column `number` that identifies it through later steps.
    """
    rows = only_part(TRAIN, table)
    limits = np.array([shares.get(label, 0) for label in rows["label"].to_pylist()])
    rows = rows.filter((rows["key"].to_numpy() / 2**63 < limits) & ~rows[ADDED].to_numpy())
    return rows.append_column(
        "number", rows[arrow.ROW_NUMBER if arrow.ROW_NUMBER in rows.column_names else "key"]
    )


class BatchWriter:
    def __init__(
        self, spec: GeneratorSpec, sampling: Sampling, half: bool | None, device: str | None
    ) -> None:
        from lengthwise.generation.generator import Generator
        from lengthwise.networks.devices import pick_device
        from lengthwise.networks.training.learner import half_is_faster

        chosen, self.sampling = pick_device(device), sampling
        self.generator = Generator(spec, chosen, half_is_faster(chosen) if half is None else half)

    def __call__(self, name: str, requests: Sequence[Request]) -> tuple[str, dict[str, Any]]:
        started = time.perf_counter()
        texts = [each.text for each in self.generator.write(requests, self.sampling)]
        return name, {"texts": texts, "seconds": time.perf_counter() - started}


def find_passages(wanted: Callable[[], Hashes], table: pa.Table) -> pa.Table:
    """Return the wanted passages that occur in these rows. Test rows are not read."""
    texts, known = table["text"].filter(table["part"].to_numpy() != TEST).to_pylist(), wanted()
    held = np.concatenate([known[:0], *(passages(words_of(text)) for text in texts)])
    return pa.table({"passage": np.unique(held[among(held, known)])})


def _with_followers(counts: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Expand row i into `1 + counts[i]` rows. Return each one's source row, and its number from 0."""
    sources = np.repeat(np.arange(len(counts)), np.add(counts, 1).astype(np.int64))
    return sources, np.arange(len(sources)) - np.searchsorted(sources, sources)


def _interleaved(real: pa.ChunkedArray, numbers: list[int], texts: NewTexts) -> tuple[list[str], list[int]]:
    """Return each real text followed by those generated from it, and how many follow each."""
    by_number = texts()
    new = [by_number.get(number, []) for number in numbers]
    written = [
        text for original, more in zip(real.to_pylist(), new, strict=True) for text in (original, *more)
    ]
    return written, list(map(len, new))


@dataclass(frozen=True)
class AddGenerated:
    """Inserts the generated rows after their source rows, whose other columns they copy."""

    texts: NewTexts
    columns: Columns
    prefix: str

    def __call__(self, table: pa.Table) -> pa.Table:
        numbers, name = table[arrow.ROW_NUMBER].to_numpy(), self.columns.text
        written, counts = _interleaved(table[name], numbers.tolist(), self.texts)
        sources, turns = _with_followers(counts)
        table = arrow.without_internal(table)
        kept = [written if column == name else table[column].take(sources) for column in table.column_names]
        edits = np.where(turns, GENERATED, UNEDITED).tolist()
        schema = rebalanced_schema(table.schema, self.columns, self.prefix, weights=False)
        return pa.table([*kept, numbers[sources], edits], schema=schema)


def with_generated(texts: NewTexts, table: pa.Table) -> pa.Table:
    """Insert the generated rows into labelled rows. `texts` is indexed by the rows' keys."""
    written, counts = _interleaved(table["text"], table["key"].to_pylist(), texts)
    return _followed(table, counts, text=written)


def with_copies(rates: Mapping[str, float], table: pa.Table) -> pa.Table:
    """Oversample labelled rows. `rates` gives the mean number of copies of a row, by label."""
    means = np.array([rates[label] for label in table["label"].to_pylist()])
    return _followed(table, np.floor(means + table["key"].to_numpy() / 2**63).astype(np.int64).tolist())


def _followed(table: pa.Table, counts: Sequence[int], **changed: Any) -> pa.Table:
    sources, turns = _with_followers(counts)
    table = table.take(sources)
    keys = zip(table["key"].to_pylist(), turns.tolist(), strict=True)
    changed |= {"key": [stable_hash(key, turn) if turn else key for key, turn in keys], ADDED: turns > 0}
    return pa.table([changed.get(name, table[name]) for name in table.column_names], schema=table.schema)
