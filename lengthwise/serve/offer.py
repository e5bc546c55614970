"""What a server offers on either engine: the model behind each route, and who may call it."""

import os
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Self

from lengthwise.classification.decision import EveryLikelyLabel
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.errors import UsageError
from lengthwise.corpus.training_columns import TrainingColumns
from lengthwise.generation.spec import GeneratorSpec
from lengthwise.serve import settings as limits
from lengthwise.serve.dispatch import Service
from lengthwise.serve.drift_metrics import DriftMetrics
from lengthwise.serve.gate import Access
from lengthwise.serve.models import Classifying, Generating, Shortening
from lengthwise.serve.schemas import Info
from lengthwise.serve.settings import API_KEY_VARIABLE, ServeSettings
from lengthwise.serve.work import classifying_work, generating_work, reading_work
from lengthwise.shortening.settings import METHODS, ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec

_LIMITS = {
    "body_bytes": limits.MAX_BODY_BYTES,
    "texts": limits.MAX_TEXTS,
    "text_characters": limits.MAX_TEXT_CHARACTERS,
    "classified_tokens": limits.MAX_CLASSIFIED_TOKENS,
    "generated_texts": limits.MAX_GENERATED,
    "new_tokens": limits.MAX_NEW_TOKENS,
}


@dataclass(frozen=True)
class Offer:
    """The models that a server offers, fetched and checked so that a bad one fails before replicas start."""

    services: dict[str, Service]  # by route
    info: Info
    access: Access

    @classmethod
    def prepare(cls, settings: ServeSettings) -> Self:
        shorteners = _shorteners(settings)
        services = {"shorten": Service(reading_work, partial(Shortening, shorteners))} if shorteners else {}
        info = Info(methods=list(shorteners), classifier_labels=None, generator_labels=None, limits=_LIMITS)
        if settings.classifier is not None:
            classifier = ClassifierSpec.load(settings.classifier, long_text=settings.long_text)
            services["classify"] = _classifier_service(classifier, settings.half)
            _describe(classifier, info)
        if settings.generator is not None:
            generator = GeneratorSpec.load(settings.generator)
            load = partial(Generating, generator, generator.shortener(), settings.half)
            services["generate"] = Service(generating_work, load)
            info.generator_labels = generator.labels
        if not services:
            raise UsageError(
                "There is nothing to serve. Give --classifier MODEL. Shortening needs a method in --methods, "
                "and the whole install: run `pip install .` in a checkout of lengthwise."
            )
        return cls(services, info, Access.of(os.environ.get(API_KEY_VARIABLE), settings.no_auth))

    @property
    def deployments(self) -> list[str]:
        """The names of the models that need replicas."""
        return [name for name, service in self.services.items() if service.load]


def _classifier_service(spec: ClassifierSpec, half: bool | None) -> Service:
    """Return the service for /v1/classify.

    A first stage that has no neural network runs in the ingress, which is cheaper than calling a replica.
    """
    work = partial(classifying_work, spec)
    all_stages = partial(Classifying, spec, half, None)
    labels = None if spec.task.is_regression else spec.task.labels.names
    drift = partial(DriftMetrics, spec.profile, labels) if spec.profile else None
    if not spec.answers_without_network:
        return Service(work, all_stages, None, drift)
    first_stage = partial(Classifying, spec, half, 1)
    return Service(work, all_stages if len(spec.stages) > 1 else None, first_stage, drift)


def _describe(spec: ClassifierSpec, info: Info) -> None:
    info.classifier_predicts_number = spec.task.is_regression
    info.classifier_labels = [] if spec.task.is_regression else list(spec.task.labels.names)
    info.classifier_reads_pairs = spec.texts_per_row == 2
    info.classifier_min_score = spec.decision.min_score
    if isinstance(spec.decision, EveryLikelyLabel):
        info.classifier_threshold = spec.decision.threshold
    if columns := TrainingColumns.from_record(spec.folder.record):
        info.classifier_columns = list(filter(None, [columns.text, columns.pair]))


def _shorteners(settings: ServeSettings) -> dict[str, ShortenerSpec]:
    """Return a shortener for each offered method. A saved shortener replaces its method's default."""
    is_asked_for = settings.shortener is not None or "methods" in settings.model_fields_set
    if not settings.methods or not (is_asked_for or find_spec("torch")):  # the light install can't shorten
        return {}
    saved = None if settings.shortener is None else ShortenerSpec.load(settings.shortener)
    specs: dict[str, ShortenerSpec] = {}
    for method in settings.methods:
        model = settings.sentence_model if method == "similarity" else settings.model
        if saved is not None and saved.settings.method == method:
            specs[method] = saved
        elif not METHODS[method].learns:
            specs[method] = ShortenerSpec.prepare(
                ShortenSettings.of(method=method, model=model, half=bool(settings.half))
            )
    if not specs:
        raise UsageError(f"{settings.methods[0]} needs a fitted shortener. Give --shortener DIR.")
    return specs
