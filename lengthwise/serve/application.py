"""Putting the deployments together."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from ray import serve

from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core import serve_settings as limits
from lengthwise.core.errors import UsageError
from lengthwise.core.serve_settings import API_KEY_VARIABLE, ServeSettings
from lengthwise.core.shortening_settings import METHODS, ShortenSettings
from lengthwise.methods.generating.description import GeneratorSpec
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.serve.errors import RETRY_SECONDS
from lengthwise.serve.gate import Access
from lengthwise.serve.ingress import Ingress
from lengthwise.serve.models import Classifying, Generating, Model, Shortening
from lengthwise.serve.replica import BATCH_REQUESTS, Replica
from lengthwise.serve.schemas import Info

INGRESS = "api"
DRAIN_SECONDS = 120

_QUEUED = {"shorten": 128, "classify": 128, "generate": 32}
# A CPU shortens text by text. In a larger batch all clients would wait together, and then the replica would.
_CPU_SHORTEN_REQUESTS = 4
_COMMON = {
    "logging_config": {"enable_access_log": False},  # a query string is the user's text too
    "health_check_period_s": 2,
    "graceful_shutdown_wait_loop_s": 0.2,
    "graceful_shutdown_timeout_s": DRAIN_SECONDS,
}
# Our handlers never block their loop, so Serve's extra threads would only add hand-overs to each request.
_ONE_LOOP = {
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
}
_LIMITS = {
    "body_bytes": limits.MOST_BODY_BYTES,
    "texts": limits.MOST_TEXTS,
    "text_characters": limits.MOST_TEXT_CHARACTERS,
    "generated_texts": limits.MOST_GENERATED,
    "new_tokens": limits.MOST_NEW_TOKENS,
}


@dataclass(frozen=True)
class Offer:
    """The models, fetched and checked, so that a wrong one fails before any replica starts."""

    loaders: dict[str, Callable[[str | None], Model]]  # by deployment
    info: Info
    access: Access

    @classmethod
    def prepare(cls, settings: ServeSettings) -> Self:
        recipes = _recipes(settings)
        loaders: dict[str, Callable[[str | None], Model]] = {"shorten": partial(Shortening, recipes)}
        info = Info(methods=list(recipes), classifier_labels=None, generator_labels=None, limits=_LIMITS)
        if settings.classifier is not None:
            classifier = ClassifierSpec.load(settings.classifier)
            loaders["classify"] = partial(Classifying, classifier, settings.half)
            info.classifier_labels = classifier.task.labels.names
        if settings.generator is not None:
            generator = GeneratorSpec.load(settings.generator)
            loaders["generate"] = partial(Generating, generator, generator.recipe(), settings.half)
            info.generator_labels = generator.labels
        return cls(loaders, info, Access.of(os.environ.get(API_KEY_VARIABLE), settings.no_auth))


def _recipes(settings: ServeSettings) -> dict[str, ShortenerSpec]:
    """A saved shortener stands for its own method."""
    saved = None if settings.shortener is None else ShortenerSpec.load(settings.shortener)
    recipes: dict[str, ShortenerSpec] = {}
    for method in settings.methods:
        model = settings.sentence_model if method == "similarity" else settings.model
        if saved is not None and saved.settings.method == method:
            recipes[method] = saved
        elif not METHODS[method].learns:
            recipes[method] = ShortenerSpec.prepare(
                ShortenSettings.of(method=method, model=model, half=settings.half)
            )
    if not recipes:
        raise UsageError(f"{settings.methods[0]} needs a fitted shortener. Give --shortener DIR.")
    return recipes


def application(offer: Offer, changes: Mapping[str, dict[str, Any]]) -> Any:
    """`changes` are Serve's own deployment options, by the deployment's name."""
    handles = {}
    for name, load in offer.loaders.items():
        options: dict[str, Any] = {
            "ray_actor_options": {"num_cpus": 0.25},
            "max_ongoing_requests": 2 * BATCH_REQUESTS,  # the next batch gathers while one is computed
            "max_queued_requests": _QUEUED[name],
            "max_constructor_retry_count": 2,
            "name": name,
        } | changes.get(name, {})
        if name == "shorten" and not options["ray_actor_options"].get("num_gpus"):
            options.setdefault("user_config", {"max_batch_size": _CPU_SHORTEN_REQUESTS})
        handles[name] = _deployment(Replica, options).bind(load)
    options = {
        "name": INGRESS,
        "ray_actor_options": {"num_cpus": 0},
        # Far above the models' queues, whose refusals are in our own form.
        "max_ongoing_requests": 1024,
        "max_queued_requests": 1024,
        "backpressure_config": {"status_code": 429, "retry_after_s": RETRY_SECONDS},
    }
    return _deployment(Ingress, options | changes.get(INGRESS, {})).bind(handles, offer.info, offer.access)


def _deployment(kind: type, options: dict[str, Any]) -> Any:
    actor = options["ray_actor_options"]
    environment = actor.get("runtime_env", {})
    environment = environment | {"env_vars": _ONE_LOOP | environment.get("env_vars", {})}
    return serve.deployment(
        kind, **_COMMON | options | {"ray_actor_options": actor | {"runtime_env": environment}}
    )
