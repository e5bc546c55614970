"""The classifier's commands and their options. Nothing here may be slow to import."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from lengthwise.classification.settings import (
    STAGES,
    ClassifierChoices,
    ClassifierOptions,
    InferenceOptions,
    LabelName,
    TaskOption,
)
from lengthwise.core import options as o
from lengthwise.core.command_base import Command
from lengthwise.core.settings import MINILM, ModelName, Several, same_as, setting
from lengthwise.length_bias.settings import LengthSplitOptions
from lengthwise.networks.settings import CheckpointOptions

_CLASSIFIER = "A folder from `train` or `export`, or any Hugging Face text classifier."
_TRANSFORMER_OPTIONS = {*STAGES["transformer"], "model", "shorten", "shortener"}
_CASCADE_OPTIONS = {*STAGES["embeddings"], "budget"}


def _one_or_more(given: Any) -> Any:
    """Wrap a single label in a list. A label may contain a comma, so only the model can split a string."""
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


class Train(
    Command,
    TaskOption,
    CheckpointOptions,
    o.HeldOutOptions,
    ClassifierOptions,
    o.GroupColumn,
    o.LabelledOptions,
):
    """Train a classifier. By default it is a cascade, which keeps only the stages that help.

    A list in the label column gives a row several labels, and scores such as 3.7 give a regressor. Rows
    without a label are left out. Repeat an interrupted command to continue it.
    """

    job = "classification.jobs.train"
    examples = (
        "train.csv -o model --test test.csv",
        "train.csv -o model --linear",
        "train.csv -o model --stages linear,transformer --model FacebookAI/roberta-base --budget 0.1",
        "train.csv -o model --linear --min-precision 0.95",
        "intents.csv -o model --stages linear,embeddings --reject-rate 0.05",
        "grades.csv -o model --linear --task regression",
        "train.csv -o model --shorten guided --keep 0.1",
        "abstracts.parquet -o model --preset arxiv",
    )
    output: str = o.output("classifier", "MODEL", "The model's folder.")
    weight_column: str | None = setting(None, "How much each training row counts.")

    @model_validator(mode="before")
    @classmethod
    def _with_default_stages(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Choose the cascade by default, or the transformer alone if only its options are given."""
        if given.get("linear") or given.get("stages") or "cascade" in given:
            return given
        named = {name for name, value in given.items() if value is not False}
        if named.isdisjoint(_TRANSFORMER_OPTIONS) or not named.isdisjoint(_CASCADE_OPTIONS):
            return given | {"cascade": True}
        return given


class Predict(
    Command,
    InferenceOptions,
    o.MirrorOption,
    o.AddedColumnOptions,
    o.TextColumns,
    o.ReadOptions,
    o.EngineOptions,
):
    """Classify texts. Adds prediction and score, and for a cascade answered_by."""

    job = "classification.jobs.predict"
    examples = (
        "model new.csv -o predictions.csv",
        'model --text "The plot was thin, but the acting was superb."',
        "model new.csv -o predictions.jsonl --explain --top 3",
        "model corpus.parquet -o spam.parquet --only spam --min-score 0.9",
        "scorer shards -o kept --keep-top 0.2 --rejected dropped --mirror",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english new.csv -o predictions.csv",
    )
    arguments = ("model", "data")
    model: ModelName = setting(..., _CLASSIFIER, metavar="MODEL", reads="model")
    data: o.Data = same_as(o.ReadOptions, "data", shown="")
    text: str | None = setting(None, "Classify this one text, and print the answer.")
    pair: str | None = setting(None, "The second text, for a model of pairs.", metavar="TEXT")
    all_scores: bool = setting(False, "Add scores: every label's probability.")
    explain: bool = setting(False, "Add answered_by, and evidence: the clauses that decided.")
    top: int | None = setting(None, "Add top_labels and top_scores: the N likeliest labels.", ge=1)
    only: Annotated[tuple[Any, ...], BeforeValidator(_one_or_more)] = setting(
        (), "Write only the rows with this prediction.", metavar="LABEL,...", shown=""
    )
    min_score: float | None = setting(
        None, "Write only the rows with at least this score, or a regressor's prediction."
    )
    keep_top: float | None = setting(
        None,
        "Write only this share of all rows: those with the highest predictions.",
        metavar="SHARE",
        gt=0,
        le=1,
    )
    by: LabelName = setting(
        None, "For a classifier, the label whose probability --keep-top ranks by.", metavar="LABEL"
    )
    rejected: str | None = setting(
        None, "Write the rows that the filters drop here.", metavar="OUT", writes="rows"
    )
    fail_on_drift: bool = setting(
        False, "Exit with status 3 if the rows clearly differ from the model's held-out rows."
    )


class Evaluate(
    Command,
    TaskOption,
    InferenceOptions,
    LengthSplitOptions,
    o.OverwriteOption,
    o.LabelledOptions,
    o.EngineOptions,
):
    """Evaluate a classifier: accuracy with its 95% interval, macro-F1 and the most confused classes.

    A regressor gets RMSE, MAE and Spearman's correlation.
    """

    job = "classification.jobs.evaluate"
    only_evaluates = True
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
        "Evaluate the predictions in this column. An empty cell is an abstention. "
        "Only MODEL's tokenizer and length split are used.",
    )
    out_of_scope_label: LabelName = same_as(ClassifierChoices, "out_of_scope_label", shown="as trained")
    report: str | None = setting(
        None,
        "Write a page with a judgement, the worst mistakes and plots.",
        metavar="FILE.html",
        writes="report",
    )


class CheckLabels(
    Command, TaskOption, o.AddedColumnOptions, o.GroupColumn, o.LabelledOptions, o.EngineOptions
):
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
        "The stages whose scores are combined. linear alone is quick.",
        metavar="STAGE,...",
        min_length=1,
    )
    embedding_model: ModelName = same_as(ClassifierChoices, "embedding_model", MINILM)


class Export(Command, o.OverwriteOption, o.TextColumns, o.ReadOptions):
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
