"""The groups of options that several commands share."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from lengthwise.classification.settings import (
    CHECKPOINT_STEPS,
    PRESETS,
    ClassifierChoices,
    LongText,
    ObjectiveSettings,
    TrainSettings,
)
from lengthwise.core.labels import renaming
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.core.settings import ModelName, Settings, Several, same_as, setting, several
from lengthwise.shortening.settings import Method, Patterns, ShortenChoices

Data = Any  # a path, a pattern, a URI, hf:NAME, a table in memory or a Ray dataset


def _joined(given: Any) -> Any:
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else given


def _label_map(given: Any) -> dict[str, str]:
    if isinstance(given, Mapping):
        return renaming(given)
    # A comma ends a pair only after its "=", so the model's label may hold one.
    values = [given] if isinstance(given, str) else given
    parts = [part for value in values for part in re.findall("[^=]*=[^,]*,?|[^=]+", str(value))]
    pairs = [part.strip(", ").partition("=") for part in parts if part.strip(", ")]
    if not all(old.strip() and new.strip() for old, _, new in pairs):
        raise ValueError("--label-map takes the model's label, =, and the data's: NEGATIVE=0,POSITIVE=1")
    return renaming({old.strip(): new.strip() for old, _, new in pairs})


def _lengths(given: Any) -> list[Any]:
    if not all(str(length).isdecimal() for length in several(given)):
        raise ValueError("--length-split takes a number of tokens, such as 80, or several: 40,80")
    return several(given)


class Showing(Settings):
    panel = "Running"

    quiet: bool = setting(False, "Show no progress or summary.", flags=("--quiet", "-q"))
    verbose: bool = setting(False, "Show Ray's logs and tracebacks.", flags=("--verbose", "-v"))


class Running(Showing):
    """Where a job runs. Left out, a pool's size follows the cluster."""

    panel = "Running"

    engine: Literal["auto", "local", "ray"] = setting(
        "auto", "local runs in this process. auto takes ray for a large input, several workers, or a cluster."
    )
    workers: int | None = setting(
        None, "How many workers.", shown="on Ray one a GPU, or else one a core", ge=1
    )
    gpus_per_worker: float | None = setting(
        None, "1, a fraction to share a GPU, or 0 to use none.", ge=0, le=1
    )
    address: str | None = setting(None, "A running Ray cluster.", shown="RAY_ADDRESS")


class ReadOptions(ReadSettings, Showing):
    """What every command has."""

    data: Data = setting(
        ..., "A file, folder, pattern or URI, or hf:NAME. See `inspect`.", metavar="IN", reads="data"
    )
    limit: int | None = setting(None, "Use only the first rows of IN.", ge=1)


class TextColumn(Settings):
    panel = "Columns"

    text_column: Annotated[str | None, BeforeValidator(_joined)] = setting(
        None, "The text. Several, as in title,content, are joined. Found when obvious.", repeats=True
    )


class TextColumns(TextColumn):
    panel = "Columns"

    pair_column: str | None = setting(None, "The second text of a pair.")


class LabelColumn(Settings):
    panel = "Columns"

    label_column: Annotated[str | None, BeforeValidator(_joined)] = setting(
        None,
        "The label, or a nested field such as meta.topic. Several, as in spam,urgent, each hold 0 or 1 for "
        "one label. Found when obvious.",
        repeats=True,
    )
    label_separator: str | None = setting(
        None,
        "What stands between a row's several labels, such as a comma, or none.",
        metavar="MARK",
        min_length=1,
    )
    empty_labels: Literal["skip", "keep"] | None = setting(
        None,
        "What an empty label or list means: skip leaves the row out, and keep says that no label applies.",
        metavar="skip|keep",
    )


class KeywordsColumn(Settings):
    panel = "Columns"

    keywords_column: str | None = setting(None, "Each row's keywords.")


class GroupColumn(Settings):
    panel = "Columns"

    group_column: str | None = setting(None, "Rows with one value here stay on one side of every split.")


class Labelled(TextColumns, LabelColumn, ReadOptions):
    """An input of labelled texts or pairs."""


