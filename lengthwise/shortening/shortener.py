"""Shortening in this process, without Ray."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from lengthwise.core.labels import label_name
from lengthwise.core.locations import location
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.scratch import ScratchFolder
from lengthwise.core.upgrades import upgraded_shortener
from lengthwise.networks.language_mismatch import mismatches
from lengthwise.shortening.language_check import scorer_mismatch_warning
from lengthwise.shortening.pickling import as_files, from_files
from lengthwise.shortening.results import Shortened, TokenScores
from lengthwise.shortening.scoring.evidence_guide import EvidenceGuide
from lengthwise.shortening.scoring.guide import ClassCounts, count_rows, refuse_id_labels
from lengthwise.shortening.scoring.scorers import Scorer
from lengthwise.shortening.settings import METHODS, Method, ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.text.tokens import Scores, Tokens
from lengthwise.text.user_texts import Texts, checked_labels, taking_x_and_y, texts_and_pairs, with_text_input
from lengthwise.text.utf8 import utf8_inputs

_BATCH_CHARACTERS = 250_000  # bounds the working memory, however many texts are given
_NOT_PICKLED = ("_spec", "_loaded_scorer", "_warned", "_progress", "_scratch")


class Shortener(TransformerMixin, BaseEstimator):
    """Shortens texts to a budget of tokens. It is a scikit-learn transformer too.

        Without a `model`, a text that the English default can't read comes back whole, with a warning.

        Parameters:
    {parameters}
            device: A torch device. The default is a GPU, if there is one.

        Example:
            >>> Shortener(keep=0.5).transform(["The plot was thin, but the acting was superb."])
    """

    __module__ = "lengthwise"  # the name that pickles store

    device: str | None
    model: str | PathLike[str] | None
    _progress: Progress = SILENT  # which gives a Python warning
    _was_fitted_on_pairs = False

    def __init__(
        self,
        method: Method = "attention",
        keep: float | None = None,
        *,
        max_tokens: int | None = None,
        model: str | PathLike[str] | None = None,
        layer: int = 1,
        protect: str | Sequence[str] = (),
        paper: bool = False,
        lowest: bool = False,
        seed: int = 0,
        half: bool = False,
        device: str | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})
        self._start(ShortenerSpec.prepare(self._settings()))

    def _settings(self) -> ShortenSettings:
        return ShortenSettings.of(**{name: getattr(self, name) for name in ShortenSettings.model_fields})

    def _start(self, spec: ShortenerSpec) -> None:
        self._spec = spec
        self._loaded_scorer: Scorer | None = None
        self._warned = False

    @classmethod
    def _from_spec(cls, spec: ShortenerSpec, device: str | None = None) -> Self:
        shortener = cls.__new__(cls)
        shortener.__dict__.update(spec.settings, device=device)
        if spec.settings.model == METHODS[spec.settings.method].model:
            shortener.model = None
        shortener._start(spec)
        return shortener

    def _with(self, spec: ShortenerSpec) -> Self:
        """Return a shortener that shares this one's loaded model, with another budget, `protect` or seed."""
        other = self._from_spec(spec, self.device)
        other._loaded_scorer = self._loaded_scorer if spec.settings.needs_weights else None
        return other

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        *,
        keep: float | None = None,
        max_tokens: int | None = None,
        device: str | None = None,
    ) -> Self:
        """Open a saved shortener, or the one that a trained model carries.

        Parameters:
            folder: A folder or URI.
            keep, max_tokens: Another budget than the saved one.
            device: A torch device.

        Example:
            >>> Shortener.load("model", keep=0.2)
        """
        return cls._from_spec(ShortenerSpec.load(folder, keep, max_tokens), device)

    def save(self, folder: str | PathLike[str]) -> None:
        """Save the settings and what `fit` learnt, for `load` and `--shortener`.

        Parameters:
            folder: A folder or URI.

        Example:
            >>> shortener.save("shortener")
        """
        self._spec.save(location(folder))

    @taking_x_and_y
    def fit(self, texts: Texts, labels: Iterable[object] | None = None, pairs: Texts | None = None) -> Self:
        """Learn from training rows which words separate the classes. `guided` and `evidence` need this.

        Parameters:
            texts, pairs: As for `shorten`.
            labels: One for each text.

        Example:
            >>> Shortener("guided", keep=0.1).fit(frame["text"], frame["label"])
        """
        self._was_fitted_on_pairs = getattr(texts, "shape", ())[1:] == (2,)
        if not self._spec.settings.learns:
            return self
        rows, pairs = texts_and_pairs(texts, pairs)
        names = [str(label_name(label)) for label in checked_labels(labels, len(rows))]
        refuse_id_labels(len(set(names)), len(names))
        if self._spec.settings.method == "evidence":
            from lengthwise.linear.fitting import fit_texts  # lazy import: numba is slow to import
            from lengthwise.linear.hashing import text_hashes

            fitted = fit_texts(rows, pairs, names, one_way_folds=True)
            guide = EvidenceGuide.of(fitted, text_hashes(*utf8_inputs(rows, pairs)))
            self._spec = replace(self._spec, guide=guide)
            return self
        counts, done = ClassCounts(self._spec.tokenizer.size), 0
        for tokens in self._batches(rows, pairs):
            for entry in count_rows(tokens, names[done : done + tokens.rows], counts.vocabulary):
                counts.add(*entry)
            done += tokens.rows
        self._spec = replace(self._spec, guide=counts.guide())
        return self

    def shorten(self, texts: Texts, pairs: Texts | None = None) -> list[Shortened]:
        """Shorten the texts, and return one result for each, in order.

        Parameters:
            texts: Strings, in a list, an array or a series. None, NaN and `pd.NA` are a missing text.
            pairs: A second text for each. The two share one budget.

        Example:
            >>> shortener.shorten(["The plot was thin, but the acting was superb."])[0].spans
        """
        results: list[Shortened] = []
        for tokens in self._batches(texts, pairs):
            shortened = self._spec.cut(tokens, self._score(tokens))
            for row in self._unreadable_rows(tokens):
                shortened[row] = _whole(tokens, row)
            results += shortened
        return results

    def transform(self, texts: Texts) -> Any:
        """Return the shortened strings, in a list. A missing text stays None.

        Parameters:
            texts: As for `shorten`. A table of two columns holds pairs, and gives an array of two.

        Example:
            >>> make_pipeline(Shortener(keep=0.3), Classifier()).fit(texts, labels)
        """
        firsts, seconds = texts_and_pairs(texts, None)
        results = self.shorten(firsts, seconds)
        if seconds is None:
            return [result.text for result in results]
        return np.array([(result.text, result.pair) for result in results], object).reshape(-1, 2)

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the names of `transform`'s columns.

        Parameters:
            input_features: The names of the columns that it is given.

        Example:
            >>> make_pipeline(Shortener(), CountVectorizer()).fit(texts).get_feature_names_out()
        """
        if input_features is None:
            input_features = ["text", "pair"] if self._was_fitted_on_pairs else ["text"]
        return np.array([f"short_{name}" for name in input_features], object)

    def score(self, texts: Texts, pairs: Texts | None = None) -> list[TokenScores]:
        """Return each token's position in its text, and its score.

        Parameters:
            texts, pairs: As for `shorten`.

        Example:
            >>> shortener.score(["The plot was thin."])[0].scores
        """
        results = []
        for tokens in self._batches(texts, pairs):
            scores = self._spec.weigh(tokens, self._score(tokens))
            by_text = []
            for start, end in zip(tokens.bounds, tokens.bounds[1:], strict=False):
                scored = start + np.flatnonzero(~np.isnan(scores[start:end]))
                offsets = list(zip(tokens.starts[scored].tolist(), tokens.ends[scored].tolist(), strict=True))
                by_text.append((offsets, scores[scored]))
            if tokens.texts_per_row == 1:
                results += [TokenScores(*entry) for entry in by_text]
            else:
                results += [TokenScores(*a, *b) for a, b in zip(by_text[::2], by_text[1::2], strict=True)]
        return results

    def set_params(self, **params: Any) -> Self:
        """Change settings. What `fit` learnt is kept unless the method or the model changes.

        Parameters:
            params: Any of the constructor's.

        Example:
            >>> shortener.set_params(keep=0.2)
        """
        before = self._spec
        settings = super().set_params(**params)._settings()
        alike = (settings.method, settings.model) == (before.settings.method, before.settings.model)
        self._start(
            ShortenerSpec.prepare(settings, before.guide, before.carried)
            if alike
            else ShortenerSpec.prepare(settings)
        )
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return not self._spec.needs_fitting

    def __sklearn_tags__(self) -> Any:
        return with_text_input(super().__sklearn_tags__())

    def __getstate__(self) -> dict[str, Any]:
        """Return the parameters, and the files that `save` would write."""
        state = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        return state if self._spec.needs_fitting else state | {"_stored": as_files(self._spec)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(upgraded_shortener(state))
        if files := self.__dict__.pop("_stored", None):
            self._scratch = ScratchFolder()  # it lasts as long as this object
            self._start(from_files(files, self._scratch.path))
        elif "_spec" not in vars(self):
            self._start(ShortenerSpec.prepare(self._settings()))

    def __repr__(self, *_: int) -> str:
        settings = self._spec.settings
        shown = {"method": settings.method} | settings.model_dump(exclude_defaults=True)
        return f"Shortener({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def _score(self, tokens: Tokens) -> Scores:
        self._spec.require_fitted()
        if self._loaded_scorer is None:  # loaded lazily, so that a Ray driver holds no model
            self._loaded_scorer = self._spec.scorer(self.device)
        return self._loaded_scorer(tokens)

    @property
    def _leaves_unreadable_whole(self) -> bool:
        """Whether texts that the model can't read are returned whole: only with the default model.

        The paper's procedure shortens them regardless.
        """
        return self.model is None and not self._spec.settings.paper

    def _unreadable_rows(self, tokens: Tokens) -> set[int]:
        if not self._leaves_unreadable_whole:
            return set()
        counts_only = not self._spec.settings.needs_weights
        by_text = mismatches(self._spec.tokenizer, tokens.sources)
        unreadable = [number for number, mismatch in enumerate(by_text) if mismatch.matters(counts_only)]
        if unreadable:
            self._warn_once([tokens.sources[unreadable[0]]], "Some texts are returned whole. ")
        return {number // tokens.texts_per_row for number in unreadable}

    def _warn_once(self, texts: Sequence[str | None], opening: str = "") -> None:
        spec = self._spec
        if not self._warned and (warning := scorer_mismatch_warning(spec.settings, spec.tokenizer, texts)):
            self._warned = True
            self._progress.warn(opening + warning)

    def _batches(self, texts: Texts, pairs: Texts | None) -> Iterator[Tokens]:
        firsts, seconds = texts_and_pairs(texts, pairs)
        if not self._leaves_unreadable_whole:
            self._warn_once(firsts)
        start = size = 0
        for row, text in enumerate(firsts):
            size += len(text or "") + len((seconds and seconds[row]) or "")
            if size >= _BATCH_CHARACTERS or row == len(firsts) - 1:
                batch = slice(start, row + 1)
                yield self._spec.tokenizer.tokenize(firsts[batch], seconds and seconds[batch])
                start, size = row + 1, 0


def _whole(tokens: Tokens, row: int) -> Shortened:
    """Return the result for a row that is left unshortened."""
    count = int(tokens.bounds[(row + 1) * tokens.texts_per_row] - tokens.bounds[row * tokens.texts_per_row])
    texts = tokens.sources[row * tokens.texts_per_row : (row + 1) * tokens.texts_per_row]
    first, *second = [(text, [(0, len(text))] if text else []) for text in texts]
    return Shortened(*first, count, count, *second[0]) if second else Shortened(*first, count, count)


# Not as a decorator, since scikit-learn wraps `transform` when the class is made.
Shortener.transform = taking_x_and_y(Shortener.transform)  # type: ignore[method-assign]
Shortener.__doc__ = (Shortener.__doc__ or "").format(
    parameters="\n".join(
        f"        {name}: {field.description}" for name, field in ShortenSettings.offered().items()
    )
)
