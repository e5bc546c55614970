"""What each deployment computes for a group of requests, with the objects that Python callers use."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Protocol

import numpy as np

from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classifier import Classifier
from lengthwise.core.errors import UsageError
from lengthwise.core.generator_settings import Sampling
from lengthwise.methods.generating.description import GeneratorSpec, Request
from lengthwise.methods.generating.keywords import keywords_of, read_keywords
from lengthwise.methods.model_fit import scoring_misfit
from lengthwise.methods.shortener import Shortener
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.serve.schemas import ClassifyBody, GenerateBody, ShortenBody, TextsBody

Results = list[dict[str, Any]]

_FIRST_TEXT = "It loads now. No request waits for that."


class Model(Protocol):
    def group(self, body: Any) -> Hashable:
        """Requests with the same value are computed together."""

    def run(self, bodies: Sequence[Any]) -> Results:
        """A result for each input of each request."""


def _texts(bodies: Sequence[TextsBody]) -> tuple[list[str], list[str] | None]:
    pairs = None if bodies[0].pairs is None else list(chain(*(body.pairs or [] for body in bodies)))
    return list(chain(*(body.inputs for body in bodies))), pairs


def _blanks_as_missing(texts: list[str], pairs: list[str] | None) -> tuple[list[Any], list[Any] | None]:
    """A row without any text gets no verdict, like an empty cell in `predict`."""
    blank = [not "".join(row).strip() for row in zip(texts, pairs or texts, strict=True)]

    def side(own: list[str]) -> list[str | None]:
        return [None if missing else text for text, missing in zip(own, blank, strict=True)]

    return side(texts), pairs and side(pairs)


def _loaded(recipe: ShortenerSpec, device: str | None) -> Shortener:
    shortener = Shortener._from_recipe(recipe, device)
    shortener.shorten([_FIRST_TEXT])
    return shortener


def _budgeted(shortener: Shortener, keep: float | None, max_tokens: int | None, **changes: Any) -> Shortener:
    budget = {} if keep is None and max_tokens is None else {"keep": keep, "max_tokens": max_tokens}
    recipe = shortener._recipe
    changed = shortener._with(replace(recipe, settings=recipe.settings.changed(**budget, **changes)))
    changed._warned = True  # a client's language is no matter for the server's log
    return changed


class Shortening:
    def __init__(self, recipes: dict[str, ShortenerSpec], device: str | None) -> None:
        self.shorteners = {method: _loaded(recipe, device) for method, recipe in recipes.items()}

    def group(self, body: ShortenBody) -> Hashable:
        return (
            body.method,
            body.keep,
            body.max_tokens,
            *body.protect,
            body.seed,
            body.scores,
            body.pairs is None,
        )

    def run(self, bodies: Sequence[ShortenBody]) -> Results:
        asked, texts = bodies[0], _texts(bodies)
        base = self.shorteners[str(asked.method)]
        protect = (*base._recipe.settings.protect, *map(re.escape, asked.protect))
        seed = {} if asked.seed is None else {"seed": asked.seed}
        shortener = _budgeted(base, asked.keep, asked.max_tokens, protect=protect, **seed)
        names = [
            "text",
            "spans",
            "tokens_in",
            "tokens_out",
            *["pair", "pair_spans"] * (asked.pairs is not None),
        ]
        results = [{name: getattr(result, name) for name in names} for result in shortener.shorten(*texts)]
        for result, text in zip(results, texts[0], strict=True):
            if warning := scoring_misfit(base._recipe.settings, base._recipe.tokenizer, [text]):
                result["warning"] = warning
        if asked.scores:
            for result, scored in zip(results, shortener.score(*texts), strict=True):
                result |= {
                    "offsets": scored.offsets,
                    "scores": scored.scores.astype(np.float64).round(6).tolist(),
                }
        return results


class Classifying:
    def __init__(self, description: ClassifierSpec, half: bool | None, device: str | None) -> None:
        self.description, self.classifier = (
            description,
            Classifier.load(description.name, half=half, device=device),
        )
        self.classifier.predict([_FIRST_TEXT], [_FIRST_TEXT] if description.sides == 2 else None)

    def group(self, body: ClassifyBody) -> Hashable:
        return body.whole_text, body.explain, body.pairs is None

    def run(self, bodies: Sequence[ClassifyBody]) -> Results:
        description, (texts, pairs) = self.description, _texts(bodies)
        if description.sides not in (None, 1 if pairs is None else 2):
            raise UsageError(
                f"This model reads {'pairs. Give' if pairs is None else 'single texts. Leave out'} pairs."
            )
        labels = description.task.labels
        names, asked = dict(zip(labels.values, labels.names, strict=True)), bodies[0]
        shown = ["answered_by", "cut", *["evidence", "read", *["read_pair"] * bool(pairs)] * asked.explain]
        return [
            {
                "label": answer.label if type(answer.label) is int else names.get(answer.label),
                "score": answer.score and round(answer.score, 6),
                "scores": {names[label]: round(score, 6) for label, score in answer.scores.items()},
                **{name: getattr(answer, name) for name in shown},
            }
            for answer in self.classifier._answers(
                *_blanks_as_missing(texts, pairs), asked.whole_text, asked.explain
            )
        ]


class Generating:
    def __init__(
        self, description: GeneratorSpec, recipe: ShortenerSpec, half: bool | None, device: str | None
    ) -> None:
        from lengthwise.methods.devices import pick_device
        from lengthwise.methods.generating.generator import Generator

        self.description, self.shortener = description, _loaded(recipe, device)
        self.generator = Generator(description, pick_device(device), half)

    def group(self, body: GenerateBody) -> Hashable:
        return body.model_dump_json(exclude={"inputs", "keep", "seed"})

    def run(self, bodies: Sequence[GenerateBody]) -> Results:
        sampling = Sampling.of(**bodies[0].model_dump(exclude={"inputs", "keep", "seed"}))
        requests = [request for body in bodies for request in self._requests(body)]
        return [
            {"text": written.text, "keywords": request.keywords, "prompt_was_cut": written.prompt_was_cut}
            for request, written in zip(requests, self.generator.write(requests, sampling), strict=True)
        ]

    def _requests(self, body: GenerateBody) -> list[Request]:
        labels = [self.description.known_label(prompt.label) for prompt in body.inputs]
        shortener = _budgeted(self.shortener, body.keep, None)
        tokens = shortener._recipe.tokenizer.tokenize([prompt.text for prompt in body.inputs])
        clauses = self.description.reads_clauses
        taken = keywords_of(shortener._recipe, tokens, shortener._score(tokens))
        return [
            Request.of(
                label,
                own if prompt.keywords is None else read_keywords(prompt.keywords, clauses),
                body.seed or 0,
            )
            for prompt, label, own in zip(body.inputs, labels, taken, strict=True)
        ]
