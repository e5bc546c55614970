"""What a server offers, and the limits that it states."""

from lengthwise.core.settings import BERT_BASE, MINILM, ModelName, Settings, Several, same_as, setting
from lengthwise.core.shortening_settings import METHODS, Method, ShortenChoices

API_KEY_VARIABLE = "LENGTHWISE_API_KEY"

MOST_BODY_BYTES = 2 * 2**20
MOST_TEXTS, MOST_TEXT_CHARACTERS = 256, 100_000
MOST_GENERATED, MOST_NEW_TOKENS, MOST_WORDS, MOST_WORD_CHARACTERS = 16, 520, 200, 100


class ServeSettings(Settings):
    """The `args` of a Serve config file, and the options of `lengthwise serve`."""

    panel = "Models"

    classifier: ModelName | None = setting(None, "Enables /v1/classify.", metavar="MODEL")
    generator: ModelName | None = setting(None, "Enables /v1/generate.", metavar="MODEL")
    shortener: ModelName | None = setting(None, "A fitted one enables guided or evidence.", metavar="DIR")
    model: ModelName = same_as(ShortenChoices, "model", BERT_BASE, shown="BERT base")
    sentence_model: ModelName = setting(MINILM, "The model for similarity.", shown="MiniLM", reads="model")
    methods: Several[Method] = setting(tuple(METHODS), "The first is the default.", shown="all", min_length=1)
    half: bool | None = setting(None, "Run models in half precision.", shown="on a GPU, but for shortening")
    no_auth: bool = setting(False, "Let anyone in who can reach the host.")
