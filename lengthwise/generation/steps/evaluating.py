"""Measuring generated text. Only sums reach the driver, and hashes stay with the workers."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.core.hashing import stable_hash
from lengthwise.generation import text_metrics
from lengthwise.generation.bertscore import BertScoreModel, BertScorer
from lengthwise.generation.keywords import read_keywords

TEXT_KINDS = ("generated", "original")
SHUFFLED_ROWS = 32  # pairs are shuffled within groups of this size, so a text is embedded only once

_KINDS = [f"{text_kind} {kind}" for text_kind in TEXT_KINDS for kind in (1, 2, "texts")]
_PAIRS = pa.schema(
    {
        **dict.fromkeys((*TEXT_KINDS, "generated_label", "original_label"), pa.string()),
        "keywords": pa.list_(pa.string()),
        "key": pa.int64(),
    }
)


@dataclass(frozen=True)
class ToPairs:
    """Maps the input's named columns to pairs of generated and original text. `key` is a shuffling hash."""

    generated: str
    original: str | None
    generated_label: str | None
    original_label: str | None
    keywords: str | None
    seed: int

    def __call__(self, table: pa.Table) -> pa.Table:
        def values(column: str | None) -> list:
            return table[column].to_pylist() if column else [None] * len(table)

        def labels(column: str | None) -> list:
            return arrow.read_labels(table, column) if column else values(None)

        generated = [
            " ".join(text) if isinstance(text, list) else text or "" for text in values(self.generated)
        ]
        originals, given = [text or "" for text in values(self.original)], labels(self.original_label)
        asked = [
            label or fallback for label, fallback in zip(labels(self.generated_label), given, strict=True)
        ]
        keys = [stable_hash(self.seed, *pair) for pair in zip(generated, originals, strict=True)]
        keywords = list(map(read_keywords, values(self.keywords)))
        return pa.table([generated, originals, asked, given, keywords, keys], schema=_PAIRS)


def _summary(sums: Mapping[str, float]) -> pa.Table:
    return pa.table({"name": pa.array(sums, pa.string()), "sum": pa.array(sums.values(), pa.float64())})


def measure_wording(table: pa.Table) -> pa.Table:
    """Return a batch's sums of words, n-grams, repeats, keywords used and copied words."""
    sums: Counter[str] = Counter(rows=len(table))
    for row in table.to_pylist():
        words = {text_kind: text_metrics.words_of(row[text_kind]) for text_kind in TEXT_KINDS}
        for text_kind, text_words in words.items():
            sums[f"{text_kind} words"] += len(text_words)
            sums.update(
                {f"{text_kind} {length}": max(0, len(text_words) - length + 1) for length in (1, 2, 3)}
            )
            triples = text_metrics.runs(text_words, 3)
            sums[f"{text_kind} repeats"] += len(triples) - len(set(triples.tolist()))
            if label := row[f"{text_kind}_label"]:
                sums[f"label {label}"] += 1
        used, keywords = text_metrics.keywords_used(row["keywords"], words["generated"])
        copied = text_metrics.copied_words(
            words["generated"], np.sort(text_metrics.runs(words["original"], text_metrics.COPY_WORDS))
        )
        sums.update(used=used, keywords=keywords, copied=copied, copying=int(copied > 0))
        sums["blank"] += not row["generated"].strip()
    return _summary(sums)


def _distinct(hashes: Iterable[text_metrics.Hashes]) -> text_metrics.Hashes:
    return np.unique(np.concatenate([np.zeros(0, np.uint64), *hashes]))


def hash_wording(table: pa.Table) -> pa.Table:
    """Return the hashes of a batch's distinct words, bigrams and texts, each with its index in `_KINDS`."""
    hashes = []
    for text_kind in TEXT_KINDS:
        texts = list(map(text_metrics.words_of, table[text_kind].to_pylist()))
        hashes += [_distinct(text_metrics.runs(words, length) for words in texts) for length in (1, 2)]
        hashes.append(_distinct([np.array([stable_hash(*words) for words in texts], np.uint64)]))
    kinds = np.repeat(np.arange(len(_KINDS), dtype=np.int8), list(map(len, hashes)))
    return pa.table({"hash": np.concatenate(hashes).view(np.int64), "kind": kinds})


def count_different(table: pa.Table) -> pa.Table:
    """Count the distinct hashes of each kind. Equal hashes must all be in the same table."""
    hashes, kinds = table["hash"].to_numpy(), table["kind"].to_numpy()
    return _summary({name: len(np.unique(hashes[kinds == kind])) for kind, name in enumerate(_KINDS)})


def long_runs(column: str, wanted: Callable[[], text_metrics.Hashes] | None, table: pa.Table) -> pa.Table:
    """Return each text's n-grams that are long enough to count as copied: all, or only the wanted ones."""
    runs = [
        text_metrics.runs(text_metrics.words_of(text), text_metrics.COPY_WORDS)
        for text in table[column].to_pylist()
    ]
    if wanted:
        known = wanted()
        runs = [of_text[text_metrics.among(of_text, known)] for of_text in runs]
    return pa.table({"runs": pa.array(runs, pa.list_(pa.uint64()))})


def all_runs(*tables: pa.Table) -> text_metrics.Hashes:
    return _distinct(arrow.flat(table["runs"]) for table in tables)


def count_copies(shared_runs: Callable[[], text_metrics.Hashes], table: pa.Table) -> pa.Table:
    known = shared_runs()
    copied = [
        text_metrics.copied_words(text_metrics.words_of(text), known)
        for text in table["generated"].to_pylist()
    ]
    return _summary({"rows": len(table), "copied": sum(copied), "copying": sum(map(bool, copied))})


class ScorePairs:
    def __init__(self, chosen: BertScoreModel, device: str | None) -> None:
        from lengthwise.networks.devices import pick_device

        self.scorer = BertScorer(chosen, pick_device(device))

    def __call__(self, table: pa.Table) -> pa.Table:
        generated, originals = (table[text_kind].to_pylist() for text_kind in TEXT_KINDS)
        others = {row: other for row in range(len(table)) if (other := _another(originals, row)) is not None}
        scores = self.scorer.score(
            [*generated, *(generated[row] for row in others)], [*originals, *others.values()]
        )
        cut = self.scorer.truncated(generated) | self.scorer.truncated(originals)
        sums: dict[str, float] = {
            "rows": len(table),
            "shuffled rows": len(others),
            "truncated": int(cut.sum()),
        }
        for start, part in (("", scores[: len(table)]), ("shuffled ", scores[len(table) :])):
            totals = part.sum(axis=0, dtype=np.float64).tolist()
            sums |= {
                start + name: total for name, total in zip(("precision", "recall", "f1"), totals, strict=True)
            }
        return _summary(sums)


def _another(originals: list[str], row: int) -> str | None:
    """Return the next different original in the row's group. The rows are already shuffled."""
    offset = row % SHUFFLED_ROWS
    group = originals[row - offset :][:SHUFFLED_ROWS]
    return next((text for text in group[offset:] + group[:offset] if text != originals[row]), None)


def labelled_texts(text_kinds: tuple[str, ...], table: pa.Table) -> pa.Table:
    """Return a row for each labelled text of these kinds ("generated", "original")."""
    parts = [
        pa.table({"text": table[kind], "label": table[f"{kind}_label"], "kind": pa.repeat(kind, len(table))})
        for kind in text_kinds
    ]
    return pa.concat_tables(parts).filter(pc.field("label").is_valid())
