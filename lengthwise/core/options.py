"""The groups of options that several commands share."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from lengthwise.core.reading_settings import ReadSettings
from lengthwise.core.settings import Settings, setting

Data = Any  # a path, a pattern, a URI, hf:NAME, a table in memory or a Ray dataset


def _joined(given: Any) -> Any:
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else given


class VerbosityOptions(Settings):
    panel = "Running"

    quiet: bool = setting(False, "Show no progress or summary.", flags=("--quiet", "-q"))
    verbose: bool = setting(False, "Show Ray's logs and tracebacks.", flags=("--verbose", "-v"))


class EngineOptions(VerbosityOptions):
    """Where a job runs. By default, the number of workers depends on the size of the cluster."""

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


class ReadOptions(ReadSettings, VerbosityOptions):
    """The input options that every command has."""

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


class LabelledOptions(TextColumns, LabelColumn, ReadOptions):
    """An input of labelled texts or pairs."""


class OverwriteOption(Settings):
    overwrite: bool = setting(False, "Replace an earlier output.")


def output(writes: str, metavar: str, help: str, default: Any = ...) -> Any:
    return setting(default, help, flags=("--output", "-o"), metavar=metavar, writes=writes)


class RowOutputOptions(OverwriteOption):
    output: str | None = output(
        "rows",
        "OUT",
        "A .parquet, .csv, .tsv, .jsonl or .xlsx file, or a folder. Add .gz or .zst to compress text.",
        None,
    )
    exact_cells: bool = setting(False, "Don't escape CSV and TSV cells that look like formulas.")


class MirrorOption(Settings):
    mirror: bool = setting(
        False, "Make OUT a folder with a file for each input file, of the same name, format and compression."
    )


class AddedColumnOptions(RowOutputOptions):
    panel = "Columns"

    column_prefix: str = setting("", "Put before each added column's name.")


class ValidationOption(Settings):
    validation: Data = setting(None, "Validation rows.", metavar="FILE", shown="a share of IN", reads="data")


class HeldOutOptions(ValidationOption):
    test: Data = setting(
        None, "Labelled rows to evaluate on. They affect no choice.", metavar="FILE", reads="data"
    )
