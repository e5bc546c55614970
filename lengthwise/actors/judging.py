"""The stages that measure generated text. Each gives sums or hashes, which add up on the driver."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.classifying import PREDICTED
from lengthwise.core.hashing import stable_hash
from lengthwise.methods.generating import wording
from lengthwise.methods.generating.bertscore import BertScoreModel, BertScorer
from lengthwise.methods.generating.keywords import read_keywords

SIDES = ("generated", "original")
SHUFFLED_ROWS = 32  # a shuffled pair's original comes from its group of this many, to be embedded only once

_PAIRS = pa.schema(
    {
        **dict.fromkeys((*SIDES, "generated_label", "original_label"), pa.string()),
        "keywords": pa.list_(pa.string()),
        "key": pa.int64(),
    }
)


@dataclass(frozen=True)
class ToPairs:
    """Holds the input's column names. `key` is a hash to shuffle by."""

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
        originals, own = [text or "" for text in values(self.original)], labels(self.original_label)
        asked = [label or fallback for label, fallback in zip(labels(self.generated_label), own, strict=True)]
        keys = [stable_hash(self.seed, *pair) for pair in zip(generated, originals, strict=True)]
        keywords = list(map(read_keywords, values(self.keywords)))
        return pa.table([generated, originals, asked, own, keywords, keys], schema=_PAIRS)


def _summary(sums: Counter[str], hashes: dict[str, list[wording.Hashes]]) -> pa.Table:
    """A row for each name, with its sum or its different hashes."""
    empty = np.zeros(0, np.uint64)
    different = [np.unique(np.concatenate([empty, *parts])) for parts in hashes.values()]
    return pa.table(
        {
            "name": pa.array([*sums, *hashes], pa.string()),
            "sum": pa.array([*sums.values(), *[None] * len(hashes)], pa.float64()),
            "hashes": pa.array([*[None] * len(sums), *different], pa.list_(pa.uint64())),
        }
    )


def measure_wording(table: pa.Table) -> pa.Table:
    sums: Counter[str] = Counter(rows=len(table))
    hashes: dict[str, list[wording.Hashes]] = {"runs": []}
    for row in table.to_pylist():
        words = {side: wording.words_of(row[side]) for side in SIDES}
        for side, own in words.items():
            sums[f"{side} words"] += len(own)
            for length in (1, 2):
                found = wording.runs(own, length)
                hashes.setdefault(f"{side} {length}", []).append(found)
                sums[f"{side} {length}"] += len(found)
            triples = wording.runs(own, 3)
            sums.update(
                {f"{side} 3": len(triples), f"{side} repeats": len(triples) - len(set(triples.tolist()))}
            )
            hashes.setdefault(f"{side} texts", []).append(np.array([stable_hash(*own)], np.uint64))
            if label := row[f"{side}_label"]:
                sums[f"label {label}"] += 1
        used, keywords = wording.keywords_used(row["keywords"], words["generated"])
        copied = wording.copied_words(
            words["generated"], np.sort(wording.runs(words["original"], wording.COPY_WORDS))
        )
        sums.update(used=used, keywords=keywords, copied=copied, copying=int(copied > 0))
        sums["blank"] += not row["generated"].strip()
        hashes["runs"].append(wording.runs(words["generated"], wording.COPY_WORDS))
    return _summary(sums, hashes)


def find_runs(column: str, wanted: Callable[[], wording.Hashes], table: pa.Table) -> pa.Table:
    """Which of the wanted runs of words these training texts hold."""
    known = wanted()
    own = (wording.runs(wording.words_of(text), wording.COPY_WORDS) for text in table[column].to_pylist())
    return _summary(Counter(rows=len(table)), {"runs": [runs[wording.among(runs, known)] for runs in own]})


def count_copies(found: Callable[[], wording.Hashes], table: pa.Table) -> pa.Table:
    known = found()
    copied = [wording.copied_words(wording.words_of(text), known) for text in table["generated"].to_pylist()]
    return _summary(Counter(rows=len(table), copied=sum(copied), copying=sum(map(bool, copied))), {})


class ScorePairs:
    def __init__(self, chosen: BertScoreModel, device: str | None) -> None:
        from lengthwise.methods.devices import pick_device

        self.scorer = BertScorer(chosen, pick_device(device))

    def __call__(self, table: pa.Table) -> pa.Table:
        generated, originals = (table[side].to_pylist() for side in SIDES)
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
        return _summary(Counter(sums), {})


def _another(originals: list[str], row: int) -> str | None:
    """The next different original in the row's group. The rows come shuffled."""
    place = row % SHUFFLED_ROWS
    group = originals[row - place :][:SHUFFLED_ROWS]
    return next((text for text in group[place:] + group[:place] if text != originals[row]), None)


def labelled_sides(sides: tuple[str, ...], table: pa.Table) -> pa.Table:
    """A row for each labelled text of these sides."""
    parts = [
        pa.table({"text": table[side], "label": table[f"{side}_label"], "side": pa.repeat(side, len(table))})
        for side in sides
    ]
    return pa.concat_tables(parts).filter(pc.field("label").is_valid())


def count_agreement(table: pa.Table) -> pa.Table:
    return arrow.tallied(table.select(["side", "label", PREDICTED]).rename_columns({PREDICTED: "predicted"}))
