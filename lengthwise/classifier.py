"""A classifier as a scikit-learn estimator, over the `train` job and the steps of `predict`."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from inspect import cleandoc
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from lengthwise import functions
from lengthwise.actors import Transform
from lengthwise.actors.classifying import EVIDENCE, answered_by, stored_probabilities
from lengthwise.actors.encoding import CUT, READ
from lengthwise.actors.labelled_rows import row_columns
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import label_name
from lengthwise.core.locations import copy_file, make_folder, remove_folder
from lengthwise.core.options import ClassifierOptions
from lengthwise.core.settings import anchor_folder
from lengthwise.core.stored import RECORD_FILE
from lengthwise.core.training_settings import LongText
from lengthwise.corpus.workspace import beside, commit, locked, target_path
from lengthwise.engines.base import MODEL_BATCH_ROWS
from lengthwise.jobs.classifying.predict import classifying_steps
from lengthwise.jobs.common.guard import check_output
from lengthwise.methods.classifying.description import Description, model_record
from lengthwise.methods.classifying.explaining import Explanation
from lengthwise.methods.cutting.cut import joined
from lengthwise.methods.model_files import on_disk
from lengthwise.methods.shortener import Shortener
from lengthwise.methods.user_texts import Texts, checked_labels, texts_and_pairs, with_text_input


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
        >>> model = Classifier(cascade=True, budget=0.1).fit(frame["text"], frame["label"])
        >>> model.predict(["The acting was superb."])
    """

    def __init__(self, model: functions.Path | None = None, **options: Any) -> None:
        ClassifierOptions.of(
            **dict.fromkeys(options.keys() - ClassifierOptions.offered(), "")
        )  # refuses them
        self.__dict__.update(dict.fromkeys(ClassifierOptions.offered()) | options, model=model)

    def fit(
        self,
        texts: Texts,
        labels: Iterable[Any],
        pairs: Texts | None = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Train afresh, holding out a share of the rows for validation.

        Parameters:
            texts: Strings, in a list, an array or a series. A table of two columns is texts and pairs.
            labels: One for each text: strings, numbers or truth values.
            pairs: A second text for each.
            sample_weight: How much each row counts.
            groups: Rows with the same value stay on one side of every split.

        Example:
            >>> Classifier().fit(["Superb.", "Dull."] * 50, [1, 0] * 50).result_["accuracy"]
        """
        table = _table(texts, pairs)
        values = checked_labels(labels, len(table))
        label_column = _label_column(values)
        folder = self._own_folder()
        columns = {"text_column": "text", "pair_column": "pair" if table.num_columns == 2 else None}
        for name, given in {"weight": sample_weight, "group": groups}.items():
            if given is not None:
                if len(own := np.asarray(given).astype(str).tolist()) != len(table):
                    raise UsageError(
                        f"There are {len(table):,} texts but {len(own):,} {name}s. Give one for each."
                    )
                table, columns[f"{name}_column"] = table.append_column(name, pa.array(own)), name
        options = self.get_params(deep=False) | columns | {"label_column": "label"}
        result = functions.train(table.append_column("label", label_column), folder, **options)
        self._open(str(folder), {label_name(value): value for value in values})
        result.summary, self.result_ = result.summary[:-1], result  # type: ignore[attr-defined]
        del result["output"]
        return self

    @classmethod
    def load(
        cls,
        folder: functions.Path,
        *,
        half: bool = False,
        device: str | None = None,
        long_text: LongText | None = None,
    ) -> Self:
        """Open a model that `save`, `train` or `export` wrote, or any Hugging Face text classifier.

        Parameters:
            folder: Its folder, URI or name on the Hub.
            half: Predict in half precision.
            device: A torch device. The default is a GPU, if there is one.
            long_text: What is read of a text past the limit: head, head-tail or shorten. As trained, if None.

        Example:
            >>> Classifier.load("model").classes_
        """
        record = model_record(anchor_folder(str(folder)))
        loaded = cls(**record.get("settings", {"model": folder}) | record.get("choices", {}))
        loaded.long_text = ClassifierOptions.of(long_text=long_text or vars(loaded)["long_text"]).long_text
        loaded._open(str(folder), {}, half, device)
        if recipe := loaded._model.recipe:
            loaded.shortener = Shortener._from_recipe(recipe)
        return loaded

    def save(self, folder: functions.Path) -> None:
        """Write the folder that `lengthwise train` would, whole or not at all.

        Parameters:
            folder: A new or empty folder, or one that holds an earlier model and nothing else.

        Example:
            >>> model.save("model")
        """
        source, target = Path(on_disk(self._model.model)), target_path(folder)
        if not (source / RECORD_FILE).is_file():
            raise UsageError(f"{self._model.model} was trained elsewhere. Load it by that name again.")
        if str(target) == self._model.model:
            return
        with locked(target):
            check_output(target, "classifier", overwrite=True)
            remove_folder(draft := beside(target, "draft"))
            for name in model_record(str(source))["files"]:
                make_folder((draft / name).parent)
                copy_file(source / name, draft / name)
            commit(draft, target)
            remove_folder(draft)

    def predict_proba(
        self, texts: Texts, pairs: Texts | None = None, *, whole_text: bool = False
    ) -> np.ndarray:
        """A row for each text, and a column for each of `classes_`. A missing text's row is NaN.

        Parameters:
            texts: As for `fit`. None, NaN and `pd.NA` are a missing text.
            pairs: A second text for each, if the model learnt from pairs.
            whole_text: Don't apply the shortener that the model carries.

        Example:
            >>> model.predict_proba(["The acting was superb."])[0].max()
        """
        found = [probabilities for _, probabilities in self._classified(texts, pairs, whole_text, False)]
        return np.concatenate([np.zeros((0, len(self.classes_))), *found])

    def predict(self, texts: Texts, pairs: Texts | None = None, *, whole_text: bool = False) -> np.ndarray:
        """A label for each text, of the type that `fit` was given. A missing text gets None.

        Parameters:
            texts, pairs, whole_text: As for `predict_proba`.

        Example:
            >>> frame["prediction"] = model.predict(frame["text"])
        """
        probabilities = self.predict_proba(texts, pairs, whole_text=whole_text)
        labels, missing = self.classes_[probabilities.argmax(axis=1)], np.isnan(probabilities[:, 0])
        if missing.any():
            labels = labels.astype(object)
            labels[missing] = None
        return labels

    def explain(
        self, texts: Texts, pairs: Texts | None = None, *, whole_text: bool = False
    ) -> list[Explanation]:
        """For each text its label and scores, which model answered, and the clauses that decided.

        Parameters:
            texts, pairs, whole_text: As for `predict_proba`.

        Example:
            >>> model.explain(["The plot was thin, but the acting was superb."])[0].spans
        """
        return self._answers(texts, pairs, whole_text, explain=True)

    def score(self, texts: Texts, labels: Iterable[Any], sample_weight: Any = None) -> float:
        """The accuracy, with a missing text counted as wrong.

        Parameters:
            texts, labels: As for `fit`.
            sample_weight: How much each row counts.

        Example:
            >>> model.score(test["text"], test["label"])
        """
        predicted = self.predict(texts)
        truths = checked_labels(labels, len(predicted))
        right = [own == truth for own, truth in zip(predicted, truths, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        return with_text_input(super().__sklearn_tags__())

    def __getstate__(self) -> dict[str, Any]:
        """It carries its folder's files, since that may be gone or elsewhere when it is unpickled."""
        state = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        if "classes_" not in state:
            return state
        name = self._model.model
        own = model_record(name).get("files")
        files = own and {file: Path(on_disk(name), file).read_bytes() for file in own}
        return state | {"_stored": (files or name, self._half, self._device)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = state.pop("_stored", None)
        self.__dict__.update(state)
        if stored is None:
            return
        model, half, device = stored
        if isinstance(model, dict):
            files, model = model, self._own_folder()
            for name, content in files.items():
                make_folder((model / name).parent)
                (model / name).write_bytes(content)
        self._open(str(model), {label_name(label): label for label in self.classes_}, half, device)

    @property
    def _model(self) -> Description:
        if "_description" not in vars(self):
            raise _NotFitted(
                "This Classifier is not trained yet. Call fit(texts, labels), or Classifier.load(folder)."
            )
        return self._description

    def _own_folder(self) -> Path:
        """It lasts as long as this object."""
        parent = tempfile.mkdtemp(prefix="lengthwise-model-")
        weakref.finalize(self, shutil.rmtree, parent, ignore_errors=True)
        return Path(parent, "model")

    def _open(
        self, folder: str, values: Mapping[Any, Any], half: bool = False, device: str | None = None
    ) -> None:
        """`values` are the caller's labels, by name."""
        self._description = model = Description.load(folder, False, None, vars(self)["long_text"])
        labels = [values.get(name, own) for name, own in zip(model.labels, model.label_values, strict=True)]
        self._order = np.argsort(np.array(labels), kind="stable")
        self.classes_ = np.array(labels, object if isinstance(labels[0], str) else None)[self._order]
        self._half, self._device = half, "cpu" if vars(self).get("gpus_per_worker") == 0 else device
        self._built: dict[tuple[int, bool, bool], list[Transform]] = {}

    def _answers(
        self, texts: Texts, pairs: Texts | None, whole_text: bool, explain: bool
    ) -> list[Explanation]:
        answers = []
        for batch, probabilities in self._classified(texts, pairs, whole_text, explain):
            labels, who = self.classes_.tolist(), answered_by(batch).tolist()
            rows = batch.select([CUT, *[READ, EVIDENCE] * explain]).to_pylist()
            for row, scores, by in zip(rows, probabilities.tolist(), who, strict=True):
                if np.isnan(best := max(scores)):
                    answers.append(Explanation(None, None))
                    continue
                read = [own["source"] and joined(own["source"], own["spans"]) for own in row.get(READ, [])]
                by_label, label = dict(zip(labels, scores, strict=True)), labels[scores.index(best)]
                answers.append(Explanation(label, best, by_label, by, row.get(EVIDENCE, []), row[CUT], *read))
        return answers

    def _classified(
        self, texts: Texts, pairs: Texts | None, whole_text: bool, explain: bool
    ) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Each batch as the steps leave it, and its probabilities in the order of `classes_`."""
        model, table = self._model, _table(texts, pairs)
        columns = row_columns(table.num_columns)
        if (key := (table.num_columns, whole_text, explain)) not in self._built:
            model = replace(model, recipe=None, whole_text=True) if whole_text else model
            *encoding, last = classifying_steps(model, columns, self._half, explain)
            loaded = next((stages[-1] for stages in self._built.values()), None) or last.built(self._device)
            self._built[key] = [*(step.built(self._device) for step in encoding), loaded]
        for start in range(0, len(table), MODEL_BATCH_ROWS):
            batch = table.slice(start, MODEL_BATCH_ROWS)
            for stage in self._built[key]:
                batch = stage(batch)
            yield batch, stored_probabilities(batch, columns)[:, self._order]


def _table(texts: Texts, pairs: Texts | None) -> pa.Table:
    sides = dict(zip(("text", "pair"), texts_and_pairs(texts, pairs), strict=True))
    return pa.table(
        {name: pa.array(own, pa.large_string()) for name, own in sides.items() if own is not None}
    )


def _label_column(values: list[Any]) -> pa.Array:
    # Arrow would silently make a float of True beside 1.5.
    if len({(isinstance(value, str), isinstance(value, bool | np.bool_)) for value in values}) < 2:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    kinds = " and ".join(sorted({type(value).__name__ for value in values}))
    raise UsageError(f"No column can hold these labels, of type {kinds}. Give them one type, such as str.")


# scikit-learn learns an estimator's parameters from this signature.
_signature = functions.signature_with(Classifier.__init__, ClassifierOptions, defaults=False)
Classifier.__init__.__signature__ = _signature  # type: ignore[attr-defined]
Classifier.__doc__ = cleandoc(Classifier.__doc__ or "").format(
    parameters=functions.parameters_in_words(_signature, ClassifierOptions)
)
