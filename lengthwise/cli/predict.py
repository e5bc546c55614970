from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files
from lengthwise.core.errors import UsageError

EXAMPLES = o.examples(
    "predict model new.csv -o predictions.csv",
    "predict distilbert/distilbert-base-uncased-finetuned-sst-2-english new.csv -o predictions.csv",
)


@reads_files
def predict(
    reading: ReadFlags,
    model: o.Classifier,
    source: o.Input,
    output: o.RowOutput = None,
    whole_text: o.WholeText = False,
    label_map: o.LabelMap = None,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    column_prefix: o.ColumnPrefix = "",
    limit: o.Limit = None,
    half: o.Half = False,
    workers: o.Workers = None,
    gpus_per_worker: o.GpusPerWorker = None,
    address: o.Address = None,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Classify texts. Adds prediction and score."""
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        if output is None:
            raise UsageError("Say where to write the predictions, with -o OUT.")

        from lengthwise.cli.inputs import open_corpus, parse_label_map
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named
        from lengthwise.corpus.writer import Output
        from lengthwise.methods.classifying.description import Description
        from lengthwise.pipelines.chunked import run_to_output
        from lengthwise.pipelines.predicting import predict_job

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        corpus = open_corpus(run, reading, source, limit)
        columns = Named(text_column, pair_column).completed(corpus, run.progress).texts_in(corpus.schema)
        target = Output(output, corpus.paths, overwrite)
        run.progress.step("Loading the model")
        description = Description.load(model, whole_text, parse_label_map(label_map))
        job = predict_job(corpus.schema, description, columns, column_prefix, half)
        run.connect()
        finished = run_to_output(corpus, job, target, resources, run.progress, "Classifying")

        counts = {label: finished.totals[f"prediction {label}"] for label in description.labels}
        rows, shortened = finished.totals["rows"], description.recipe is not None
        run.result = {
            "output": output,
            "rows": rows,
            "predictions": counts,
            "shortened": shortened,
            "seconds": finished.seconds,
        }
        run.table = [
            ["prediction", "rows"],
            *([label, f"{count:,}"] for label, count in counts.items() if count),
        ]
        how = ", classified by their shortened text" if shortened else ""
        run.summary = [f"Wrote {rows:,} rows to {output}{how} ({finished.seconds:.1f} s)"]
