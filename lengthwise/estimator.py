"""What `Classifier` and `Regressor` share: training with the `train` job, and holding a model's files."""

from contextlib import suppress
from inspect import cleandoc
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from lengthwise import functions
from lengthwise.classification.explanations import Explanation
from lengthwise.classification.in_process import InProcess
from lengthwise.classification.labels import restore_labels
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
from lengthwise.text.user_texts import Texts, taking_x_and_y, with_text_input

_NOT_PICKLED = ("_model", "_scratch", "_order", "_loaded_from")


class _NotFitted(UsageError, NotFittedError):
    pass


class TextEstimator(BaseEstimator):
    _task: ClassVar[str]  # as `train` takes it
    _options: ClassVar[tuple[str, ...]]

    def _set_options(self, model: functions.Path | None, options: dict[str, Any]) -> None:
        unknown = options.keys() - self._options
        ClassifierOptions.of(
            **dict.fromkeys(unknown - ClassifierOptions.offered().keys(), "")
        )  # which refuses them
        if unknown:
            raise UsageError(f"{min(unknown)} is for classes. Leave it out, or use Classifier.")
        self.__dict__.update(dict.fromkeys(self._options) | options, model=model)

    def _train(self, table: pa.Table, y_true: pa.Array, sample_weight: Any, groups: Any) -> None:
        columns = {"text_column": "text", "pair_column": "pair" if table.num_columns == 2 else None}
        for name, given in {"weight": sample_weight, "group": groups}.items():
            if given is not None:
                values = list(map(_as_weight if name == "weight" else label_name, given))
                if len(values) != len(table):
                    raise UsageError(
                        f"There are {len(table):,} texts but {len(values):,} {name}s. Give one for each."
                    )
                table = table.append_column(name, pa.array(values, pa.string()))
                columns[f"{name}_column"] = name
        scratch, options = (
            ScratchFolder(),
            self.get_params(deep=False) | columns | {"label_column": "label", "task": self._task},
        )
        result = functions.train(table.append_column("label", y_true), scratch.path / "model", **options)
        restore_labels(scratch.path / "model", y_true)
        self._open(scratch)
        result.summary = result.summary[1:-1]  # type: ignore[attr-defined]
        del result["output"], result["columns"]
        self.result_ = result

    @classmethod
    def load(
        cls,
        folder: functions.Path,
        *,
        half: bool | None = None,
        device: str | None = None,
        long_text: LongText | None = None,
    ) -> Self:
        """Open a model that `save`, `train` or `export` wrote, or a Hugging Face model of its kind.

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
        stored = opened.record.get("settings", {"model": folder}) | opened.record.get("choices", {})
        loaded = cls(**{name: value for name, value in stored.items() if name in cls._options})
        loaded.long_text = ClassifierOptions.of(long_text=long_text or vars(loaded)["long_text"]).long_text
        if opened.files:
            opened.copy_to((scratch := ScratchFolder()).path / "model")
            loaded._open(scratch, half, device)
        else:
            loaded._open(opened.name, half, device)
        if (is_regressor := loaded._model.spec.task.is_regression) != (cls._task == "regression"):
            kind, estimator = ("a number", "Regressor") if is_regressor else ("classes", "Classifier")
            raise UsageError(f"{folder} predicts {kind}. Open it with {estimator}.load.")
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
    def explain(
        self, texts: Texts, pairs: Texts | None = None, *, whole_text: bool = False
    ) -> list[Explanation]:
        """Return each text's answer, the stage that answered, and the deciding clauses.

        Parameters:
            texts, pairs, whole_text: As for `predict_proba`.

        Example:
            >>> model.explain(["The plot was thin, but the acting was superb."])[0].spans
        """
        whole_text = whole_text or self._is_short_already(texts)
        return list(filter(None, self._fitted.explanations(texts, pairs, whole_text, explain=True)))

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
        self.__dict__.update(dict.fromkeys(self._options) | upgraded_parameters(state))
        if stored is None:
            return
        model, half, device = stored
        if isinstance(model, dict):
            files, model = model, ScratchFolder()
            for name, content in files.items():
                (path := model.path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        self._open(model, half, device, state.get("classes_", ()))

    @property
    def _fitted(self) -> InProcess:
        if "_model" not in vars(self):
            raise _NotFitted(
                f"This {(name := type(self).__name__)} is not trained yet. Call fit(texts, labels), or "
                f"{name}.load(folder)."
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

    def _is_short_already(self, texts: Texts) -> bool:
        return self._fitted.spec.reads_short_text and is_named_short(texts)


def _as_weight(given: Any) -> str:
    """Return a weight as text, so that `train` reports an invalid one with its usual message."""
    return str(int(given) if isinstance(given, bool | np.bool_) else given)


def with_options(estimator: type[TextEstimator]) -> None:
    """Give an estimator the signature from which scikit-learn learns its parameters, and their help."""
    signature = functions.signature_with(estimator.__init__, ClassifierOptions, defaults=False)
    kept = [each for each in signature.parameters.values() if each.name in ("self", *estimator._options)]
    estimator.__init__.__signature__ = signature = signature.replace(parameters=kept)  # type: ignore[attr-defined]
    parameters = functions.parameters_in_words(signature, ClassifierOptions)
    estimator.__doc__ = cleandoc(estimator.__doc__ or "").format(parameters=parameters)
