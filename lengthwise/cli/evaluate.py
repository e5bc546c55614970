from lengthwise.cli import options as o
from lengthwise.reports.figures import with_interval

EXAMPLES = o.examples(
    "evaluate model test.csv",
    "evaluate model test.csv --whole-text --json",
    "evaluate distilbert/distilbert-base-uncased-finetuned-sst-2-english test.csv "
    "--label-map NEGATIVE=0,POSITIVE=1",
)


def evaluate(
    model: o.Classifier,
    source: o.Input,
    whole_text: o.WholeText = False,
    label_map: o.LabelMap = None,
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
    """Judge a classifier on labelled texts: accuracy with its 95% interval, and macro-F1."""
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        from lengthwise.cli.inputs import LabelledFiles, parse_label_map
        from lengthwise.core.settings import Resources
        from lengthwise.methods.classifying.description import Description
        from lengthwise.pipelines.labelled import Named
        from lengthwise.pipelines.predicting import evaluate_source

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        files = LabelledFiles([source], limit, Named(text_column, pair_column, label_column))
        run.progress.step("Loading the model")
        description = Description.load(model, whole_text, parse_label_map(label_map))
        run.connect()
        (rows,) = filter(None, files.sources())
        result = run.result = evaluate_source(rows, description, half, resources, run.progress)

        measures = ("precision", "recall", "f1")
        run.table = [["label", "rows", "precision", "recall", "F1"]] + [
            [label, f"{scores['rows']:,}", *(f"{scores[name]:.1%}" for name in measures)]
            for label, scores in result["classes"].items()
        ]
        run.answer = [
            f"Accuracy: {with_interval(result['accuracy'], result['accuracy_interval'])} "
            f"on {result['rows']:,} rows of {'shortened' if result['shortened'] else 'whole'} text",
            f"Macro-F1: {result['macro_f1']:.1%}",
        ]
