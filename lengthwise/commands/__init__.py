"""The batch commands and their options. Nothing here may be slow to import: `--help` waits for it.

A class's docstring is its command's help, and its `job` names the module in `jobs` whose `run` does the work.
"""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from lengthwise.classification.settings import STAGES, ClassifierChoices, TrainSettings
from lengthwise.compare.commands import CompareAugmentation, CompareLayers, CompareRemedies, CompareShortening
from lengthwise.core import options as o
from lengthwise.core.command_base import Command
from lengthwise.core.settings import MINILM, ModelName, Several, same_as, setting
from lengthwise.generation.augment_settings import AugmentSettings, SamplingName
from lengthwise.generation.settings import GeneratorSettings, Prompts, Sampling
from lengthwise.length_bias.settings import AuditSettings, RebalanceSettings, SkewSettings
from lengthwise.shortening.settings import ShortenChoices

_CLASSIFIER = "A folder from `train` or `export`, or any Hugging Face text classifier."
_KEYWORD_SHARE = "Share of each text's tokens that become keywords."
_OF_A_TRANSFORMER = {*STAGES["transformer"], "model", "shorten", "shortener"}
_OF_A_CASCADE = {*STAGES["embeddings"], "budget"}


def _one_or_more(given: Any) -> Any:
    """A label may hold a comma, so only the model can tell where to split a string."""
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


class Shorten(Command, ShortenChoices, o.SavedShortener, o.AddingColumns, o.Labelled, o.Running):
    """Shorten texts to the words that matter. Adds short_text, tokens_in and tokens_out."""

    job = "shortening.job"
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
    save_shortener: str | None = setting(None, "Save it for --shortener.", metavar="DIR", writes="shortener")
    spans: bool = setting(False, "Add each kept word's place in the source.")


class Inspect(Command, o.Labelled):
    """Show how an input is read: its format, columns, rows and labels."""

    job = "jobs.inspect"
    examples = (
        "reviews.csv",
        "export.txt --delimiter ';' --encoding cp1252 --no-header",
        "hf:stanfordnlp/imdb --split test",
    )
    show: int = setting(3, "How many rows to show.", ge=0)


