"""Warning that a shortener's model doesn't know the language of the texts."""

from collections.abc import Sequence

from lengthwise.core.columns import Columns
from lengthwise.jobs.language_checks import sampled_texts, warn_if_any
from lengthwise.jobs.run import Input, LabelledInput, Run
from lengthwise.networks.language_mismatch import mismatch_warning, multilingual_model
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec


def scorer_mismatch_warning(
    settings: ShortenSettings, tokenizer: Tokenizer, texts: Sequence[str | None], option: str = "--model"
) -> str | None:
    """Return a warning if the shortener's model doesn't suit the language of the texts."""
    better = multilingual_model(settings.method)
    return mismatch_warning(
        settings.model, tokenizer, texts, better=better, option=option, counts_only=not settings.needs_weights
    )


def check_scorer(
    run: Run, source: Input, columns: Columns, spec: ShortenerSpec, option: str = "--model"
) -> None:
    warn_if_any(
        run, scorer_mismatch_warning(spec.settings, spec.tokenizer, sampled_texts(source, columns), option)
    )


def check_training(
    run: Run,
    source: LabelledInput | None,
    spec: ShortenerSpec | None,
    trained: tuple[str, Tokenizer] | None,
) -> None:
    """Warn once if the scorer, or else the model to be trained, doesn't suit the texts' language."""
    texts = [] if source is None else sampled_texts(source.input, source.columns)
    of_scorer = spec and scorer_mismatch_warning(spec.settings, spec.tokenizer, texts, "--scorer-model")
    warn_if_any(run, of_scorer or (trained and mismatch_warning(*trained, texts)))
