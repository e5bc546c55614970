"""From settings to the scorer that they describe."""

from collections.abc import Callable
from pkgutil import resolve_name

import numpy as np

from lengthwise.core.errors import UsageError
from lengthwise.networks.inputs import truncated_lengths
from lengthwise.networks.model_files import from_pretrained, read_config, weight_files
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.scoring.tables import has_tables
from lengthwise.shortening.settings import METHODS, ShortenSettings
from lengthwise.text.tokens import Scores, Tokens

# A token that was left unscored has NaN, and is never kept.
Scorer = Callable[[Tokens], Scores]

_PAPER_LIMIT = 512


def check_model(settings: ShortenSettings) -> None:
    """Fetch the weights and refuse what can't work, before any worker starts."""
    if not settings.needs_weights:
        return
    # A first layer that has tables is fine, and needs none of transformers, which is slow to import.
    if settings.uses_attention and not (settings.layer == 1 and has_tables(read_config(settings.model))):
        config = from_pretrained("AutoConfig", settings.model)
        if config.is_encoder_decoder:
            raise UsageError(f"{settings.model!r} is not an encoder. Choose one such as BERT or RoBERTa.")
        if settings.layer > (layers := config.num_hidden_layers):
            raise UsageError(f"{settings.model!r} has layers 1 to {layers}, so no layer {settings.layer}.")
    weight_files(settings.model)


def load_scorer(settings: ShortenSettings, tokenizer: Tokenizer, device: str | None) -> Scorer:
    """Return the method's scorer. For `guided` it gives the attention, which a `Guide` then weights."""
    load = resolve_name(f"lengthwise.shortening.scoring.{METHODS[settings.method].scorer}")
    scorer: Scorer = load(settings, tokenizer, device)
    by_tokens = settings.method != "similarity"
    return within_paper_limit(scorer, tokenizer) if settings.paper and by_tokens else scorer


def within_paper_limit(scorer: Scorer, tokenizer: Tokenizer) -> Scorer:
    """Wrap a scorer so that it reads only the first 512 tokens, as in the paper. The rest get NaN."""

    def score(tokens: Tokens) -> Scores:
        max_tokens = min(_PAPER_LIMIT, tokenizer.limit) - tokenizer.template(tokens.texts_per_row).size
        first, scored = tokens.first(
            truncated_lengths(tokens.bounds, tokens.texts_per_row, max_tokens).reshape(-1)
        )
        first_scores = scorer(first)
        scores = np.full((*first_scores.shape[:-1], len(tokens.ids)), np.nan, np.float32)
        scores[..., scored] = first_scores
        return scores

    return score
