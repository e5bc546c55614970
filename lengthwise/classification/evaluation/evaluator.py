"""Running a classifier over labelled rows, and accumulating its metrics."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.actors.labelled_rows import PART_NAMES, SPLIT_GROUP, with_lengths, with_sizes, without_texts
from lengthwise.classification.evaluation.metrics import (
    class_counts,
    confusion,
    design_effect_of,
    scores_by_class,
    with_design_effect,
)
from lengthwise.classification.evaluation.outcomes import Names, Outcomes, ScoreHistogram
from lengthwise.classification.inference import ModelOutputs, classifying_steps
from lengthwise.classification.labels import Labels
from lengthwise.classification.predictions import drift_totals, rows_by_stage
from lengthwise.classification.regression.evaluation import RegressionEvaluator
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.settings import STAGES
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.task import Floats, Targets
from lengthwise.core.arrays import Ints
from lengthwise.core.intervals import wilson_interval
from lengthwise.core.labels import match_spelling, sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.networks.tokenizer import Tokenizer

_OUT_OF_SCOPE = "(out of scope)"


class Evaluator:
    """Accumulates a classifier's metrics over batches.

    `unknown_labels` occur in the data but not in the model, so their rows count as wrong. Being out of
    scope is one more class, after those, which a rejection predicts.
    """

    def __init__(
        self, spec: ClassifierSpec, unknown_labels: Sequence[str] = (), out_of_scope: str | None = None
    ) -> None:
        self.spec, self.unknown_labels = spec, list(unknown_labels)
        self.out_of_scope = out_of_scope or (spec.rejection and (spec.rejection.label or _OUT_OF_SCOPE))
        self._further_labels = [*unknown_labels, *([self.out_of_scope] if self.out_of_scope else [])]
        self.task = replace(spec.task, labels=Labels.named([*spec.task.labels.names, *self._further_labels]))
        self.confusion = np.zeros(1, np.int64)  # with that class, if there is one
        self.drift = Counter[str]()
        self.groups: list[Ints] = []
        self.tally: Floats = np.zeros(1)
        self.counts = Counter[str]()
        self.outcomes = Outcomes()  # this and the next are filled only if the rows' lengths are given
        self.by_score = ScoreHistogram()

    def add(
        self,
        answers: ModelOutputs,
        y_true: Targets,
        groups: Ints,
        whole_tokens: int,
        lengths: Ints | None = None,
    ) -> None:
        """Add a batch to the totals.

        `y_true` uses the class numbers of `self.task`. `whole_tokens` is the length of the unshortened texts,
        in the last stage's tokens.
        """
        task, decision, probabilities = self.task, self.spec.decision, answers.probabilities
        best = decision.predictions(probabilities)
        given, abstained = decision.confident(probabilities, best)
        probabilities, best, given = map(self._with_unknown_labels, (probabilities, best, given))
        self.groups.append(groups)
        self.drift.update(drift_totals(self.spec, answers))
        rejected = np.zeros(len(y_true), bool) if answers.out_of_scope is None else answers.out_of_scope
        last = len(task.labels) - 1
        in_scope = y_true != last if self.out_of_scope else slice(None)
        self.tally = self.tally + task.tally(probabilities[in_scope], y_true[in_scope], best[in_scope])
        if self.out_of_scope:
            best, abstained = np.where(rejected, last, best), abstained | rejected
            self.confusion = self.confusion + confusion(y_true, best, len(task.labels))

        is_right, by_first = task.is_right(y_true, best), answers.answered_by == 0
        right, _, claimed = class_counts(y_true, given, len(task.labels), (~abstained).astype(float)).sum(
            axis=1
        )
        self.counts.update(
            {
                "whole tokens": whole_tokens,
                "tokens": int(answers.tokens[answers.answered_by == len(self.spec.stages) - 1].sum()),
                "cut": int(answers.cut.sum()),
                "first right": int(is_right[by_first].sum()),
                "abstained": int(abstained.sum()),
                "right claims": int(right),
                "claims": int(claimed),
            }
        )
        self.counts.update(rows_by_stage(self.spec, answers))
        if lengths is not None:
            labels, answered = self._names(y_true), self._names(best)
            # A wrong rejection is no answer, rather than a confusion with a class.
            outcomes = zip(labels, answered, rejected.tolist(), lengths.tolist(), strict=True)
            self.outcomes.update(
                (label, None if is_rejected and answer != label else answer, length)
                for label, answer, is_rejected, length in outcomes
            )
            is_predicted = task.flags(best) & ~rejected[:, None]
            self.by_score.add(probabilities[is_predicted], task.flags(y_true)[is_predicted])

    def _with_unknown_labels(self, values: np.ndarray) -> np.ndarray:
        """Append a column of zeros for each unknown label. An array of class numbers is unchanged."""
        return np.pad(values, ((0, 0), (0, len(self._further_labels)))) if values.ndim == 2 else values

    @property
    def design_effect(self) -> float:
        return design_effect_of(np.concatenate(self.groups))

    def _names(self, targets: Targets) -> list[Names]:
        names = self.task.labels.names
        if self.task.is_multi_label:
            return [tuple(compress(names, flags)) for flags in targets.tolist()]
        return [(names[number],) for number in targets.tolist()]

    def _with_rejections(self) -> dict[str, Any]:
        """Count rejections as answers. The figures of the probabilities are those of the rows in scope."""
        counts, in_scope = self.confusion, int(self.confusion[:-1].sum())
        rows, caught, lost = int(counts[-1].sum()), int(counts[-1, -1]), int(counts[:-1, -1].sum())
        by_class = np.array([np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)])
        by_class[2, -1] *= rows > 0  # without such rows it is no class, and has no F1
        scores = (
            self.task.scores(self.tally) if in_scope else dict.fromkeys(("loss", "auc", "calibration_error"))
        )
        scores |= scores_by_class(in_scope + rows, np.trace(counts), by_class, self.task.labels.names, False)
        scores["out_of_scope"] = {
            "label": None if self.out_of_scope == _OUT_OF_SCOPE else self.out_of_scope,
            "rows": rows,
            "caught": caught / rows if rows else None,
            "caught_interval": wilson_interval(caught, rows, self.design_effect) if rows else None,
            "others_rejected": lost / in_scope if in_scope else None,
        }
        return scores

    def scores(self) -> dict[str, Any]:
        scores = self._with_rejections() if self.out_of_scope else self.task.scores(self.tally)
        scores = with_design_effect(scores, self.design_effect)
        counts, first = self.counts, self.spec.stages[0].name
        scores |= {
            "classes": {name: scores["classes"][name] for name in sorted_labels(scores["classes"])},
            "unknown_labels": self.unknown_labels,
            "share_of_tokens_read": counts["tokens"] / max(counts["whole tokens"], 1),
            "rows_cut": counts["cut"],
            "answered_by": {name: counts[name] for name in STAGES},
            f"accuracy_of_{first}_answers": counts["first right"] / counts[first] if counts[first] else None,
        }
        if self.spec.decision.min_score is not None:
            scores["coverage"] = 1 - counts["abstained"] / scores["rows"]
            scores["answers"] = counts["claims"]
            scores["precision"] = counts["right claims"] / counts["claims"] if counts["claims"] else None
        return {"accuracy_of_linear_answers": None} | scores


def evaluator_for(spec: ClassifierSpec) -> Evaluator | RegressionEvaluator:
    return RegressionEvaluator(spec) if spec.task.is_regression else Evaluator(spec)


def out_of_scope_name(spec: ClassifierSpec, given: str | None, data_labels: Set[str]) -> str | None:
    """Return the label of the rows that should be rejected, as the data spells it."""
    name = given or (spec.rejection and spec.rejection.label)
    return match_spelling([name], data_labels)[0] if name else None


def answer_tables(
    spec: ClassifierSpec,
    rows: LabelledRows,
    part: int,
    progress: Progress,
    half: bool | None = None,
    tokenizers: dict[str, Tokenizer] | None = None,
) -> Iterator[pa.Table]:
    """Yield a part's rows with their `ModelOutputs`, without texts, and with a length for each tokenizer."""
    total = rows.rows[PART_NAMES[part]]
    progress.step(f"Classifying the {PART_NAMES[part]} rows", total)
    steps = classifying_steps(spec, rows.columns, half, is_scored=rows.is_scored)
    for name, tokenizer in (tokenizers or {}).items():
        steps.append(Step.ready(partial(with_lengths, tokenizer, rows.columns, name=name)))
    for table in (
        rows.part(part).map([*steps, Step.ready(with_sizes), Step.ready(without_texts)], total).tables()
    ):
        yield table
        progress.advance(len(table))


