"""What each deployment computes for a group of requests, with the objects that Python callers use."""

import heapq
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from lengthwise.classification.explanations import Explanation
from lengthwise.classification.in_process import InProcess
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.errors import UsageError
from lengthwise.generation.keywords import keywords_of, read_keywords
from lengthwise.generation.settings import Sampling
from lengthwise.generation.spec import GeneratorSpec, Request
from lengthwise.serve.schemas import ClassifyBody, GenerateBody, ShortenBody, TextsBody
from lengthwise.shortening.language_check import scorer_mismatch_warning
from lengthwise.shortening.shortener import Shortener
from lengthwise.shortening.spec import ShortenerSpec

Results = list[dict[str, Any]]

_WARM_UP_TEXT = "It loads now. No request waits for that."
_DECIMALS = 6


def _texts(bodies: Sequence[TextsBody]) -> tuple[list[str], list[str] | None]:
    pairs = None if bodies[0].pairs is None else list(chain(*(body.pairs or [] for body in bodies)))
    return list(chain(*(body.inputs for body in bodies))), pairs


def _warmed_up(spec: ShortenerSpec, device: str | None) -> Shortener:
    shortener = Shortener._from_spec(spec, device)
    shortener.shorten([_WARM_UP_TEXT])
    return shortener


def _with_budget(
    shortener: Shortener, keep: float | None, max_tokens: int | None, **changes: Any
) -> Shortener:
    """Return a copy of the shortener with a request's budget and other settings."""
    budget = {} if keep is None and max_tokens is None else {"keep": keep, "max_tokens": max_tokens}
    spec = shortener._spec
    changed = shortener._with(replace(spec, settings=spec.settings.changed(**budget, **changes)))
    changed._warned = True  # don't log warnings about the language of a client's text
    return changed


def _rounded(scores: Any) -> list[float]:
    return np.asarray(scores, np.float64).round(_DECIMALS).tolist()


class Shortening:
    def __init__(self, specs: dict[str, ShortenerSpec], device: str | None) -> None:
        self.shorteners = {method: _warmed_up(spec, device) for method, spec in specs.items()}

    def group(self, body: ShortenBody) -> Hashable:
        return body.model_dump_json(exclude={"inputs", "pairs"}), body.pairs is None

    def run(self, bodies: Sequence[ShortenBody]) -> Results:
        options = bodies[0]
        texts, pairs = _texts(bodies)
        base = self.shorteners[str(options.method)]
        protect = (*base._spec.settings.protect, *map(re.escape, options.protect))
        seed = {} if options.seed is None else {"seed": options.seed}
        shortener = _with_budget(base, options.keep, options.max_tokens, protect=protect, **seed)
        names = ["text", "spans", "tokens_in", "tokens_out"]
        if pairs is not None:
            names += ["pair", "pair_spans"]
        results = [
            {name: getattr(short, name) for name in names} for short in shortener.shorten(texts, pairs)
        ]
        for row, result in enumerate(results):
            text_inputs = [texts[row]] if pairs is None else [texts[row], pairs[row]]
            if warning := scorer_mismatch_warning(base._spec.settings, base._spec.tokenizer, text_inputs):
                is_whole = result["tokens_out"] == result["tokens_in"]
                result["warning"] = f"This text is returned whole. {warning}" if is_whole else warning
        if options.scores:
            for result, scored in zip(results, shortener.score(texts, pairs), strict=True):
                result |= {"offsets": scored.offsets, "scores": _rounded(scored.scores)}
                if pairs is not None:
                    result |= {
                        "pair_offsets": scored.pair_offsets,
                        "pair_scores": _rounded(scored.pair_scores),
                    }
        return results


