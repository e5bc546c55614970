"""Running a classifier in the caller's process on Python strings, without an engine."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import Transform, arrow, chained
from lengthwise.actors.labelled_rows import row_columns
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.decision import BestLabel
from lengthwise.classification.explanations import Explanation
from lengthwise.classification.inference import ModelOutputs, RowEvidence, StageRunner
from lengthwise.classification.labels import Labels
from lengthwise.classification.predictions import Predictions
from lengthwise.classification.regression.task import Regression
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.task import Floats, MultiLabel
from lengthwise.core.arrays import Mask
from lengthwise.core.labels import match_spelling
from lengthwise.engines.base import GPU_BATCH_ROWS, PLAIN_BATCH_ROWS
from lengthwise.linear.hashing import is_blank
from lengthwise.shortening.steps import scoring_steps
from lengthwise.text.user_texts import Texts, check_pair_count, checked_texts, split_text_inputs
from lengthwise.text.utf8 import Utf8Texts

_SERVED_TOKENS = 500_000  # so many repay tracing any network but a tiny one


def text_table(texts: Texts, pairs: Texts | None) -> pa.Table:
    texts, pairs = split_text_inputs(texts, pairs)
    columns = {"text": _text_column(texts, "texts")}
    if pairs is not None:
        columns["pair"] = _text_column(pairs, "pairs")
        check_pair_count(len(columns["text"]), len(columns["pair"]))
    return pa.table(columns)


def _text_column(texts: Any, name: str) -> pa.Array | pa.ChunkedArray:
    """Convert texts to an Arrow column. If that fails, check them one by one to say what is wrong."""
    if isinstance(texts, np.ndarray):
        texts = texts.tolist()  # Arrow would end a fixed-width string at its first NUL
    if isinstance(texts, list | tuple | pa.Array | pa.ChunkedArray) or hasattr(texts, "iloc"):
        with suppress(pa.ArrowException, UnicodeError, TypeError, OverflowError):
            column = texts if isinstance(texts, pa.Array | pa.ChunkedArray) else pa.array(texts)
            if column.type in (pa.string(), pa.large_string()):
                return column.cast(pa.large_string())
    return pa.array(checked_texts(texts, name), pa.large_string())


def _is_answerable(text: str) -> bool:
    """Return whether the batch path would score this text: it is valid Unicode and not blank."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return False
    return any(map(_is_visible, text))


@lru_cache(maxsize=1 << 14)
def _is_visible(character: str) -> bool:
    return not is_blank(Utf8Texts.of([character]))[0]


