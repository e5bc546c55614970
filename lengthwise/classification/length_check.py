"""The length bias check of `train`: warnings about biased rows, and about a model that relies on length."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors.labelled_rows import PART_NAMES, TRAIN, is_sampled
from lengthwise.classification.commands import Train
from lengthwise.classification.evaluation.metrics import design_effect_of
from lengthwise.classification.evaluation.outcomes import Outcomes
from lengthwise.classification.reports.evaluation import length_reliance_warning
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.training import TrainedClassifier
from lengthwise.core.progress import SILENT, Progress
from lengthwise.jobs.run import LabelledInput
from lengthwise.length_bias.length_split import SplitChoice, split_before_remedy
from lengthwise.length_bias.lengths.audit import FLAGGED, bias_of
from lengthwise.length_bias.lengths.histogram import Histogram, Tally
from lengthwise.length_bias.lengths.measuring import WORDS, SavedSplit, length_counter
from lengthwise.length_bias.lengths.partitions import PredictionCounts, accuracy_by_length
from lengthwise.length_bias.steps.counting import count_lengths
from lengthwise.networks.tokenizer import Tokenizer

_MEASURED_ROWS, _MEASURED_ROWS_PER_CLASS = 2000, 200  # whose lengths stand for those of all training rows
_MEASURED_VALIDATION_ROWS = 4000


@dataclass(frozen=True)
class LengthBiasCheck:
    tokenizer: Tokenizer  # that measures lengths, and is saved with the model
    split: SavedSplit | None = None
    bias: dict[str, Any] | None = None  # of the training rows
    test_tokenizer: Tokenizer | None = None  # the split's, if reliance on length is to be checked

    @classmethod
    def of(
        cls,
        options: Train,
        source: LabelledInput,
        rows: LabelledRows,
        progress: Progress,
        tokenizer: Tokenizer | None = None,
        max_length: int | None = None,
    ) -> Self:
        """Measure the training rows, and warn if they are biased.

        `tokenizer` is that of the model to be fine-tuned, if there is one. `max_length` is given if the
        classifier learns from at most that many tokens of a row.
        """
        choice = SplitChoice.of(options, split_before_remedy(source))
        model = options.train_settings().model if tokenizer else _model_to_count_with(options, choice)
        tokenizer = tokenizer or length_counter(model)
        if rows.is_multi_label or rows.has_numbers:  # a regressor's evaluator looks at length itself
            return cls(tokenizer)
        histogram = length_histogram(rows, TRAIN, tokenizer)
        split = choice.for_training(rows.rebalanced, histogram, model, tokenizer, progress)
        bias = bias_of(histogram.up_to(min(max_length, tokenizer.limit)) if max_length else histogram)
        is_biased = bias["verdict"] in FLAGGED
        if is_biased and not (rows.rebalanced and rows.has_weights):  # `rebalance` has checked its weights
            progress.warn(
                f"The training rows have a length bias: {bias['short_class']!r} runs shorter than "
                f"{bias['long_class']!r}, and their lengths overlap by {bias['overlap']:.0%}. The model may "
                "learn length instead of meaning, and its accuracy on rows like these won't show it. "
                "`lengthwise audit` measures what that costs."
            )
        test_tokenizer = split.tokenizer(tokenizer) if split and (is_biased or rows.rebalanced) else None
        return cls(tokenizer, split, bias, test_tokenizer)

    def record(self) -> dict[str, Any]:
        """Return what the model's record keeps for `evaluate`."""
        return {"length_classifier": self.split and self.split.stored()}

    def test_scores(self, outcomes: Outcomes, design_effect: float = 1) -> dict[str, Any]:
        """Return the length bias figures of the test rows' `outcomes`, measured by `test_tokenizer`."""
        answers = PredictionCounts()
        for (labels, predictions, length), rows in outcomes.items():
            answers[labels[0], predictions[0] if predictions else "", length] += rows
        return self._scores(answers, design_effect)

    def validation_scores(self, trained: TrainedClassifier) -> dict[str, Any]:
        """Return the length bias figures of a sample of the validation rows.

        Rows that `rebalance` cut have lost their original lengths, so they get no figures.
        """
        context, held_out, tokenizer = trained.context, trained.held_out, self.test_tokenizer
        rows = context.rows
        if (
            tokenizer is None
            or not held_out.eval_mask.any()
            or (rows.rebalanced and not rows.has_validation_file)
        ):
            return {}
        chosen = context.sample.at_most(_MEASURED_VALIDATION_ROWS, held_out.eval_mask)
        lengths = context.lengths(tokenizer, chosen)[chosen] - tokenizer.template(rows.texts_per_row).size
        predictions = held_out.decision.predictions(context.task.probabilities(held_out.logits[chosen]))
        names = np.array(context.task.labels.names, object)
        answers = zip(names[context.sample.y_true[chosen]], names[predictions], lengths.tolist(), strict=True)
        return self._scores(PredictionCounts(answers), design_effect_of(context.sample.groups[chosen]))

    def warnings(self, scores: Mapping[str, Any] | None) -> list[str]:
        return [length_reliance_warning(scores)] if scores and scores.get("leans_on_length") else []

    def _scores(self, answers: PredictionCounts, design_effect: float) -> dict[str, Any]:
        if not (answers and self.split):
            return {}
        figures = accuracy_by_length(answers, self.split.classifier, design_effect)
        return {
            name: value for name, value in figures.items() if name.startswith(("gap", "reverse", "leans"))
        }


def _model_to_count_with(options: Train, choice: SplitChoice) -> str:
    """Return the model whose tokens measure length, or `WORDS`.

    Words need no download. Tokens are counted if the user named a model, or a split is in tokens.
    """
    if options.length_split or "model" in options.model_fields_set:
        return options.train_settings().model
    return choice.saved.model if choice.saved else WORDS


def length_histogram(
    rows: LabelledRows, part: int, tokenizer: Tokenizer, is_exact: bool = False
) -> Histogram:
    """Measure the lengths of all rows of a part, or else of a sample that has rows of every class."""
    share = 1 if is_exact else _MEASURED_ROWS / rows.rows[PART_NAMES[part]]
    shares = {name: max(share, _MEASURED_ROWS_PER_CLASS / count) for name, count in rows.counts[part].items()}
    sample = rows.part(part).map_batches(partial(_sampled, shares))
    tally = Tally()
    for entry in sample.apply(partial(count_lengths, rows.columns, tokenizer)).tallies(SILENT):
        tally[entry["label"], entry["length"]] += entry["rows"]
    return Histogram.of(tally)


def _sampled(shares: Mapping[str, float], table: pa.Table) -> pa.Table:
    """Keep each label's share of its rows."""
    numbers = pc.index_in(table["label"], pa.array(shares.keys(), pa.string())).fill_null(0).to_numpy()
    return table.filter(is_sampled(np.array(list(shares.values()))[numbers], table))