class Writing(Settings):
    overwrite: bool = setting(False, "Replace an earlier output.")


def output(writes: str, metavar: str, help: str, default: Any = ...) -> Any:
    return setting(default, help, flags=("--output", "-o"), metavar=metavar, writes=writes)


class WritingRows(Writing):
    output: str | None = output(
        "rows", "OUT", "A .parquet, .csv, .tsv, .jsonl or .xlsx file, or a folder.", None
    )
    exact_cells: bool = setting(False, "Don't guard CSV and TSV cells that a spreadsheet would run.")


class AddingColumns(WritingRows):
    panel = "Columns"

    column_prefix: str = setting("", "Put before each added column's name.")


class Renaming(Settings):
    label_map: Annotated[dict[str, str] | None, BeforeValidator(_label_map)] = setting(
        None, "Rename the model's labels, as in NEGATIVE=0,POSITIVE=1.", metavar="OWN=DATA,..."
    )


class Classifying(Renaming):
    whole_text: bool = setting(False, "Don't apply the shortener that the model carries.")
    long_text: LongText | None = same_as(ClassifierChoices, "long_text", shown="as trained")
    half: bool | None = setting(None, "Predict in half precision.", shown="on a GPU")


class LengthSplit(Settings):
    panel = "Length bias"

    length_split: Annotated[Several[int] | None, BeforeValidator(_lengths)] = setting(
        None,
        "Rows up to this length look like the short class. Give one between each two classes.",
        metavar="TOKENS",
        shown="from the training rows",
    )
    short_class: Any = setting(None, "The class below --length-split.", metavar="LABEL", shown="the shortest")


class SavedShortener(Settings):
    panel = "Shortening"

    shortener: Any = setting(
        None, "A saved shortener, or a model that has one.", metavar="DIR", reads="model"
    )


class Scoring(Settings):
    panel = "Shortening"

    scorer_model: ModelName | None = same_as(ShortenChoices, "model", shown="BERT base")
    paper: bool = same_as(ShortenChoices, "paper", False)


class Training(TrainSettings):
    panel = "Training"

    preset: str | None = setting(
        None, f"A paper's settings: {', '.join(PRESETS)}.", shown="imdb with --paper"
    )

    @property
    def preset_name(self) -> str | None:
        return "imdb" if self.preset is None and getattr(self, "paper", False) else self.preset

    def train_settings(self) -> TrainSettings:
        return TrainSettings.from_preset(self.preset_name, **self.given(TrainSettings))


class ShorteningFirst(SavedShortener):
    panel = "Shortening"

    shorten: Method | None = setting(None, "Train on text shortened by this method.", metavar="METHOD")
    keep: float | None = same_as(ShortenChoices, "keep")
    max_tokens: int | None = same_as(ShortenChoices, "max_tokens")
    layer: int | None = same_as(ShortenChoices, "layer")
    protect: Patterns = same_as(ShortenChoices, "protect", ())
    lowest: bool = same_as(ShortenChoices, "lowest", False)


class ClassifierOptions(ClassifierChoices, Training, Scoring, ShorteningFirst, LengthSplit, Running):
    """What `train` and `Classifier` both take."""


class Validating(Settings):
    validation: Data = setting(None, "Validation rows.", metavar="FILE", shown="a share of IN", reads="data")


class Testing(Validating):
    test: Data = setting(None, "Labelled rows to judge on, never to choose by.", metavar="FILE", reads="data")


class Checkpoints(Writing):
    checkpoint_steps: int = setting(CHECKPOINT_STEPS, "Steps between checkpoints.", ge=1)


class Comparing(Writing, Testing, Training, Labelled, Running):
    output: str = output("comparison", "DIR", "A folder for results.json, plot.png and report.html.")


class ComparingSeeds(Comparing, GroupColumn):
    test: Data = same_as(Testing, "test", ...)
    seeds: int = setting(1, "How many times to train each variant.", ge=1)

    @property
    def seed_range(self) -> range:
        return range(self.seed, self.seed + self.seeds)


class ComparingVariants(ComparingSeeds, ObjectiveSettings):
    """A comparison that leaves class weights and the metric to the user."""
