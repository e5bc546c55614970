"""A scikit-learn estimator that trains with the `train` job, and predicts in the caller's process."""

from collections.abc import Iterable
from contextlib import suppress
from inspect import cleandoc
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from lengthwise import functions
from lengthwise.classification.explanations import Explanation
from lengthwise.classification.in_process import InProcess, text_table
from lengthwise.classification.labels import label_column, restore_labels
from lengthwise.classification.predictions import Predictions, top_classes
from lengthwise.classification.settings import ClassifierOptions
from lengthwise.classification.short_texts import is_named_short
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import label_name
from lengthwise.core.scratch import ScratchFolder
from lengthwise.core.upgrades import upgraded_parameters
from lengthwise.corpus.workspace import locked, target_path
from lengthwise.jobs.guard import check_output
from lengthwise.jobs.model_output import draft_of
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.settings import LongText
from lengthwise.shortening.shortener import Shortener
from lengthwise.text.user_texts import Texts, checked_labels, indicator_width, taking_x_and_y, with_text_input

_NOT_PICKLED = ("_model", "_scratch", "_order", "_loaded_from")


class _NotFitted(UsageError, NotFittedError):
    pass


class Classifier(ClassifierMixin, BaseEstimator):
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

    _matrix_width = 0  # unless `fit` was given an indicator matrix

    def __init__(self, model: functions.Path | None = None, **options: Any) -> None:
        unknown = options.keys() - ClassifierOptions.offered()
        ClassifierOptions.of(**dict.fromkeys(unknown, ""))  # which refuses them
        self.__dict__.update(dict.fromkeys(ClassifierOptions.offered()) | options, model=model)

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
        columns = {"text_column": "text", "pair_column": "pair" if table.num_columns == 2 else None}
        label_rows = checked_labels(labels, len(table), several=True)
        y_true = label_column(label_rows, range(indicator_width(label_rows)))
        for name, given in {"weight": sample_weight, "group": groups}.items():
            if given is not None:
                values = list(map(_as_weight if name == "weight" else label_name, given))
                if len(values) != len(table):
                    raise UsageError(
                        f"There are {len(table):,} texts but {len(values):,} {name}s. Give one for each."
                    )
                table = table.append_column(name, pa.array(values, pa.string()))
                columns[f"{name}_column"] = name
        scratch, options = ScratchFolder(), self.get_params(deep=False) | columns | {"label_column": "label"}
        result = functions.train(table.append_column("label", y_true), scratch.path / "model", **options)
        restore_labels(scratch.path / "model", y_true)
        self._matrix_width = indicator_width(label_rows)
        self._open(scratch)
        result.summary = result.summary[1:-1]  # type: ignore[attr-defined]
        del result["output"], result["columns"]
        self.result_ = result
        return self

    @classmethod
    def load(
        cls,
        folder: functions.Path,
        *,
        half: bool | None = None,
        device: str | None = None,
        long_text: LongText | None = None,
    ) -> Self:
        """Open a model that `save`, `train` or `export` wrote, or any Hugging Face text classifier.

        It keeps a copy of the files, so it stays the same model whatever becomes of the folder.

        Parameters:
            folder: Its folder, URI or name on the Hub.
            half: Predict in half precision. The default is to do so on a GPU.
            device: A torch device. The default is a GPU, if there is one.
            long_text: How to read a long text: all, head, head-tail or shorten. As trained, if None.

        Example:
            >>> Classifier.load("model").classes_
        """
        opened = ModelFolder.open(str(folder), "classifier")
        loaded = cls(**opened.record.get("settings", {"model": folder}) | opened.record.get("choices", {}))
        loaded.long_text = ClassifierOptions.of(long_text=long_text or vars(loaded)["long_text"]).long_text
        if opened.files:
            opened.copy_to((scratch := ScratchFolder()).path / "model")
            loaded._open(scratch, half, device)
        else:
            loaded._open(opened.name, half, device)
        loaded._loaded_from = opened.name
        if (shortener := loaded._model.spec.shortener) and not loaded._model.spec.reads_short_text:
            loaded.shortener = Shortener._from_spec(shortener)
        return loaded

    def save(self, folder: functions.Path, overwrite: bool = False) -> None:
        """Write the folder that `lengthwise train` would, whole or not at all.

        Parameters:
            folder: A new or empty folder.
            overwrite: Replace a folder that holds an earlier model and nothing else.

        Example:
            >>> model.save("model")
        """
        source, target = self._fitted.spec.folder, target_path(folder)
        if not source.record:
            name = vars(self).get("_loaded_from", "This model")
            raise UsageError(f"{name} was trained elsewhere. Load it by that name again.")
        with locked(target):
            with suppress(UsageError):
                if target.is_dir() and ModelFolder.open(str(target), "classifier").record == source.record:
                    return  # it is there already
            check_output(target, "classifier", overwrite)
            with draft_of(target, "classifier", overwrite) as draft:
                source.copy_to(draft)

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
        return self._in_class_order(self._fitted.probabilities(texts, pairs, whole_text))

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

        A missing or blank text gets None, and so does one for which the model abstains.

        Parameters:
            texts, pairs, whole_text: As for `predict_proba`.
            min_score: Withhold a label whose probability is lower.

        Example:
            >>> frame["prediction"] = model.predict(frame["text"])
        """
        model, whole_text = self._fitted, whole_text or self._is_short_already(texts)
        if not self._matrix_width:
            return model.predictions(texts, pairs, whole_text, min_score)
        predicted = Predictions.of(model.spec, model.probabilities(texts, pairs, whole_text), min_score)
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
    def explain(
        self, texts: Texts, pairs: Texts | None = None, *, whole_text: bool = False
    ) -> list[Explanation]:
        """Return each text's label and scores, the stage that answered, and the deciding clauses.

        Parameters:
            texts, pairs, whole_text: As for `predict_proba`.

        Example:
            >>> model.explain(["The plot was thin, but the acting was superb."])[0].spans
        """
        whole_text = whole_text or self._is_short_already(texts)
        return list(filter(None, self._fitted.explanations(texts, pairs, whole_text, explain=True)))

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
        probabilities = self._fitted.probabilities(texts, None, self._is_short_already(texts))
        rows, classes = checked_labels(labels, len(probabilities), several=True), self.classes_.tolist()
        is_matrix = indicator_width(rows) == len(classes)
        if (
            is_matrix
            and classes == [0, 1]
            and not (self._matrix_width or len(getattr(labels, "shape", ())) == 2)
        ):
            # A list such as [0, 1] may hold the ids of two labels. It does, if the model learnt from lists.
            is_matrix = not self._model.spec.task.is_multi_label or any(row[0] == row[1] for row in rows)
        y_true = label_column(rows, classes if is_matrix else ())
        return float(np.average(self._model.is_right(probabilities, y_true), weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        return with_text_input(super().__sklearn_tags__())

    def __getstate__(self) -> dict[str, Any]:
        """Return the state with the model's files, since their folder may be gone when it is unpickled."""
        state = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        if "_model" not in vars(self):
            return state
        folder = self._model.spec.folder
        files = {file: path.read_bytes() for file in folder.files if (path := folder.path(file)).is_file()}
        return state | {"_stored": (files or folder.name, self._model.half, self._model.device)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = state.pop("_stored", None)
        self.__dict__.update(dict.fromkeys(ClassifierOptions.offered()) | upgraded_parameters(state))
        if stored is None:
            return
        model, half, device = stored
        if isinstance(model, dict):
            files, model = model, ScratchFolder()
            for name, content in files.items():
                (path := model.path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        self._open(model, half, device, state["classes_"])

    @property
    def _fitted(self) -> InProcess:
        if "_model" not in vars(self):
            raise _NotFitted(
                "This Classifier is not trained yet. Call fit(texts, labels), or Classifier.load(folder)."
            )
        return self._model

    def _open(
        self,
        model: ScratchFolder | str,
        half: bool | None = None,
        device: str | None = None,
        classes: Any = (),
    ) -> None:
        """Load the model from a name, or from a scratch folder that then lives as long as this object.

        `classes` holds the labels of an unpickled model.
        """
        self._scratch = model
        name = model if isinstance(model, str) else str(Path(model.path, "model"))
        spec = ClassifierSpec.load(name, long_text=vars(self)["long_text"])
        pickled = {label_name(label): label for label in classes}
        values = map(pickled.get, spec.task.labels.names, spec.task.labels.values)
        self._model = InProcess(
            spec, list(values), half, "cpu" if vars(self)["gpus_per_worker"] == 0 else device
        )
        self._order = np.argsort(self._model.values, kind="stable")
        self.classes_ = (
            np.arange(self._matrix_width) if self._matrix_width else self._model.values[self._order]
        )

    def _is_short_already(self, texts: Texts) -> bool:
        return self._fitted.spec.reads_short_text and is_named_short(texts)

    def _in_class_order(self, by_class_number: np.ndarray) -> np.ndarray:
        if not self._matrix_width:
            return by_class_number[:, self._order]
        # A column of the indicator matrix that marked no row is no class of the model.
        return by_class_number @ (self._model.values[:, None] == self.classes_)


def _as_weight(given: Any) -> str:
    """Return a weight as text, so that `train` reports an invalid one with its usual message."""
    return str(int(given) if isinstance(given, bool | np.bool_) else given)


# scikit-learn learns an estimator's parameters from this signature.
_signature = functions.signature_with(Classifier.__init__, ClassifierOptions, defaults=False)
Classifier.__init__.__signature__ = _signature  # type: ignore[attr-defined]
Classifier.__doc__ = cleandoc(Classifier.__doc__ or "").format(
    parameters=functions.parameters_in_words(_signature, ClassifierOptions)
)
