"""A scikit-learn estimator that trains with the `train` job, and predicts in the caller's process."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from lengthwise import functions
from lengthwise.classification.in_process import text_table
from lengthwise.classification.labels import label_column
from lengthwise.classification.predictions import Predictions, top_classes
from lengthwise.classification.settings import ClassifierOptions
from lengthwise.core.old_pickles import moved_class
from lengthwise.core.scratch import ScratchFolder
from lengthwise.estimator import TextEstimator, with_options
from lengthwise.text.user_texts import Texts, checked_labels, indicator_width, taking_x_and_y


class Classifier(ClassifierMixin, TextEstimator):
    """A text classifier that works as scikit-learn's do. It takes the options of `lengthwise train`.

    An option that is None has its usual default. `fit` runs on the engine that is chosen, and the other
    methods in this process.

    {parameters}

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        result_: What `fit` found, as `lengthwise train --json` prints it.

    Example:
        >>> model = Classifier().fit(frame["text"], frame["label"])
        >>> model.predict(["The acting was superb."])
    """

    __module__ = "lengthwise"  # the name that pickles store

    _task, _options = "classification", tuple(ClassifierOptions.offered())
    _matrix_width = 0  # unless `fit` was given an indicator matrix

    def __init__(self, model: functions.Path | None = None, **options: Any) -> None:
        self._set_options(model, options)

    @taking_x_and_y
    def fit(
        self,
        texts: Texts,
        labels: Iterable[Any],
        pairs: Texts | None = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Train a new model, replacing any earlier one.

        Parameters:
            texts: Strings, in a list, an array or a series. A table of two columns is texts and pairs.
            labels: One for each text: strings, numbers, truth values or dates. Or a list of them for each.
                Or a matrix with a column of 0 and 1 for each label, and then `predict` gives one too.
            pairs: A second text for each.
            sample_weight: How much each row counts.
            groups: Rows with the same value stay on one side of every split.

        Example:
            >>> Classifier(linear=True).fit(["Superb.", "Dull."] * 50, [1, 0] * 50).result_["accuracy"]
        """
        table = text_table(texts, pairs)
        label_rows = checked_labels(labels, len(table), several=True)
        self._matrix_width = indicator_width(label_rows)
        y_true = label_column(label_rows, range(self._matrix_width))
        self._train(table, y_true, sample_weight, groups)
        return self

    @taking_x_and_y
    def predict_proba(
        self, texts: Texts, pairs: Texts | None = None, *, whole_text: bool = False
    ) -> np.ndarray:
        """Return probabilities: a row for each text and a column for each of `classes_`. Blank rows are NaN.

        The probabilities are calibrated. Decision thresholds are tuned separately and don't change them, so
        with rare classes `predict` may not pick the highest.

        Parameters:
            texts: As for `fit`. None, NaN and `pd.NA` are a missing text.
            pairs: A second text for each, if the model learnt from pairs.
            whole_text: Don't apply the shortener that the model carries.

        Example:
            >>> model.predict_proba(["The acting was superb."])[0].max()
        """
        whole_text = whole_text or self._is_short_already(texts)
        return self._in_class_order(self._fitted.outputs(texts, pairs, whole_text).probabilities)

    @taking_x_and_y
    def predict(
        self,
        texts: Texts,
        pairs: Texts | None = None,
        *,
        whole_text: bool = False,
        min_score: float | None = None,
    ) -> np.ndarray:
        """Return each text's label, or its list of labels, as `fit` was given them.

        A missing or blank text gets None, and so does one that the model rejects, or abstains on.

        Parameters:
            texts, pairs, whole_text: As for `predict_proba`.
            min_score: Withhold a label whose probability is lower.

        Example:
            >>> frame["prediction"] = model.predict(frame["text"])
        """
        model, whole_text = self._fitted, whole_text or self._is_short_already(texts)
        if not self._matrix_width:
            return model.predictions(texts, pairs, whole_text, min_score)
        predicted = Predictions.of(model.spec, model.outputs(texts, pairs, whole_text), min_score)
        flags = model.spec.task.flags(predicted.given) & ~predicted.missing[:, None]
        return self._in_class_order(flags.astype(np.int64))

    @taking_x_and_y
    def predict_top(
        self, texts: Texts, pairs: Texts | None = None, *, top: int = 3, whole_text: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each text's likeliest labels and their probabilities, or None and NaN for a missing text.

        Parameters:
            texts, pairs, whole_text: As for `predict_proba`.
            top: How many labels.

        Example:
            >>> labels, scores = model.predict_top(["Where is my card?"], top=3)
        """
        classes, scores = top_classes(self.predict_proba(texts, pairs, whole_text=whole_text), top)
        labels, missing = self.classes_[classes], np.isnan(scores)
        return np.where(missing, np.array(None), labels) if missing.any() else labels, scores

    @taking_x_and_y
    def score(self, texts: Texts, labels: Iterable[Any], sample_weight: Any = None) -> float:
        """Return the accuracy of each text's best answer, with a missing text counted as wrong.

        Labels are matched by name, as `evaluate` matches them.

        Parameters:
            texts, labels: As for `fit`.
            sample_weight: How much each row counts.

        Example:
            >>> model.score(test["text"], test["label"])
        """
        answers = self._fitted.outputs(texts, None, self._is_short_already(texts))
        rows, classes = checked_labels(labels, len(answers.cut), several=True), self.classes_.tolist()
        is_matrix = indicator_width(rows) == len(classes)
        if (
            is_matrix
            and classes == [0, 1]
            and not (self._matrix_width or len(getattr(labels, "shape", ())) == 2)
        ):
            # A list such as [0, 1] may hold the ids of two labels. It does, if the model learnt from lists.
            is_matrix = not self._model.spec.task.is_multi_label or any(row[0] == row[1] for row in rows)
        y_true = label_column(rows, classes if is_matrix else ())
        return float(np.average(self._model.is_right(answers, y_true), weights=sample_weight))

    def _open(
        self,
        model: ScratchFolder | str,
        half: bool | None = None,
        device: str | None = None,
        classes: Any = (),
    ) -> None:
        super()._open(model, half, device, classes)
        self._order = np.argsort(self._model.values, kind="stable")
        self.classes_ = (
            np.arange(self._matrix_width) if self._matrix_width else self._model.values[self._order]
        )

    def _in_class_order(self, by_class_number: np.ndarray) -> np.ndarray:
        if not self._matrix_width:
            return by_class_number[:, self._order]
        # A column of the indicator matrix that marked no row is no class of the model.
        return by_class_number @ (self._model.values[:, None] == self.classes_)


with_options(Classifier)


def __getattr__(name: str) -> type:
    """Find a class that an earlier release pickled under this module's name."""
    return moved_class(__name__, name)
