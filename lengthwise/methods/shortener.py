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
from lengthwise.core.shortening_settings import Method, ShortenSettings
from lengthwise.methods.linear.clauses import EvidenceGuide
from lengthwise.methods.model_fit import scoring_misfit
from lengthwise.methods.results import Shortened, TokenScores
from lengthwise.methods.scoring.guide import ClassCounts, count_rows, refuse_ids
from lengthwise.methods.scoring.scorers import Scorer
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokens import Scores, Tokens
from lengthwise.methods.user_texts import Texts, checked_labels, texts_and_pairs, with_text_input

_BATCH_CHARACTERS = 250_000  # bounds the working memory, however many texts are given


class Shortener(TransformerMixin, BaseEstimator):
    """Shortens texts to a budget of tokens. It is a scikit-learn transformer too.

        Parameters:
    {parameters}
            device: A torch device. The default is a GPU, if there is one.

        Example:
            >>> Shortener(keep=0.5).transform(["The plot was thin, but the acting was superb."])
    """

    device: str | None
    _progress: Progress = SILENT  # which gives a Python warning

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

    def _start(self, recipe: ShortenerSpec) -> None:
        self._recipe = recipe
        self._loaded_scorer: Scorer | None = None
        self._warned = False

    @classmethod
    def _from_recipe(cls, recipe: ShortenerSpec, device: str | None = None) -> Self:
        shortener = cls.__new__(cls)
        shortener.__dict__.update(recipe.settings, device=device)
        shortener._start(recipe)
        return shortener

    def _with(self, recipe: ShortenerSpec) -> Self:
        """For a recipe that differs in budget, protections or seed. A loaded model is shared."""
        other = self._from_recipe(recipe, self.device)
        other._loaded_scorer = self._loaded_scorer if recipe.settings.needs_weights else None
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
        return cls._from_recipe(ShortenerSpec.load(folder, keep, max_tokens), device)

    def save(self, folder: str | PathLike[str]) -> None:
        """Save the settings and what `fit` learnt, for `load` and `--shortener`.

        Parameters:
            folder: A folder or URI.

        Example:
            >>> shortener.save("shortener")
        """
        self._recipe.save(location(folder))

    def fit(self, texts: Texts, labels: Iterable[object] | None = None, pairs: Texts | None = None) -> Self:
        """Learn from training rows which words separate the classes. `guided` and `evidence` need this.

        Parameters:
            texts, pairs: As for `shorten`.
            labels: One for each text.

        Example:
            >>> Shortener("guided", keep=0.1).fit(frame["text"], frame["label"])
        """
        if not self._recipe.settings.learns:
            return self
        rows, pairs = texts_and_pairs(texts, pairs)
        names = [str(label_name(label)) for label in checked_labels(labels, len(rows))]
        refuse_ids(len(set(names)), len(names))
        if self._recipe.settings.method == "evidence":
            from lengthwise.methods.linear.fitting import fit_texts  # not before: SciPy is slow to import

            self._recipe = replace(
                self._recipe, guide=EvidenceGuide(fit_texts(rows, pairs, names).fold_models)
            )
            return self
        counts, done = ClassCounts(self._recipe.tokenizer.size), 0
        for tokens in self._batches(rows, pairs):
            for entry in count_rows(tokens, names[done : done + tokens.rows], counts.vocabulary):
                counts.add(*entry)
            done += tokens.rows
        self._recipe = replace(self._recipe, guide=counts.guide())
        return self

    def shorten(self, texts: Texts, pairs: Texts | None = None) -> list[Shortened]:
        """One result for each text, in order.

        Parameters:
            texts: Strings, in a list, an array or a series. None, NaN and `pd.NA` are a missing text.
            pairs: A second text for each. The two share one budget.

        Example:
            >>> shortener.shorten(["The plot was thin, but the acting was superb."])[0].spans
        """
        return [
            result
            for tokens in self._batches(texts, pairs)
            for result in self._recipe.cut(tokens, self._score(tokens))
        ]

    def transform(self, texts: Texts) -> Any:
        """The shortened strings, in a list. A missing text stays None.

        Parameters:
            texts: As for `shorten`. A table of two columns holds pairs, and gives an array of two.

        Example:
            >>> make_pipeline(Shortener(keep=0.3), Classifier()).fit(texts, labels)
        """
        results = self.shorten(*(sides := texts_and_pairs(texts, None)))
        if sides[1] is None:
            return [result.text for result in results]
        return np.array([(result.text, result.pair) for result in results], object).reshape(-1, 2)

    def score(self, texts: Texts, pairs: Texts | None = None) -> list[TokenScores]:
        """Each token's place in its text, and its score.

        Parameters:
            texts, pairs: As for `shorten`.

        Example:
            >>> shortener.score(["The plot was thin."])[0].scores
        """
        results = []
        for tokens in self._batches(texts, pairs):
            scores = self._recipe.weigh(tokens, self._score(tokens))
            sides = []
            for start, end in zip(tokens.bounds, tokens.bounds[1:], strict=False):
                own = start + np.flatnonzero(~np.isnan(scores[start:end]))
                offsets = list(zip(tokens.starts[own].tolist(), tokens.ends[own].tolist(), strict=True))
                sides.append((offsets, scores[own]))
            if tokens.sides == 1:
                results += [TokenScores(*side) for side in sides]
            else:
                results += [TokenScores(*a, *b) for a, b in zip(sides[::2], sides[1::2], strict=True)]
        return results

    def set_params(self, **params: Any) -> Self:
        """Change settings. What `fit` learnt stays while the method and the model do.

        Parameters:
            params: Any of the constructor's.

        Example:
            >>> shortener.set_params(keep=0.2)
        """
        before, settings = self._recipe, super().set_params(**params)._settings()
        alike = (settings.method, settings.model) == (before.settings.method, before.settings.model)
        self._start(
            ShortenerSpec.prepare(settings, before.guide, before.carried)
            if alike
            else ShortenerSpec.prepare(settings)
        )
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return not self._recipe.needs_fitting

    def __sklearn_tags__(self) -> Any:
        return with_text_input(super().__sklearn_tags__())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded_scorer": None}

    def __repr__(self, *_: int) -> str:
        settings = self._recipe.settings
        shown = {"method": settings.method} | settings.model_dump(exclude_defaults=True)
        return f"Shortener({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def _score(self, tokens: Tokens) -> Scores:
        self._recipe.require_fitted()
        if self._loaded_scorer is None:  # not before, so that a driver that only hands it on holds no model
            self._loaded_scorer = self._recipe.scorer(self.device)
        return self._loaded_scorer(tokens)

    def _batches(self, texts: Texts, pairs: Texts | None) -> Iterator[Tokens]:
        firsts, seconds = texts_and_pairs(texts, pairs)
        if not self._warned and (
            warning := scoring_misfit(self._recipe.settings, self._recipe.tokenizer, firsts)
        ):
            self._warned = True
            self._progress.warn(warning)
        start = size = 0
        for row, text in enumerate(firsts):
            size += len(text or "") + len((seconds and seconds[row]) or "")
            if size >= _BATCH_CHARACTERS or row == len(firsts) - 1:
                batch = slice(start, row + 1)
                yield self._recipe.tokenizer.tokenize(firsts[batch], seconds and seconds[batch])
                start, size = row + 1, 0


Shortener.__doc__ = (Shortener.__doc__ or "").format(
    parameters="\n".join(
        f"        {name}: {own.description}" for name, own in ShortenSettings.offered().items()
    )
)
