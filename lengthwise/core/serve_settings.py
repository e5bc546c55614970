"""What a server offers, and the limits that it states."""

from typing import get_args

from pydantic import Field

from lengthwise.core.settings import BERT_BASE, MINILM, Method, ModelName, Settings

API_KEY_VARIABLE = "LENGTHWISE_API_KEY"

MOST_BODY_BYTES = 2 * 2**20
MOST_TEXTS, MOST_TEXT_CHARACTERS = 256, 100_000
MOST_GENERATED, MOST_NEW_TOKENS, MOST_WORDS, MOST_WORD_CHARACTERS = 16, 520, 200, 100


class ServeSettings(Settings):
    """The `args` of a Serve config file, and the options of `lengthwise serve`."""

    model: ModelName = BERT_BASE
    sentence_model: ModelName = MINILM
    methods: tuple[Method, ...] = Field(default=get_args(Method), min_length=1)
    shortener: ModelName | None = None
    classifier: ModelName | None = None
    generator: ModelName | None = None
    half: bool = False
    no_auth: bool = False