class Train(Command, o.Checkpoints, o.Testing, o.ClassifierOptions, o.GroupColumn, o.Labelled):
    """Train a classifier. By default it is a cascade, which keeps only the stages that help.

    A list in the label column gives a row several labels. Repeat an interrupted command to continue it.
    """

    job = "classification.jobs.train"
    examples = (
        "train.csv -o model --test test.csv",
        "train.csv -o model --linear",
        "train.csv -o model --stages linear,transformer --model FacebookAI/roberta-base --budget 0.1",
        "train.csv -o model --linear --min-precision 0.95",
        "train.csv -o model --shorten guided --keep 0.1",
        "abstracts.parquet -o model --preset arxiv",
    )
    output: str = o.output("classifier", "MODEL", "The model's folder.")
    weight_column: str | None = setting(None, "How much each training row counts.")

    @model_validator(mode="before")
    @classmethod
    def _with_default_stages(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The default is the cascade. A transformer's options alone ask for that transformer alone."""
        if given.get("linear") or given.get("stages") or "cascade" in given:
            return given
        named = {name for name, value in given.items() if value is not False}
        if named.isdisjoint(_OF_A_TRANSFORMER) or not named.isdisjoint(_OF_A_CASCADE):
            return given | {"cascade": True}
        return given


class Predict(Command, o.Classifying, o.AddingColumns, o.TextColumns, o.ReadOptions, o.Running):
    """Classify texts. Adds prediction and score, and for a cascade answered_by."""

    job = "classification.jobs.predict"
    examples = (
        "model new.csv -o predictions.csv",
        'model --text "The plot was thin, but the acting was superb."',
        "model new.csv -o predictions.jsonl --explain --top 3",
        "model corpus.parquet -o spam.parquet --only spam --min-score 0.9",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english new.csv -o predictions.csv",
    )
    arguments = ("model", "data")
    model: ModelName = setting(..., _CLASSIFIER, metavar="MODEL", reads="model")
    data: o.Data = same_as(o.ReadOptions, "data", shown="")
    text: str | None = setting(None, "Classify this one text, and print the answer.")
    pair: str | None = setting(None, "The second text, for a model of pairs.", metavar="TEXT")
    all_scores: bool = setting(False, "Add scores: every label's probability.")
    explain: bool = setting(False, "Add answered_by, and evidence: the clauses that decided.")
    top: int | None = setting(None, "Add top_labels and top_scores: so many of the likeliest.", ge=1)
    only: Annotated[tuple[Any, ...], BeforeValidator(_one_or_more)] = setting(
        (), "Write only the rows with this prediction.", metavar="LABEL,...", shown=""
    )
    min_score: float | None = setting(
        None, "Write only the rows whose prediction has this score.", ge=0, le=1
    )


class Evaluate(Command, o.Classifying, o.LengthSplit, o.Writing, o.Labelled, o.Running):
    """Evaluate a classifier: accuracy with its 95% interval, macro-F1 and the most confused classes."""

    job = "classification.jobs.evaluate"
    examples = (
        "model test.csv",
        "model test.csv --report evaluation.html",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english test.csv "
        "--label-map NEGATIVE=0,POSITIVE=1",
        "predictions.csv --prediction-column prediction --length-split 80",
    )
    model: ModelName | None = setting(None, _CLASSIFIER, metavar="MODEL", reads="model")
    prediction_column: str | None = setting(
        None,
        "Judge these predictions; an empty one abstains. MODEL only lends its tokenizer and length split.",
    )
    report: str | None = setting(
        None, "Write a page with the confusion matrix and plots.", metavar="FILE.html", writes="report"
    )


class CheckLabels(Command, o.AddingColumns, o.GroupColumn, o.Labelled, o.Running):
    """Find labels that are likely to be wrong. Adds label_score and suggested_label.

    The score is the label's probability, from models that saw neither the row nor its copies.
    """

    job = "classification.jobs.check_labels"
    examples = (
        "train.csv -o checked.csv",
        "corpus.parquet -o checked.parquet --stages linear --group-column customer",
    )
    stages: Several[str] = setting(
        ("linear", "embeddings"),
        "The models to mix. linear alone is quick.",
        metavar="STAGE,...",
        min_length=1,
    )
    embedding_model: ModelName = same_as(ClassifierChoices, "embedding_model", MINILM)


class Export(Command, o.Writing, o.TextColumns, o.ReadOptions):
    """Write a classifier as ONNX with int8 weights, which predicts faster on a CPU and needs no torch.

    Given rows, it checks its answers on them against the source model's.
    """

    job = "classification.jobs.export"
    examples = ("model -o exported", "model validation.csv -o exported")
    arguments = ("model", "data")
    model: ModelName = setting(
        ..., "A folder from `train`, or any Hugging Face text classifier.", metavar="MODEL", reads="model"
    )
    data: o.Data = setting(None, "Real rows to check it on.", metavar="IN", reads="data")
    limit: int | None = same_as(o.ReadOptions, "limit", 1000)
    output: str = o.output("classifier", "DIR", "The exported model's folder.")


class Audit(Command, AuditSettings, o.Writing, o.Labelled, o.Running):
    """Check whether the length of a text gives its label away, and what that costs."""

    job = "length_bias.jobs.audit"
    examples = (
        "train.csv",
        "train.csv --model FacebookAI/roberta-base --report audit.html",
        "train.csv --fail-on-bias --quiet",
    )
    report: str | None = setting(None, "Write a page with the plots.", metavar="FILE.html", writes="report")
    fail_on_bias: bool = setting(False, "Exit with status 3 if the verdict is biased.")


class Skew(Command, SkewSettings, o.WritingRows, o.Labelled, o.Running):
    """Inject length bias by dropping rows, to test a model or a remedy."""

    job = "length_bias.jobs.skew"
    examples = (
        "train.csv -o skewed.csv --overlap 0.5",
        "train.csv -o skewed.csv --lower 60 --upper 125 --model FacebookAI/roberta-base",
    )


class Rebalance(Command, RebalanceSettings, o.AddingColumns, o.Labelled, o.Running):
    """Remove length bias from training rows. May rewrite the text. Adds source_row and edit.

    Set test rows aside first: they should stay as they are.
    """

    job = "length_bias.jobs.rebalance"
    examples = (
        "train.csv -o balanced.csv",
        "train.csv -o balanced.csv --method ends --seed 1",
        "complaints.csv -o balanced.csv --method evidence",
        "train.csv -o weighted.csv --method reweight",
        "train.csv -o balanced.csv --method mlm --rounds 2 --replace",
    )


class _SingleTexts(o.TextColumn, o.LabelColumn, o.ReadOptions, o.Running):
    """A generator knows no pairs."""


class TrainGenerator(
    Command, o.Checkpoints, o.Validating, GeneratorSettings, o.SavedShortener, o.Scoring, _SingleTexts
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


class Generate(Command, Sampling, o.AddingColumns, o.KeywordsColumn, _SingleTexts):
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
    half: bool | None = same_as(o.Classifying, "half", help="Write in half precision.")


class Augment(Command, AugmentSettings, o.AddingColumns, o.GroupColumn, _SingleTexts):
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


class _Rating(o.Writing):
    panel = "Blind rating"

    rating_sheet: str | None = setting(
        None, "Write a sheet for raters, and its key.", metavar="XLSX", writes="rating-sheet"
    )
    rating_texts: int = setting(50, "How many texts of each source it holds.", ge=1)
    ratings: Any = setting(None, "A filled sheet. Repeatable.", metavar="XLSX", repeats=True, reads="file")
    rating_key: str | None = setting(None, "The key.", shown="beside the sheet", reads="file")


class EvaluateGenerated(Command, o.Renaming, _Rating, o.KeywordsColumn, _SingleTexts):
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
        None, "Judges whether each text has its label.", metavar="MODEL", reads="model"
    )
    train: o.Data = setting(None, "Its training rows, to look for copies of.", metavar="FILE", reads="data")
    bertscore: bool = setting(True, "Compute BERTScore, the slowest of the measures.")
    model: ModelName | None = setting(None, "BERTScore's model.", shown="BERT base", reads="model")
    layer: int | None = setting(None, "Its layer.", shown="bert-score's choice")
    seed: int = same_as(ShortenChoices, "seed", 0)


# By the name of the Python function.
COMMANDS: dict[str, type[Command]] = {
    "shorten": Shorten,
    "inspect": Inspect,
    "train": Train,
    "predict": Predict,
    "evaluate": Evaluate,
    "check_labels": CheckLabels,
    "export": Export,
    "audit": Audit,
    "skew": Skew,
    "rebalance": Rebalance,
    "train_generator": TrainGenerator,
    "generate": Generate,
    "augment": Augment,
    "evaluate_generated": EvaluateGenerated,
    "compare_shortening": CompareShortening,
    "compare_layers": CompareLayers,
    "compare_remedies": CompareRemedies,
    "compare_augmentation": CompareAugmentation,
}
