"""Where a job's length classifier comes from: the user, the rows before a remedy, or the training rows."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Self

from lengthwise.core.errors import UsageError
from lengthwise.core.labels import label_name, match_spelling
from lengthwise.core.progress import Progress
from lengthwise.core.settings import BERT_BASE
from lengthwise.corpus.writer import record_of
from lengthwise.jobs.run import LabelledInput
from lengthwise.length_bias.lengths.classifier import LengthClassifier
from lengthwise.length_bias.lengths.histogram import Histogram
from lengthwise.length_bias.lengths.measuring import SavedSplit, length_counter, length_unit
from lengthwise.length_bias.settings import LengthSplitOptions
from lengthwise.networks.tokenizer import Tokenizer


@dataclass(frozen=True)
class SplitChoice:
    """The sources of a length split. Splits that the user gave take precedence over a saved one."""

    splits: list[int] | None = None
    short_class: str | None = None
    saved: SavedSplit | None = None

    @classmethod
    def of(cls, given: LengthSplitOptions, saved: SavedSplit | None = None) -> Self:
        if not given.length_split and given.short_class is not None:
            raise UsageError("--short-class says which class lies below --length-split. Give that too.")
        return cls(list(given.length_split or ()) or None, label_name(given.short_class), saved)

    @property
    def guesses_order(self) -> bool:
        """Whether the short class has to be inferred from the current rows."""
        return self.splits is not None and self.short_class is None and self.saved is None

    def tokenizer(self, at_hand: Tokenizer) -> Tokenizer:
        """Return the tokenizer that the splits are measured with.

        A split that the user gave is always in tokens, like the audit's, and never in words.
        """
        if self.splits is None:
            return self.saved.tokenizer(at_hand) if self.saved else at_hand
        return length_counter(BERT_BASE) if length_unit(at_hand) == "words" else at_hand

    def classifier(self, histogram: Histogram, renamed: Mapping[str, str]) -> LengthClassifier | None:
        """Return the given or saved length classifier, or None if there is neither.

        Nothing is fitted to `histogram`. It only supplies the class names, and their order if none was saved.
        """
        saved = self._saved_classifier(set(histogram.labels), renamed)
        if self.splits is None:
            return saved
        order = saved.labels if saved else [histogram.labels[number] for number in histogram.shortest_first]
        return LengthClassifier.given(self.splits, list(dict.fromkeys(order)), self.short_class)

    def _saved_classifier(
        self, known_labels: Set[str], renamed: Mapping[str, str]
    ) -> LengthClassifier | None:
        if self.saved is None:
            return None
        labels = [renamed.get(label, label) for label in self.saved.classifier.labels]
        return replace(self.saved.classifier, labels=match_spelling(labels, known_labels))

    def for_training(
        self, is_rebalanced: bool, histogram: Histogram, model: str, tokenizer: Tokenizer, progress: Progress
    ) -> SavedSplit | None:
        """Return the split to save with a trained model, or None if the original lengths are unknown."""
        if self.splits is None and self.saved and set(histogram.labels) <= set(self.saved.classifier.labels):
            return self.saved
        if self.splits is None and is_rebalanced:
            progress.warn(
                "These rows were rebalanced, and their lengths before that are unknown. "
                "For gap and reverse accuracy, give `evaluate` the audit's --length-split and --short-class."
            )
            return None
        if is_rebalanced and self.guesses_order:
            raise UsageError(
                "Rebalanced rows no longer show which class was the short one. Give --short-class."
            )
        given = None if self.splits is None else self.classifier(histogram, {})
        return SavedSplit.of(given or LengthClassifier.fit(histogram), model, tokenizer)


def split_before_remedy(source: LabelledInput) -> SavedSplit | None:
    """If `rebalance` wrote this input, return the length classifier of the original rows."""
    record = record_of(source.input.corpus.path) if source.input.corpus and source.origin else None
    return None if record is None else SavedSplit.restore(record["job"].get("length_classifier"))
