"""Warning, before the work, that a chosen model doesn't fit the language of the input."""

from lengthwise.core.columns import Columns
from lengthwise.corpus.sampling import sample_column
from lengthwise.jobs.run import Input, LabelledInput, Run
from lengthwise.networks.language_mismatch import mismatch_warning
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.text.language_id import TEXTS_READ


def check_counter(run: Run, source: LabelledInput, model: str, tokenizer: Tokenizer) -> None:
    """Warn if a tokenizer that is used only to measure lengths can't read the input's script."""
    warn_if_any(
        run, mismatch_warning(model, tokenizer, sampled_texts(source.input, source.columns), counts_only=True)
    )


def check_filler(run: Run, source: LabelledInput, model: str, tokenizer: Tokenizer) -> bool:
    """Warn if the masked language model of `mlm` doesn't know the input's language.

    Return whether it warned.
    """
    warning = mismatch_warning(
        model, tokenizer, sampled_texts(source.input, source.columns), option="--fill-model"
    )
    warn_if_any(run, warning)
    return warning is not None


def check_generator(run: Run, source: LabelledInput, model: str, tokenizer: Tokenizer, option: str) -> None:
    """Warn if a generator's model doesn't know the input's language.

    No multilingual language model is small enough to be a default, so the warning suggests none.
    """
    warn_if_any(
        run,
        mismatch_warning(
            model, tokenizer, sampled_texts(source.input, source.columns), better=None, option=option
        ),
    )


def sampled_texts(source: Input, columns: Columns) -> list[str | None]:
    """Return texts from all over the input. A Ray dataset gives none, since it would have to run again."""
    return sample_column(source.corpus, columns.text, TEXTS_READ) if source.corpus else []


def warn_if_any(run: Run, warning: str | None) -> None:
    if warning:
        run.progress.warn(warning)