class Classifying:
    """Classifies with all of a classifier's stages, or only with the first `stages` of them.

    A row that needs a later stage gets None as its result.
    """

    def __init__(
        self, spec: ClassifierSpec, half: bool | None, stages: int | None, device: str | None
    ) -> None:
        labels = spec.task.labels
        self.names = dict(zip(labels.values, labels.names, strict=True))
        self.texts_per_row = spec.texts_per_row
        self.is_regression, self.rejects = spec.task.is_regression, spec.rejection is not None
        self.stages = stages
        self.classifier = InProcess(spec, labels.values, half, device)
        self.classifier.load_networks(stages)  # now, so that no request waits for a network to load
        warm_up = ClassifyBody(
            inputs=[_WARM_UP_TEXT], pairs=[_WARM_UP_TEXT] if spec.texts_per_row == 2 else None
        )
        for explain in (False, True):
            self.run([warm_up.model_copy(update={"explain": explain})])
        if stages is not None and stages < len(spec.stages):  # they may have passed that text on unexplained
            Classifying(replace(spec, stages=spec.stages[:stages]), half, None, device)

    def group(self, body: ClassifyBody) -> Hashable:
        return body.whole_text, body.explain, body.top, body.pairs is None

    def run(self, bodies: Sequence[ClassifyBody]) -> list[dict[str, Any] | None]:
        texts, pairs = _texts(bodies)
        if self.texts_per_row == 2 and pairs is None:
            raise UsageError('This model reads pairs. Send a second text for each input, as "pairs".')
        if self.texts_per_row == 1 and pairs is not None:
            raise UsageError("This model reads single texts. Leave out pairs.")
        options = bodies[0]
        if options.top and self.is_regression:
            raise UsageError("This model predicts a number, and has no labels to rank. Leave out top.")
        answers = self.classifier.explanations(texts, pairs, options.whole_text, options.explain, self.stages)
        return [None if answer is None else self._result(answer, options) for answer in answers]

    def _result(self, answer: Explanation, options: ClassifyBody) -> dict[str, Any]:
        names = ["abstained", "answered_by", "tokens_read", "cut"]
        if self.rejects:
            names.append("out_of_scope")
        if options.explain:
            names += ["reason", "read"]
        if options.explain and options.pairs is not None:
            names.append("read_pair")
        result = {
            "label": self._as_json(answer.label),
            "score": None if answer.score is None else round(answer.score, _DECIMALS),
            "scores": {self.names[label]: round(score, _DECIMALS) for label, score in answer.scores.items()},
            **{name: getattr(answer, name) for name in names},
        }
        if options.explain:
            result["evidence"] = [
                clause | {"label": self._as_json(clause["label"])} if "label" in clause else clause
                for clause in answer.evidence
            ]
        if options.top:
            most_likely = heapq.nlargest(options.top, answer.scores, key=answer.scores.__getitem__)
            result["top_labels"] = self._as_json(most_likely)
            result["top_scores"] = [round(answer.scores[label], _DECIMALS) for label in most_likely]
        return result

    def _as_json(self, label: Any) -> Any:
        """Convert a label to JSON.

        Numbers and booleans keep their type; others, such as dates, are strings.
        """
        if isinstance(label, list):
            return [self._as_json(each) for each in label]
        return label if label is None or isinstance(label, bool | int | float) else self.names[label]


class Generating:
    def __init__(
        self, spec: GeneratorSpec, shortener: ShortenerSpec, half: bool | None, device: str | None
    ) -> None:
        from lengthwise.generation.generator import Generator
        from lengthwise.networks.devices import pick_device

        self.spec = spec
        self.shortener = _warmed_up(shortener, device)
        self.generator = Generator(spec, pick_device(device), half)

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
        labels = [self.spec.known_label(prompt.label) for prompt in body.inputs]
        shortener = _with_budget(self.shortener, body.keep, None)
        tokens = shortener._spec.tokenizer.tokenize([prompt.text for prompt in body.inputs])
        extracted = keywords_of(shortener._spec, tokens, shortener._score(tokens))
        return [
            Request.of(
                label,
                keywords
                if prompt.keywords is None
                else read_keywords(prompt.keywords, self.spec.reads_clauses),
                body.seed or 0,
            )
            for prompt, label, keywords in zip(body.inputs, labels, extracted, strict=True)
        ]