class InProcess:
    """Holds a loaded classifier, and answers with the label values that the caller knows."""

    def __init__(
        self, spec: ClassifierSpec, values: Sequence[Any], half: bool | None, device: str | None
    ) -> None:
        """`values` are the labels to answer with, by class number."""
        self.spec, self.half, self.device = spec, half, device
        self.values = np.array(values, object if isinstance(values[0], str) else None)
        self._runner = StageRunner(spec, half, device)
        self._scoring: dict[int, Transform] = {}  # by the number of texts in a row
        self._takes_highest_logit = spec.decision == BestLabel()

    def load_networks(self, stages: int | None = None) -> None:
        """Load the networks of all stages, or of the first `stages`, now instead of on first use."""
        for stage in self.spec.stages[:stages]:
            if load := stage.network(self.half):
                self._runner.networks[stage.name] = forward = load(self.device)
                if hasattr(forward, "expect"):  # it would be traced later, while a request waits
                    forward.expect(_SERVED_TOKENS)

    @cached_property
    def _whole_text_runner(self) -> StageRunner:
        return StageRunner(self.spec.on_whole_text(), networks=self._runner.networks)

    def outputs(self, texts: Texts, pairs: Texts | None, whole_text: bool) -> ModelOutputs:
        if (logits := self._fast_path_logits(texts, pairs)) is not None:
            return self._outputs_of_one(logits)
        runner = self._whole_text_runner if whole_text else self._runner
        parts = [runner.answer(batch)[0] for batch in self._batches(runner.spec, texts, pairs)]
        if not parts:
            nothing = np.zeros(0, np.int8)
            return ModelOutputs(np.zeros((0, len(self.values))), nothing, nothing, nothing > 0)
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return ModelOutputs(*(None if each[0] is None else np.concatenate(each) for each in fields))  # type: ignore[arg-type]

    def _outputs_of_one(self, logits: Floats) -> ModelOutputs:
        zero = np.zeros(1, np.int8)
        return ModelOutputs(self.spec.task.probabilities(logits[None]), zero, zero, zero > 0)

    def predictions(
        self, texts: Texts, pairs: Texts | None, whole_text: bool, min_score: float | None
    ) -> np.ndarray:
        if (
            self._takes_highest_logit
            and not min_score
            and (logits := self._fast_path_logits(texts, pairs)) is not None
        ):
            return self.values[logits.argmax(axis=0, keepdims=True)]
        return self.labels(Predictions.of(self.spec, self.outputs(texts, pairs, whole_text), min_score))

    def _fast_path_logits(self, texts: Any, pairs: Texts | None) -> Floats | None:
        """Return the logits of a list of one text without building a batch, or None if that can't be done."""
        if (
            type(texts) is list
            and len(texts) == 1
            and type(texts[0]) is str
            and pairs is None
            and self.spec.texts_per_row == 1
            and _is_answerable(texts[0])
        ):
            return self._runner.logits_of_one(texts[0], None)
        return None

    def _batches(self, spec: ClassifierSpec, texts: Texts, pairs: Texts | None) -> Iterator[TextBatch]:
        table = text_table(texts, pairs)
        spec.check_text_inputs(texts_per_row := table.num_columns)
        columns = row_columns(texts_per_row)
        if spec.shortener is not None and texts_per_row not in self._scoring:
            self._scoring[texts_per_row] = chained(scoring_steps(spec.shortener, columns), self.device)
        size = PLAIN_BATCH_ROWS if spec.answers_without_network else GPU_BATCH_ROWS
        for start in range(0, len(table), size):
            rows = table.slice(start, size)
            yield TextBatch.of(
                self._scoring[texts_per_row](rows) if spec.shortener else rows, columns, spec.shortener
            )

    def labels(self, predicted: Predictions) -> np.ndarray:
        """Return each row's label or list of labels, or None. A regressor gives its number, or NaN."""
        if isinstance(self.spec.task, Regression):
            return self.spec.task.rounded(predicted.given)
        if self.spec.task.is_multi_label:
            labels = np.fromiter(
                (self.values[flags].tolist() for flags in predicted.given), object, len(predicted.given)
            )
        else:
            labels = self.values[predicted.given]
        if predicted.missing.any():
            labels = labels.astype(object)
            labels[predicted.missing] = None
        return labels

    def is_right(self, answers: ModelOutputs, y_true: pa.Array) -> Mask:
        """Return whether each row's best answer matches its true labels, which are compared by name.

        A row with a label that the model lacks counts as wrong. A rejection is right for a row with the
        model's out-of-scope label.
        """
        names, task, probabilities = arrow.label_names(y_true), self.spec.task, answers.probabilities
        if not arrow.is_list(names.type):
            names = pa.ListArray.from_arrays(np.arange(len(names) + 1, dtype=np.int32), names)
        true_labels = set(pc.unique(names.flatten()).to_pylist())
        known = match_spelling(task.labels.names, true_labels)
        true_flags = MultiLabel(Labels.named([*known, *true_labels - set(known)])).targets(
            pa.chunked_array([names])
        )
        predicted = np.zeros_like(true_flags)
        predicted[:, : len(known)] = task.flags(self.spec.decision.predictions(probabilities))
        is_right = (predicted == true_flags).all(axis=1) & answers.has_text
        if self.spec.rejection is None or answers.out_of_scope is None:
            return is_right
        (out_of_scope,) = match_spelling([self.spec.rejection.label or ""], true_labels)
        should_be = np.array([row == [out_of_scope] for row in names.to_pylist()], bool)
        return np.where(answers.out_of_scope, should_be, is_right)

    def explanations(
        self, texts: Texts, pairs: Texts | None, whole_text: bool, explain: bool, stages: int | None = None
    ) -> list[Explanation | None]:
        """Return an explanation for each row, running all stages or only the first `stages`.

        A row that needs a stage beyond those gets None.
        """
        if not explain and (logits := self._fast_path_logits(texts, pairs)) is not None:
            return [*self._to_explanations(self._outputs_of_one(logits), None)]
        runner = self._whole_text_runner if whole_text else self._runner
        explanations: list[Explanation | None] = []
        for batch in self._batches(runner.spec, texts, pairs):
            answers, unfinished = runner.answer(batch, stages)
            answers, batch = answers.take(~unfinished), batch.take(np.flatnonzero(~unfinished))
            best = self.spec.decision.predictions(answers.probabilities)
            finished = self._to_explanations(
                answers, runner.explain(batch, answers, best) if explain else None
            )
            explanations += [None if is_unfinished else next(finished) for is_unfinished in unfinished]
        return explanations

    def _to_explanations(
        self, answers: ModelOutputs, reasons: list[RowEvidence] | None
    ) -> Iterator[Explanation]:
        predicted, values = Predictions.of(self.spec, answers), self.values.tolist()
        has_classes = not self.spec.task.is_regression
        for row, label in enumerate(self.labels(predicted).tolist()):
            if (number := int(answers.answered_by[row])) < 0:
                yield Explanation(None, None)
                continue
            is_rejected = answers.out_of_scope is not None and bool(answers.out_of_scope[row])
            answer = Explanation(
                label=label,
                score=float(predicted.scores[row]) if has_classes else None,
                scores=dict(zip(values, answers.probabilities[row].tolist(), strict=True))
                if has_classes
                else {},
                answered_by=self.spec.stages[number].name,
                cut=bool(answers.cut[row]),
                abstained=bool(predicted.abstained[row]),
                tokens_read=int(answers.tokens[row]),
                reason=self._reason(number, bool(predicted.abstained[row]), is_rejected),
                out_of_scope=is_rejected,
            )
            if reasons is not None:
                read = dict(zip(("read", "read_pair"), reasons[row].read, strict=False))
                answer = replace(answer, evidence=reasons[row].evidence, **read)  # type: ignore[arg-type]
            yield answer

    def _reason(self, number: int, abstained: bool, is_rejected: bool) -> str:
        stages = self.spec.stages
        if is_rejected:
            return "The text is unlike the training rows of every class, so it is out of scope."
        if len(stages) == 1:
            return f"The {stages[0].title} answers every text."
        if self.spec.task.is_regression:
            return "Every stage reads every text, and their predictions are combined."
        if abstained and number == 0:
            return f"The {stages[0].title}'s score is under the threshold for an answer."
        if number == 0:
            return f"The {stages[0].title} was sure enough to answer by itself."
        return f"The {stages[0].title} was unsure, so the {stages[number].title} read the text too."
