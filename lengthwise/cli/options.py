"""Options that several commands share. Nothing here may be slow to import: `--help` waits for it."""

from typing import Annotated, Any

import typer
from typer import Option

from lengthwise.core.errors import UsageError

_COLUMNS, _RUNNING, _SHORTENING, _TRAINING = "Columns", "Running", "Shortening", "Training"
_BIAS = "Length bias"

_INPUT = typer.Argument(metavar="IN", help="A file, folder, pattern or URI, or hf:NAME. See `inspect`.")
Input = Annotated[str, _INPUT]
OptionalInput = Annotated[str | None, _INPUT]
RowOutput = Annotated[
    str | None,
    Option(
        "--output", "-o", metavar="OUT", help="A .parquet, .csv, .tsv, .jsonl or .xlsx file, or a folder."
    ),
]

KeywordsColumn = Annotated[str | None, Option(help="Each row's keywords.", rich_help_panel=_COLUMNS)]
TextColumn = str | None  # `reads_files` describes it, and joins several
PairColumn = Annotated[str | None, Option(help="The second text of a pair.", rich_help_panel=_COLUMNS)]
LabelColumn = Annotated[str | None, Option(help="The label. Found when obvious.", rich_help_panel=_COLUMNS)]
ColumnPrefix = Annotated[str, Option(help="Put before each added column's name.", rich_help_panel=_COLUMNS)]

Keep = Annotated[
    float | None,
    Option(help="Share of each text's tokens to keep.", show_default="0.5", rich_help_panel=_SHORTENING),
]
MaxTokens = Annotated[
    int | None, Option(help="A fixed budget, in place of --keep.", rich_help_panel=_SHORTENING)
]
Layer = Annotated[
    int | None,
    Option(
        help="Whose attention scores; 1 is by far the fastest.", show_default="1", rich_help_panel=_SHORTENING
    ),
]
Protect = Annotated[
    list[str] | None,
    Option(
        metavar="REGEX", help="Always keep the words that match. Repeatable.", rich_help_panel=_SHORTENING
    ),
]
Paper = Annotated[
    bool,
    Option(
        "--paper",
        help="The paper's way: word pieces, first 512 tokens, no protections.",
        rich_help_panel=_SHORTENING,
    ),
]
Lowest = Annotated[
    bool, Option("--lowest", help="Keep the lowest scores, as a control.", rich_help_panel=_SHORTENING)
]
SavedShortener = Annotated[
    str | None,
    Option(
        "--shortener",
        metavar="DIR",
        help="A saved shortener, or a model that has one.",
        rich_help_panel=_SHORTENING,
    ),
]
ScorerModel = Annotated[
    str | None,
    Option(help="The model that scores the words.", show_default="BERT base", rich_help_panel=_SHORTENING),
]

Classifier = Annotated[
    str, typer.Argument(metavar="MODEL", help="A folder from `train`, or any Hugging Face text classifier.")
]
WholeText = Annotated[bool, Option("--whole-text", help="Don't apply the shortener that the model carries.")]
LabelMap = Annotated[
    list[str] | None,
    Option(metavar="OWN=DATA,...", help="Rename the model's labels, as in NEGATIVE=0,POSITIVE=1."),
]

TokenizerModel = Annotated[
    str | None,
    Option("--model", help="The model in whose tokens lengths are counted.", show_default="BERT base"),
]
LengthSplit = Annotated[
    list[str] | None,
    Option(
        metavar="TOKENS",
        help="Rows up to this length look like the short class. Give one between each two classes.",
        show_default="from the training rows",
        rich_help_panel=_BIAS,
    ),
]
ShortClass = Annotated[
    str | None,
    Option(
        metavar="LABEL",
        help="The class below --length-split.",
        show_default="the shortest",
        rich_help_panel=_BIAS,
    ),
]
FillModel = Annotated[
    str | None,
    Option(help="For mlm: the model that fills masks.", show_default="RoBERTa base", rich_help_panel=_BIAS),
]
Rounds = Annotated[int, Option(help="For mlm: how many times over to edit.", rich_help_panel=_BIAS)]
Replace = Annotated[
    bool,
    Option(
        "--replace", help="For mlm: keep the last edit alone, without the original.", rich_help_panel=_BIAS
    ),
]

