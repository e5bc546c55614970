"""Running a classifier over labelled rows, and adding up how it did."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.actors.labelled_rows import PART_NAMES, with_lengths, without_texts
from lengthwise.classification.labels import Labels
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.running import Answers, classifying_steps
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.task import Floats, Targets
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.core.training_settings import STAGES
from lengthwise.methods.classifying.metrics import class_counts
from lengthwise.methods.classifying.outcomes import Names, Outcomes, ScoreHistogram
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints


class Judgement:
    """Adds up a classifier's answers.

    `names` are its labels in the data's spelling, of which two may be alike.
    """

    def __init__(self, spec: ClassifierSpec, names: list[str]) -> None:
        self.spec = spec
        self.task = replace(spec.task, labels=Labels.named(sorted_labels(set(names))))
        self.numbers = np.array([self.task.labels.names.index(name) for name in names])
        self.tally: Floats = np.zeros(1)
        self.counts = Counter[str]()
        self.outcomes = Outcomes()  # this and the next are filled only if the rows' lengths are given
        self.by_score = ScoreHistogram()

    def add(self, answers: Answers, truths: Targets, whole_tokens: int, lengths: Ints | None = None) -> None:
        """`truths` go by `self.task`, and `whole_tokens` are all those of the texts for the last stage."""
        task, decision = self.task, self.spec.decision
        best = decision.predictions(answers.probabilities)
        given, abstained = decision.confident(answers.probabilities, best)
        best, given = task.regrouped(best, self.numbers), task.regrouped(given, self.numbers)
        probabilities = task.merged(answers.probabilities, self.numbers)
        self.tally = self.tally + task.tally(probabilities, truths, best)

        is_right, by_first = task.is_right(truths, best), answers.answered_by == 0
        right, _, claimed = class_counts(truths, given, len(task.labels), (~abstained).astype(float)).sum(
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
            self.outcomes.update(zip(self._names(truths), self._names(best), lengths.tolist(), strict=True))
            is_predicted = task.flags(best)
            self.by_score.add(probabilities[is_predicted], task.flags(truths)[is_predicted])

    def _names(self, targets: Targets) -> list[Names]:
        names = self.task.labels.names
        if self.task.is_multi_label:
            return [tuple(compress(names, flags)) for flags in targets.tolist()]
        return [(names[number],) for number in targets.tolist()]

    def scores(self) -> dict[str, Any]:
        scores, counts, first = self.task.scores(self.tally), self.counts, self.spec.stages[0].name
        scores |= {
            "share_of_tokens_read": counts["tokens"] / max(counts["whole tokens"], 1),
            "rows_cut": counts["cut"],
            "answered_by": {name: counts[name] for name in STAGES},
            f"accuracy_of_{first}_answers": counts["first right"] / counts[first] if counts[first] else None,
        }
        if self.spec.decision.min_score is not None:
            scores["coverage"] = 1 - counts["abstained"] / scores["rows"]
            scores["precision"] = counts["right claims"] / counts["claims"] if counts["claims"] else None
        return {"accuracy_of_linear_answers": None} | scores


def rows_by_stage(spec: ClassifierSpec, answers: Answers) -> dict[str, int]:
    return {
        stage.name: int((answers.answered_by == number).sum()) for number, stage in enumerate(spec.stages)
    }


def answer_tables(
    spec: ClassifierSpec,
    rows: LabelledRows,
    part: int,
    progress: Progress,
    half: bool | None = None,
    tokenizers: dict[str, Tokenizer] | None = None,
) -> Iterator[pa.Table]:
    """Give a part's rows with their `Answers` and without texts. Each tokenizer adds a column of lengths."""
    total = rows.rows[PART_NAMES[part]]
    progress.step(f"Classifying the {PART_NAMES[part]} rows", total)
    steps = classifying_steps(spec, rows.columns, half, is_scored=rows.is_scored)
    for name, tokenizer in (tokenizers or {}).items():
        steps.append(Step.ready(partial(with_lengths, tokenizer, rows.columns, name=name)))
    for table in rows.part(part).map([*steps, Step.ready(without_texts)], total).tables():
        yield table
        progress.advance(len(table))


def judge(
    spec: ClassifierSpec,
    rows: LabelledRows,
    part: int,
    progress: Progress,
    half: bool | None = None,
    measured_by: Tokenizer | None = None,
) -> Judgement:
    """With a tokenizer to measure them by, the rows are also counted by length."""
    if rows.is_multi_label and not spec.task.is_multi_label:
        raise UsageError("Some rows have several labels, but this model gives one. Train it on such rows.")
    judgement = Judgement(spec, spec.task.labels.spelled_like(set(rows.counts[part])))
    reads_by = spec.stages[-1].tokenizer
    tokenizers = {"measured": measured_by} if measured_by else {}
    counted = "measured" if reads_by == measured_by else "counted"
    if reads_by is not None:
        tokenizers[counted] = reads_by
    for table in answer_tables(spec, rows, part, progress, half, tokenizers):
        whole_tokens = 0
        if reads_by is not None:
            whole_tokens = (
                int(table[counted].to_numpy().sum()) + len(table) * reads_by.template(rows.sides).size
            )
        answers, lengths = Answers.of(table), table["measured"].to_numpy() if measured_by else None
        has_text = answers.has_text  # only an earlier release's split keeps rows without text
        truths = judgement.task.targets(table["label"])[has_text]
        judgement.add(
            answers.take(has_text), truths, whole_tokens, None if lengths is None else lengths[has_text]
        )
    return judgement