def evaluate_rows(
    spec: ClassifierSpec,
    rows: LabelledRows,
    part: int,
    progress: Progress,
    half: bool | None = None,
    measured_by: Tokenizer | None = None,
    out_of_scope: str | None = None,
) -> Evaluator:
    """Evaluate a classifier on one part of the rows, and also by length if `measured_by` is given."""
    data_labels = set(rows.counts[part])
    out_of_scope = out_of_scope_name(spec, out_of_scope, data_labels)
    data_labels.discard(out_of_scope or "")
    spec = spec.with_label_names(spec.task.labels.spelled_like(data_labels))
    evaluator = Evaluator(spec, sorted_labels(data_labels - set(spec.task.labels.names)), out_of_scope)
    model_tokenizer = spec.stages[-1].tokenizer
    tokenizers = {"measured": measured_by} if measured_by else {}
    length_column = "measured" if model_tokenizer == measured_by else "counted"
    if model_tokenizer is not None:
        tokenizers[length_column] = model_tokenizer
    for table in answer_tables(spec, rows, part, progress, half, tokenizers):
        whole_tokens = 0
        if model_tokenizer is not None:
            whole_tokens = (
                int(table[length_column].to_numpy().sum())
                + len(table) * model_tokenizer.template(rows.texts_per_row).size
            )
        answers, lengths = ModelOutputs.of(table), table["measured"].to_numpy() if measured_by else None
        has_text = answers.has_text  # only an earlier release's split keeps rows without text
        y_true = evaluator.task.targets(table["label"])[has_text]
        groups = table[SPLIT_GROUP].to_numpy()[has_text]
        evaluator.add(
            answers.take(has_text),
            y_true,
            groups,
            whole_tokens,
            None if lengths is None else lengths[has_text],
        )
    return evaluator


def evaluate_regressor(
    spec: ClassifierSpec, rows: LabelledRows, part: int, progress: Progress, half: bool | None = None
) -> RegressionEvaluator:
    evaluator = RegressionEvaluator(spec)
    for table in answer_tables(spec, rows, part, progress, half):
        groups, sizes = table[SPLIT_GROUP].to_numpy(), table["size"].to_numpy()
        evaluator.add(ModelOutputs.of(table), spec.task.targets(table["label"]), groups, 0, sizes)
    return evaluator