ModelOutput = Annotated[str, Option("--output", "-o", metavar="MODEL", help="The model's folder.")]
CheckpointSteps = Annotated[int, Option(min=1, help="Steps between checkpoints.")]
Test = Annotated[
    str | None, Option(metavar="FILE", help="Labelled rows to judge on, and never to choose by.")
]
NeededTest = Annotated[
    str, Option("--test", metavar="FILE", help="Labelled rows to judge on, never to choose by.")
]
ComparisonOutput = Annotated[
    str, Option("--output", "-o", metavar="DIR", help="A folder for results.json, plot.png and report.html.")
]
Seeds = Annotated[int, Option(help="How many times to train each variant.")]
Validation = Annotated[
    str | None, Option(metavar="FILE", help="Validation rows.", show_default="a share of IN")
]
Model = Annotated[
    str | None, Option(help="The encoder to fine-tune.", show_default="BERT base", rich_help_panel=_TRAINING)
]
Preset = Annotated[
    str | None, Option(help="A paper's settings: imdb, arxiv, amazon or yelp.", rich_help_panel=_TRAINING)
]
Epochs = Annotated[
    int | None, Option(help="Passes over the rows.", show_default="2", rich_help_panel=_TRAINING)
]
LearningRate = Annotated[
    float | None,
    Option(help="The peak rate.", show_default="4e-5 x 768 / model width", rich_help_panel=_TRAINING),
]
BatchSize = Annotated[
    int | None, Option(help="Rows a step, over all workers.", show_default="32", rich_help_panel=_TRAINING)
]
WeightDecay = Annotated[float | None, Option(help="AdamW's.", show_default="0.01", rich_help_panel=_TRAINING)]
Warmup = Annotated[
    float | None,
    Option(help="A share of the steps, or a number.", show_default="0.1", rich_help_panel=_TRAINING),
]
MaxLength = Annotated[
    int | None,
    Option(help="Tokens that the classifier reads.", show_default="512", rich_help_panel=_TRAINING),
]
ValidationShare = Annotated[
    float | None, Option(help="Share of IN to hold out.", show_default="0.1", rich_help_panel=_TRAINING)
]
MixedPrecision = Annotated[
    bool | None,
    Option("--half/--no-half", help="Mixed precision.", show_default="on GPUs", rich_help_panel=_TRAINING),
]

Limit = Annotated[int | None, Option(min=1, help="Use only the first rows of IN.", rich_help_panel=_RUNNING)]
Seed = Annotated[
    int | None, Option(help="Decides every random choice.", show_default="0", rich_help_panel=_RUNNING)
]
Half = Annotated[bool, Option("--half", help="Run models in half precision.", rich_help_panel=_RUNNING)]
Workers = Annotated[
    int | None,
    Option(help="How many workers.", show_default="one a GPU, or else one a core", rich_help_panel=_RUNNING),
]
GpusPerWorker = Annotated[
    float | None, Option(help="1, a fraction to share a GPU, or 0 to use none.", rich_help_panel=_RUNNING)
]
Address = Annotated[
    str | None,
    Option(
        help="A running Ray cluster.",
        show_default="RAY_ADDRESS, or else an embedded Ray",
        rich_help_panel=_RUNNING,
    ),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an earlier output.", rich_help_panel=_RUNNING)
]
Quiet = Annotated[
    bool, Option("--quiet", "-q", help="Show no progress or summary.", rich_help_panel=_RUNNING)
]
Verbose = Annotated[
    bool, Option("--verbose", "-v", help="Show Ray's logs and tracebacks.", rich_help_panel=_RUNNING)
]
Json = Annotated[
    bool, Option("--json", help="Print the result as one JSON object.", rich_help_panel=_RUNNING)
]


def examples(*commands: str) -> str:
    return "Examples:\n\n" + "\n\n".join(f"lengthwise {command}" for command in commands)


def training_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that say how to train. --paper implies its paper's preset."""
    names = "model epochs learning_rate batch_size weight_decay warmup max_length validation_share seed half"
    preset = arguments.get("preset") or ("imdb" if arguments.get("paper") else None)
    return {"preset": preset} | {name: arguments[name] for name in names.split()}


def split(values: list[str] | None) -> list[str]:
    """An option that can be repeated, or given once with commas."""
    return [part.strip() for value in values or [] for part in value.split(",") if part.strip()]


def lengths(values: list[str] | None) -> list[int] | None:
    try:
        return [int(value) for value in split(values)] or None
    except ValueError:
        raise UsageError("--length-split takes a number of tokens, such as 80, or several: 40,80") from None


def shares(values: list[str] | None) -> list[float]:
    try:
        return [float(value) for value in split(values)]
    except ValueError:
        raise UsageError("--keep takes shares, such as 0.5,0.1") from None
