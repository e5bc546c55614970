"""Building the Serve application: the ingress, and a deployment for each model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from ray import serve

from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.errors import UsageError
from lengthwise.generation.spec import GeneratorSpec
from lengthwise.serve import settings as limits
from lengthwise.serve.dispatch import Service
from lengthwise.serve.errors import RETRY_SECONDS
from lengthwise.serve.gate import Access
from lengthwise.serve.ingress import Ingress
from lengthwise.serve.models import Classifying, Generating, Shortening
from lengthwise.serve.replica import BATCH_REQUESTS, Replica
from lengthwise.serve.schemas import Info
from lengthwise.serve.settings import API_KEY_VARIABLE, ServeSettings
from lengthwise.serve.work import classifying_work, generating_work, reading_work
from lengthwise.shortening.settings import METHODS, ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec

INGRESS = "api"
DRAIN_SECONDS = 120

_MAX_QUEUED = {"shorten": 128, "classify": 128, "generate": 32}
# A CPU shortens one text at a time, so larger batches gain nothing. All clients would wait for the whole
# batch, and the replica would then sit idle until their next requests.
_CPU_SHORTEN_REQUESTS = 4
_COMMON_OPTIONS = {
    "logging_config": {"enable_access_log": False},  # a query string is the user's text too
    "health_check_period_s": 2,
    "graceful_shutdown_wait_loop_s": 0.2,
    "graceful_shutdown_timeout_s": DRAIN_SECONDS,
}
# Our handlers never block the event loop, so Serve's extra threads would only add overhead.
_ONE_LOOP = {
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
}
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
        services = {"shorten": Service(reading_work, partial(Shortening, shorteners))}
        info = Info(methods=list(shorteners), classifier_labels=None, generator_labels=None, limits=_LIMITS)
        if settings.classifier is not None:
            classifier = ClassifierSpec.load(settings.classifier, long_text=settings.long_text)
            services["classify"] = _classifier_service(classifier, settings.half)
            info.classifier_labels = list(classifier.task.labels.names)
            info.classifier_reads_pairs = classifier.texts_per_row == 2
            info.classifier_min_score = classifier.decision.min_score
        if settings.generator is not None:
            generator = GeneratorSpec.load(settings.generator)
            load = partial(Generating, generator, generator.shortener(), settings.half)
            services["generate"] = Service(generating_work, load)
            info.generator_labels = generator.labels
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
    if not spec.answers_without_network:
        return Service(work, all_stages)
    return Service(work, all_stages if len(spec.stages) > 1 else None, partial(Classifying, spec, half, 1))


def _shorteners(settings: ServeSettings) -> dict[str, ShortenerSpec]:
    """Return a shortener for each offered method. A saved shortener replaces its method's default."""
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


def application(
    offer: Offer, changes: Mapping[str, dict[str, Any]], address: tuple[str, int] | None = None
) -> Any:
    """Bind the deployments into a Serve application.

    `changes` overrides Serve's options, by deployment name. With an `address`, the ingress listens there
    itself instead of behind Serve's proxy.
    """
    handles = {}
    for name in offer.deployments:
        options: dict[str, Any] = {
            "ray_actor_options": {"num_cpus": 0.25},
            # Leave room for small requests, however many large ones are running.
            "max_ongoing_requests": limits.MAX_LARGE_REQUESTS + BATCH_REQUESTS,
            "max_queued_requests": _MAX_QUEUED[name],
            "max_constructor_retry_count": 2,
            "name": name,
        } | changes.get(name, {})
        if name == "shorten" and not options["ray_actor_options"].get("num_gpus"):
            options.setdefault("user_config", {"max_batch_size": _CPU_SHORTEN_REQUESTS})
        handles[name] = _deployment(Replica, options).bind(offer.services[name].load)
    options = {
        "name": INGRESS,
        "ray_actor_options": {"num_cpus": 0},
        # Higher than our own limit, so that clients get our error format and not Serve's.
        "max_ongoing_requests": 2 * limits.MAX_OPEN_REQUESTS,
        "max_queued_requests": limits.MAX_OPEN_REQUESTS,
        "max_constructor_retry_count": 2,
        "backpressure_config": {"status_code": 429, "retry_after_s": RETRY_SECONDS},
    } | changes.get(INGRESS, {})
    return _deployment(Ingress, options).bind(handles, offer.services, offer.info, offer.access, address)


def _deployment(deployment_class: type, options: dict[str, Any]) -> Any:
    actor = options["ray_actor_options"]
    environment = actor.get("runtime_env", {})
    environment = environment | {"env_vars": _ONE_LOOP | environment.get("env_vars", {})}
    return serve.deployment(
        deployment_class,
        **_COMMON_OPTIONS | options | {"ray_actor_options": actor | {"runtime_env": environment}},
    )
