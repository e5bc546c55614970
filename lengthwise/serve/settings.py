"""What a server offers, and the limits that it states."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from lengthwise.classification.settings import InferenceOptions
from lengthwise.core.settings import (
    BERT_BASE,
    MINILM,
    ModelName,
    Settings,
    Several,
    same_as,
    setting,
    several,
)
from lengthwise.networks.settings import LongText
from lengthwise.shortening.settings import METHODS, Method, ShortenChoices

API_KEY_VARIABLE = "LENGTHWISE_API_KEY"

MAX_BODY_BYTES = 2 * 2**20
MAX_TEXTS = 256
MAX_TEXT_CHARACTERS = 100_000
MAX_CLASSIFIED_TOKENS = 300_000
MAX_GENERATED = 16
MAX_NEW_TOKENS = 520
MAX_WORDS = 200
MAX_WORD_CHARACTERS = 100
MAX_OPEN_REQUESTS = 1024
MAX_LARGE_REQUESTS = 96  # at a time, for each model
BATCH_REQUESTS = 32
MAX_QUEUED = {"shorten": 128, "classify": 128, "generate": 32}  # beyond those that a model has taken on
DRAIN_SECONDS = 120


def _without_none(given: Any) -> Any:
    return () if several(given) == ["none"] else given


class ServeSettings(Settings):
    """The `args` of a Serve config file, and the options of `lengthwise serve`."""

    panel = "Models"

    classifier: ModelName | None = setting(None, "Enables /v1/classify.", metavar="MODEL")
    generator: ModelName | None = setting(None, "Enables /v1/generate.", metavar="MODEL")
    shortener: ModelName | None = setting(
        None, "A fitted shortener. Enables guided or evidence.", metavar="DIR"
    )
    model: ModelName = same_as(ShortenChoices, "model", BERT_BASE, shown="BERT base")
    sentence_model: ModelName = setting(MINILM, "The model for similarity.", shown="MiniLM", reads="model")
    methods: Annotated[Several[Method], BeforeValidator(_without_none)] = setting(
        tuple(METHODS),
        "Shortening methods to offer, or none. The first is the default.",
        shown="all, or none on the light install",
        metavar="METHOD,...",
    )
    long_text: LongText | None = same_as(InferenceOptions, "long_text", shown="as trained")
    half: bool | None = setting(
        None, "Run models in half precision.", shown="on a GPU, except for shortening"
    )
    no_auth: bool = setting(False, "Let anyone in who can reach the host.")
