"""Shortening in this process, without Ray."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Self

import numpy as np

from lengthwise.core.errors import UsageError
from lengthwise.core.labels import label_name
from lengthwise.core.locations import location
from lengthwise.core.settings import Method, ShortenSettings
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.results import Shortened, TokenScores
from lengthwise.methods.scoring.guide import ClassCounts, count_rows
from lengthwise.methods.scoring.scorers import Scorer, load_scorer
from lengthwise.methods.tokens import Scores, Tokens

Texts = Iterable[str | None]

_BATCH_CHARACTERS = 250_000  # bounds the working memory, however many texts are given


class Shortener:
    """Shortens texts to a budget of tokens.

    >>> shortener = Shortener(method="attention", keep=0.5)
    >>> result = shortener.shorten(["The plot was thin, but the acting was superb."])[0]

    Give `keep`, the share of each text's tokens to keep (0.5 unless told), or `max_tokens`.
    The other arguments are the options of `lengthwise shorten`, and `device` is a torch device.
    """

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
        settings = ShortenSettings.of(
            method=method,
            keep=keep,
            max_tokens=max_tokens,
            model=model,
            layer=layer,
            protect=protect,
            paper=paper,
            lowest=lowest,
            seed=seed,
            half=half,
        )
        self._start(Recipe.prepare(settings), device)

    def _start(self, recipe: Recipe, device: str | None) -> None:
        self._recipe, self._device = recipe, device
        self._loaded_scorer: Scorer | None = None

    @classmethod
    def _from_recipe(cls, recipe: Recipe, device: str | None = None) -> Self:
        shortener = cls.__new__(cls)
        shortener._start(recipe, device)
        return shortener

    def _with(self, recipe: Recipe) -> Self:
        """For a recipe that differs in budget, protections or seed. A loaded model is shared."""
        other = self._from_recipe(recipe, self._device)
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
        """Open a saved shortener, or the one that a trained model carries, perhaps with another budget."""
        return cls._from_recipe(Recipe.load(folder, keep, max_tokens), device)

    def save(self, folder: str | PathLike[str]) -> None:
        self._recipe.save(location(folder))

    def fit(self, texts: Texts, labels: Iterable[object], pairs: Texts | None = None) -> Self:
        """Learn from training rows which words separate the classes. Only `guided` needs this."""
        if self._recipe.settings.method != "guided":
            raise UsageError(f"Method {self._recipe.settings.method} learns nothing. Only guided is fitted.")
        names = [label_name(label) for label in labels]
        rows = _checked(texts, "texts")
        if len(names) != len(rows) or None in names:
            raise UsageError(f"Give one label for each of the {len(rows):,} texts, and none that is empty.")
        counts, done = ClassCounts(self._recipe.tokenizer.size), 0
        for tokens in self._batches(rows, pairs):
            for entry in count_rows(
                tokens, list(map(str, names[done : done + tokens.rows])), counts.vocabulary
            ):
                counts.add(*entry)
            done += tokens.rows
        self._recipe = replace(self._recipe, guide=counts.guide())
        return self

    def shorten(self, texts: Texts, pairs: Texts | None = None) -> list[Shortened]:
        """One result for each text, in order. A text and its pair share one budget."""
        return [
            result
            for tokens in self._batches(texts, pairs)
            for result in self._recipe.cut(tokens, self._score(tokens))
        ]

    def score(self, texts: Texts, pairs: Texts | None = None) -> list[TokenScores]:
        """Each token's place in its text, and its score."""
        results = []
        for tokens in self._batches(texts, pairs):
            scores = self._recipe.weigh(tokens, self._score(tokens))
            sides = []
            for start, end in zip(tokens.bounds, tokens.bounds[1:], strict=False):
                own = start + np.flatnonzero(~np.isnan(scores[start:end]))
                offsets = list(zip(tokens.starts[own].tolist(), tokens.ends[own].tolist(), strict=True))
                sides.append((offsets, scores[own]))
            if pairs is None:
                results += [TokenScores(*side) for side in sides]
            else:
                results += [TokenScores(*a, *b) for a, b in zip(sides[::2], sides[1::2], strict=True)]
        return results

    def __repr__(self) -> str:
        settings = self._recipe.settings
        shown = {"method": settings.method} | settings.model_dump(exclude_defaults=True)
        return f"Shortener({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def _score(self, tokens: Tokens) -> Scores:
        self._recipe.require_fitted()
        if self._loaded_scorer is None:  # not before, so that a driver that only hands it on holds no model
            self._loaded_scorer = load_scorer(self._recipe.settings, self._recipe.tokenizer, self._device)
        return self._loaded_scorer(tokens)

    def _batches(self, texts: Texts, pairs: Texts | None) -> Iterator[Tokens]:
        firsts = _checked(texts, "texts")
        seconds = None if pairs is None else _checked(pairs, "pairs")
        if seconds is not None and len(seconds) != len(firsts):
            raise UsageError(
                f"There are {len(firsts):,} texts but {len(seconds):,} pairs. Give one for each."
            )
        start = size = 0
        for row, text in enumerate(firsts):
            size += len(text or "") + len((seconds and seconds[row]) or "")
            if size >= _BATCH_CHARACTERS or row == len(firsts) - 1:
                batch = slice(start, row + 1)
                yield self._recipe.tokenizer.tokenize(firsts[batch], seconds and seconds[batch])
                start, size = row + 1, 0


def _checked(texts: Texts, name: str) -> list[str | None]:
    if isinstance(texts, str):
        raise UsageError(f"{name} must be a list of texts, not one string: write [text].")
    checked = [None if text != text else text for text in texts]  # pandas gives NaN for a missing text
    for number, text in enumerate(checked):
        if text is not None and not isinstance(text, str):
            raise UsageError(f"{name}[{number}] is {type(text).__name__}, not a string.")
        try:
            if text is not None and not text.isascii():
                text.encode()
        except UnicodeEncodeError:
            raise UsageError(f"{name}[{number}] holds half of a surrogate pair. Decode it again.") from None
    return checked
