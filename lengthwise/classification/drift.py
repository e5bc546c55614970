"""Whether new rows differ from those that a model was evaluated on.

A model keeps a histogram of each measure over its held-out rows. The distance between two histograms is a
share of the rows, so it doesn't grow with their number. There is drift if one is large beyond chance.
"""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints, Mask
from lengthwise.linear.constants import FEATURE
from lengthwise.linear.featuriser import Featuriser
from lengthwise.text.utf8 import Utf8Texts

PROFILE_FILE = "profile.json"
MAX_DISTANCE = 0.2
TOTALS_PREFIX = "drift "
CHARACTERS_READ = 1000  # of each text, for its words

Values = Mapping[str, np.ndarray]  # by measure, a value for each row

_BINS = 20
_MIN_ROWS = 30  # on either side
_VOCABULARY_WORDS = 5000
_COMMON_SHARE = 0.005  # of the rows. Rarer words, such as names, come and go in any corpus.
_CHANCE = 1.63  # times the standard error: Kolmogorov and Smirnov's bound, which holds 99 times in 100
_IN_WORDS = {
    "scores": "the mean score is {:.2f}, not {:.2f}",
    "predictions": "the mean prediction is {:.3g}, not {:.3g}",
    "answered": "{:.0%} are answered, not {:.0%}",
    "unknown_words": "{:.0%} of their words are unknown or rare, not {:.0%}",
    "lengths": "they have {:,.0f} characters on average, not {:,.0f}",
}


def output_values(probabilities: Floats, is_answered: Mask, is_regression: bool) -> Values:
    """Measure a model's outputs for rows that have a text."""
    if is_regression:
        return {"predictions": probabilities[:, 0]}
    likeliest = probabilities.argmax(axis=1)
    scores = probabilities[np.arange(len(likeliest)), likeliest]
    return {"answered": is_answered, "scores": scores, "labels": likeliest}


@dataclass(frozen=True)
class Histogram:
    edges: list[float]
    counts: list[float]  # of each bin, and then the sum of the values

    @classmethod
    def of(cls, values: np.ndarray, classes: int = 0) -> Self:
        """Make a bin for each class, or else bins of about equally many rows."""
        edges = np.arange(classes - 1) + 0.5
        if not classes:
            edges = np.unique(np.quantile(values, np.arange(1, _BINS) / _BINS))
        return cls(edges.tolist(), cls(edges.tolist(), []).count(values).tolist())

    def count(self, values: np.ndarray) -> Floats:
        # Sorting is vectorised, and so faster than searching the edges for each value.
        ends = np.sort(values).searchsorted([-np.inf, *self.edges, np.inf, np.inf], "right")
        counts = np.diff(ends).astype(float)
        counts[-1] = values.sum()
        return counts


