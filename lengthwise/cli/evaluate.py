from typing import Annotated

from typer import Argument, Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files
from lengthwise.core.errors import UsageError

EXAMPLES = o.examples(
    "evaluate model test.csv",
    "evaluate distilbert/distilbert-base-uncased-finetuned-sst-2-english test.csv "
    "--label-map NEGATIVE=0,POSITIVE=1",
    "evaluate predictions.csv --prediction-column prediction --length-split 80",
)


@reads_files
def evaluate(
    reading: ReadFlags,
    names: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] IN",
            help="A folder from `train` or any Hugging Face text classifier, and a file of labelled rows.",
        ),
    ],
    prediction_column: Annotated[
        str | None,
        Option(help="Judge these predictions. MODEL then only lends its tokenizer and length split."),
    ] = None,
    model: Annotated[str | None, Option(help="Another way to give MODEL.")] = None,
    whole_text: o.WholeText = False,
    label_map: o.LabelMap = None,
    length_split: o.LengthSplit = None,
    short_class: o.ShortClass = None,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    limit: o.Limit = None,
    half: o.Half = False,
    workers: o.Workers = None,
    gpus_per_worker: o.GpusPerWorker = None,
    address: o.Address = None,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Judge a classifier: accuracy with its 95% interval, macro-F1, and reliance on length."""
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        *models, source = names if model is None else [model, *names]
        if len(models) > 1:
            raise UsageError("Give one MODEL and one file, as in: lengthwise evaluate model test.csv")

        from lengthwise.cli.inputs import LabelledFiles, parse_label_map
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named
        from lengthwise.pipelines.evaluating import Evaluation, evaluate_source
        from lengthwise.reports.evaluation import class_table, evaluation_lines

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        run.progress.step("Loading the model")
        evaluation = Evaluation.prepare(
            models[0] if models else None,
            prediction_column,
            whole_text,
            parse_label_map(label_map),
            o.lengths(length_split),
            short_class,
        )
        files = LabelledFiles(
            run,
            reading.preferring("test"),
            [source],
            limit,
            Named(text_column, pair_column, label_column, prediction_column),
        )
        evaluation.check_columns(files.first.schema.names)
        run.connect()
        run.result = evaluate_source(files.first_source(), evaluation, half, resources, run.progress)
        run.table, run.answer = class_table(run.result), evaluation_lines(run.result)
