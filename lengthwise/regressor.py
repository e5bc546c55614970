"""A scikit-learn estimator that predicts a number for each text."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import RegressorMixin

from lengthwise import functions
from lengthwise.classification.in_process import text_table
from lengthwise.classification.settings import FOR_CLASSES, ClassifierOptions
from lengthwise.core.errors import UsageError
from lengthwise.estimator import TextEstimator, with_options
from lengthwise.text.user_texts import Texts, checked_labels, taking_x_and_y


class Regressor(RegressorMixin, TextEstimator):
    """A text regressor that works as scikit-learn's do. It takes the options of `train --task regression`.

    An option that is None has its usual default. `score` gives the coefficient of determination.

    {parameters}

    Attributes:
        result_: What `fit` found, as `lengthwise train --json` prints it.

    Example:
        >>> model = Regressor(linear=True).fit(frame["text"], frame["quality"])
        >>> model.predict(["The acting was superb."])
    """

    __module__ = "lengthwise"  # the name that pickles store

    _task = "regression"
    _options = tuple(name for name in ClassifierOptions.offered() if name not in FOR_CLASSES)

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
            labels: A number for each text.
            pairs: A second text for each.
            sample_weight: How much each row counts.
            groups: Rows with the same value stay on one side of every split.

        Example:
            >>> Regressor(linear=True).fit(["Superb.", "Dull."] * 50, [5, 1] * 50).result_["rmse"]
        """
        table = text_table(texts, pairs)
        labels = checked_labels(labels, len(table))
        try:
            y_true = pa.array(np.array(labels, np.float64))
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"A regressor needs a number for each text: {error}. For classes, use Classifier."
            ) from None
        self._train(table, y_true, sample_weight, groups)
        return self

    @taking_x_and_y
    def predict(self, texts: Texts, pairs: Texts | None = None, *, whole_text: bool = False) -> np.ndarray:
        """Return each text's number, or NaN for a missing or blank text.

        Parameters:
            texts: As for `fit`. None, NaN and `pd.NA` are a missing text.
            pairs: A second text for each, if the model learnt from pairs.
            whole_text: Don't apply the shortener that the model carries.

        Example:
            >>> frame["prediction"] = model.predict(frame["text"])
        """
        return self._fitted.predictions(texts, pairs, whole_text or self._is_short_already(texts), None)


with_options(Regressor)