@dataclass(frozen=True)
class Profile:
    """What a model's held-out rows were like. It holds counts, and hashes of the commonest words."""

    histograms: dict[str, Histogram]
    vocabulary: str = ""  # the hashes, sorted, in base64

    @classmethod
    def of(cls, outputs: Values, classes: int, texts: Sequence[str], other_texts: Sequence[str]) -> Self:
        """`texts` are held-out rows. Words are known if they are common among `other_texts`."""
        words, rows = np.unique(_words(other_texts)[1], return_counts=True)
        count = min(_VOCABULARY_WORDS, (rows >= max(2, _COMMON_SHARE * len(other_texts))).sum())
        common = np.sort(words[np.argsort(-rows, kind="stable")[:count]])
        vocabulary = base64.b64encode(common.astype("<i4").tobytes()).decode()
        bins = {"labels": classes, "answered": 2}
        histograms = {
            name: Histogram.of(values, bins.get(name, 0))
            for name, values in {**outputs, **cls({}, vocabulary).text_values(texts)}.items()
            if len(values) >= _MIN_ROWS
        }
        return cls(histograms, vocabulary)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_bytes())
        return cls(
            {name: Histogram(**each) for name, each in stored["histograms"].items()}, stored["vocabulary"]
        )

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    def without(self, *measures: str) -> Self:
        return type(self)(
            {name: each for name, each in self.histograms.items() if name not in measures}, self.vocabulary
        )

    @cached_property
    def _known_words(self) -> Ints:
        return np.append(np.frombuffer(base64.b64decode(self.vocabulary), "<i4"), FEATURE + 1)

    def text_values(self, texts: Sequence[str | None]) -> Values:
        kept = [text for text in texts if text and not text.isspace()]
        bounds, words = _words(kept)
        is_unknown = self._known_words[self._known_words.searchsorted(words)] != words
        unknown = np.diff(np.append(0, np.cumsum(is_unknown))[bounds]) / np.maximum(np.diff(bounds), 1)
        return {"unknown_words": unknown, "lengths": np.array(list(map(len, kept)), np.int64)}

    def totals(self, values: Values) -> dict[str, float]:
        """Count some rows, in a form that adds up over batches."""
        return {
            f"{TOTALS_PREFIX}{name} {number}": count
            for name in values.keys() & self.histograms.keys()
            for number, count in enumerate(self.histograms[name].count(values[name]).tolist())
            if count
        }

    def compared(self, totals: Mapping[str, float], labels: Sequence[str]) -> dict[str, Any]:
        """Compare the rows of some `totals` with the held-out rows."""
        measures = {}
        for name, histogram in self.histograms.items():
            new = np.array(
                [totals.get(f"{TOTALS_PREFIX}{name} {at}", 0) for at in range(len(histogram.counts))]
            )
            if new[:-1].sum() >= _MIN_ROWS:
                measures[name] = _compared(
                    new, np.array(histogram.counts), labels if name == "labels" else None
                )
        return {"drifted": any(each["drifted"] for each in measures.values()), "measures": measures}


def _compared(new: Floats, old: Floats, labels: Sequence[str] | None) -> dict[str, Any]:
    new_rows, old_rows = new[:-1].sum(), old[:-1].sum()
    new_shares, old_shares = new[:-1] / new_rows, old[:-1] / old_rows
    changes, error = new_shares - old_shares, np.sqrt(1 / new_rows + 1 / old_rows)
    figures: dict[str, Any] = {"rows": int(new_rows)}
    if labels is None:
        distance, chance = np.abs(np.cumsum(changes)).max(), _CHANCE * error
        figures |= {"input": float(new[-1] / new_rows), "held_out": float(old[-1] / old_rows)}
    else:  # labels have no order, so take the share of rows that would have to change theirs
        shares = (new[:-1] + old[:-1]) / (new_rows + old_rows)
        distance = np.abs(changes).sum() / 2
        chance = error * (np.sqrt(shares * (1 - shares)).sum() / 2 + _CHANCE / 2)
        most = int(changes.argmax())
        figures |= {
            "label": labels[most],
            "input": float(new_shares[most]),
            "held_out": float(old_shares[most]),
        }
    return figures | {"distance": float(distance), "drifted": bool(distance - chance > MAX_DISTANCE)}


def drift_warning(drift: Mapping[str, Any] | None) -> str | None:
    """Return one line that says how the input differs, or None if it doesn't clearly."""
    if not (drift and drift["drifted"]):
        return None
    ways = [
        f"{each['label']!r} is the likeliest label of {each['input']:.0%}, not {each['held_out']:.0%}"
        if name == "labels"
        else _IN_WORDS[name].format(each["input"], each["held_out"])
        for name, each in sorted(drift["measures"].items(), key=lambda entry: -entry[1]["distance"])
        if each["drifted"]
    ]
    return (
        f"These rows differ from the model's held-out rows, so its figures may not hold: {'; '.join(ways)}."
    )


def _words(texts: Sequence[str]) -> tuple[Ints, Ints]:
    """Return the hashes of the distinct words at the start of each text, with their bounds."""
    starts = Utf8Texts.of([text[:CHARACTERS_READ] for text in texts])
    bounds, features = Featuriser(phrase_terms=1).features(starts, None)
    return bounds, features & FEATURE
