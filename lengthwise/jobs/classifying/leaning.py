"""Whether a model that was just trained leans on length."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lengthwise.classification.training import Trained
from lengthwise.methods.classifying.outcomes import Outcomes
from lengthwise.methods.lengths.classifier import LengthClassifier
from lengthwise.methods.lengths.partitions import Answers, accuracy_by_length
from lengthwise.methods.tokenizer import Tokenizer

_MEASURED_ROWS = 4000


@dataclass(frozen=True)
class LeaningCheck:
    """Judges a trained model on its gap rows and on its reverse rows."""

    classifier: LengthClassifier
    tokenizer: Tokenizer

    def of_outcomes(self, outcomes: Outcomes) -> dict[str, Any]:
        answers = Answers()
        for (labels, predictions, length), rows in outcomes.items():
            answers[labels[0], predictions[0] if predictions else "", length] += rows
        return self._of_answers(answers)

    def _of_answers(self, answers: Answers) -> dict[str, Any]:
        found = accuracy_by_length(answers, self.classifier)
        return {name: value for name, value in found.items() if name.startswith(("gap", "reverse", "leans"))}

    def of_held_out(self, trained: Trained) -> dict[str, Any]:
        """Only a sample of the rows is measured. Those that `rebalance` cut no longer have their lengths."""
        context, held_out = trained.context, trained.held_out
        rows = context.rows
        if not held_out.judged.any() or (rows.rebalanced and not rows.has_validation_file):
            return {}
        chosen = context.sample.at_most(_MEASURED_ROWS, held_out.judged)
        lengths = context.lengths(self.tokenizer, chosen)[chosen] - self.tokenizer.template(rows.sides).size
        predictions = held_out.decision.predictions(context.task.probabilities(held_out.logits[chosen]))
        names = np.array(context.task.labels.names, object)
        answers = zip(names[context.sample.truths[chosen]], names[predictions], lengths.tolist(), strict=True)
        return self._of_answers(Answers(answers))
