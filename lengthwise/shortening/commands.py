"""The command `shorten` and its options. Nothing here may be slow to import."""

from lengthwise.core import options as o
from lengthwise.core.command_base import Command
from lengthwise.core.settings import same_as, setting
from lengthwise.shortening.settings import SavedShortenerOption, ShortenChoices


class Shorten(
    Command,
    ShortenChoices,
    SavedShortenerOption,
    o.MirrorOption,
    o.AddedColumnOptions,
    o.LabelledOptions,
    o.EngineOptions,
):
    """Shorten texts to the words that matter. Adds short_text, tokens_in and tokens_out."""

    job = "shortening.job"
    reads_labels = False
    examples = (
        "reviews.csv -o short.csv --keep 0.3",
        "test.parquet -o short.parquet --method guided --fit-on train.parquet --keep 0.1",
        '--text "The plot was thin, but the acting was superb."',
    )
    data: o.Data = same_as(o.ReadOptions, "data", shown="")
    text: str | None = setting(None, "Shorten this one text.")
    fit_on: o.Data = setting(
        None, "Labelled training rows, for guided and evidence.", metavar="FILE", reads="data"
    )
    save_shortener: str | None = setting(
        None, "Save the shortener, to reuse with --shortener.", metavar="DIR", writes="shortener"
    )
    spans: bool = setting(False, "Add each kept word's position in the source text.")
