"""The generator's commands and their options. Nothing here may be slow to import."""

from typing import Any

from lengthwise.classification.settings import InferenceOptions, LabelMapOption
from lengthwise.core import options as o
from lengthwise.core.command_base import Command
from lengthwise.core.settings import ModelName, same_as, setting
from lengthwise.generation.settings import AugmentSettings, GeneratorSettings, Prompts, Sampling, SamplingName
from lengthwise.networks.settings import CheckpointOptions, TrainSettings
from lengthwise.shortening.settings import SavedShortenerOption, ScorerOptions, ShortenChoices

_KEYWORD_SHARE = "Share of each text's tokens that become keywords."


class _SingleTexts(o.TextColumn, o.LabelColumn, o.ReadOptions, o.EngineOptions):
    """The input options without --pair-column, since a generator writes single texts."""


class TrainGenerator(
    Command,
    CheckpointOptions,
    o.ValidationOption,
    GeneratorSettings,
    SavedShortenerOption,
    ScorerOptions,
    _SingleTexts,
):
    """Teach a language model to write a text from its label and its top words. Continues when repeated."""

    job = "generation.jobs.train_generator"
    examples = (
        "train.csv -o generator",
        "train.csv -o generator --model distilbert/distilgpt2 --keep 0.2",
        "imdb.parquet -o generator --paper",
    )
    output: str = o.output("generator", "MODEL", "The model's folder.")
    keep: float | None = same_as(ShortenChoices, "keep", help=_KEYWORD_SHARE, shown="0.1; 0.2 for evidence")
    prompts: Prompts = same_as(AugmentSettings, "prompts", "keywords")
    paper: bool = setting(False, "gpt2-medium, word pieces as keywords, and the paper's settings.")


class Generate(Command, Sampling, o.AddedColumnOptions, o.KeywordsColumn, _SingleTexts):
    """Write new labelled texts from keywords. Adds keywords, generated_label and generated_text."""

    job = "generation.jobs.generate"
    examples = (
        "generator reviews.csv -o generated.csv",
        "generator reviews.csv -o more.csv --label negative -n 3",
        'generator --keywords "battery, lasts, charger" --label positive',
    )
    arguments = ("model", "data")
    model: ModelName = setting(..., "A folder from `train-generator`.", metavar="MODEL", reads="model")
    data: o.Data = same_as(o.ReadOptions, "data", shown="")
    keywords: Any = setting(None, "Write from these words alone.")
    label: Any = setting(None, "Write this class, whatever a row's own label.")
    no_label: bool = setting(False, "Write from the keywords alone.")
    samples: int = setting(1, "Texts for each row.", flags=("--samples", "-n"), ge=1)
    keep: float | None = same_as(ShortenChoices, "keep", help=_KEYWORD_SHARE, shown="as trained")
    paper: bool = setting(False, "Sample with the paper's settings.")
    half: bool | None = same_as(InferenceOptions, "half", help="Write in half precision.")


class Augment(Command, AugmentSettings, o.AddedColumnOptions, o.GroupColumn, _SingleTexts):
    """Fill out rare classes with generated rows. Adds source_row and edit. Continues when repeated.

    Set test rows aside first. `compare augmentation` says whether the new rows help.
    """

    job = "generation.jobs.augment"
    examples = (
        "train.csv -o more.csv --generator distilbert/distilgpt2",
        "train.csv -o more.csv --generator generator --label complaint --fill-to 500",
    )
    sampling: SamplingName = setting("guided", "guided keeps to the label; plain and varied stray further.")
    validation_share: float = same_as(
        TrainSettings, "validation_share", 0.1, help="What `train` will hold out. Nothing is written from it."
    )
    seed: int = same_as(TrainSettings, "seed", 0)
    half: bool | None = same_as(TrainSettings, "half")


class _Rating(o.OverwriteOption):
    panel = "Blind rating"

    rating_sheet: str | None = setting(
        None, "Write a sheet for raters, and its key.", metavar="XLSX", writes="rating-sheet"
    )
    rating_texts: int = setting(50, "Texts in the sheet from each source, generated and original.", ge=1)
    ratings: Any = setting(None, "A filled sheet. Repeatable.", metavar="XLSX", repeats=True, reads="file")
    rating_key: str | None = setting(
        None, "The sheet's .key.json file.", shown="beside the sheet", reads="file"
    )


class EvaluateGenerated(Command, LabelMapOption, _Rating, o.KeywordsColumn, _SingleTexts):
    """Measure generated text: BERTScore, label agreement, keywords used, diversity and copying."""

    job = "generation.jobs.evaluate_generated"
    examples = (
        "generated.csv --classifier model --train train.csv",
        "generated.csv --no-bertscore --rating-sheet sheet.xlsx",
        "--ratings first.xlsx --ratings second.xlsx --rating-key sheet.key.json",
    )
    data: o.Data = setting(None, "What `generate` wrote.", metavar="FILE", reads="data")
    generated_column: str | None = setting(None, "The generated text.", shown="generated_text")
    classifier: ModelName | None = setting(
        None, "A classifier that checks whether each text fits its label.", metavar="MODEL", reads="model"
    )
    train: o.Data = setting(
        None, "The generator's training rows, to check for copying.", metavar="FILE", reads="data"
    )
    bertscore: bool = setting(True, "Compute BERTScore, the slowest of the measures.")
    model: ModelName | None = setting(None, "BERTScore's model.", shown="BERT base", reads="model")
    layer: int | None = setting(None, "The layer that BERTScore reads.", shown="bert-score's choice")
    seed: int = same_as(ShortenChoices, "seed", 0)
