from typing import Annotated

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files
from lengthwise.core.errors import UsageError

EXAMPLES = o.examples(
    "rebalance train.csv -o balanced.csv",
    "rebalance train.csv -o balanced.csv --method windows --seed 1",
    "rebalance train.csv -o balanced.csv --method mlm --rounds 2 --replace",
)


@reads_files
def rebalance(
    reading: ReadFlags,
    source: o.Input,
    output: o.RowOutput = None,
    method: Annotated[
        str,
        Option(
            help="overlap keeps the lengths that the classes share; windows cuts like lengths from every "
            "class; mlm lengthens and shortens by filling masks; auto chooses from the audit."
        ),
    ] = "auto",
    model: Annotated[
        str | None,
        Option(
            help="The model in whose tokens lengths are counted, and the default --fill-model.",
            show_default="BERT base; RoBERTa base for mlm",
        ),
    ] = None,
    fill_model: o.FillModel = None,
    rounds: o.Rounds = 1,
    replace: o.Replace = False,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    column_prefix: o.ColumnPrefix = "",
    limit: o.Limit = None,
    seed: o.Seed = None,
    half: o.Half = False,
    workers: o.Workers = None,
    gpus_per_worker: o.GpusPerWorker = None,
    address: o.Address = None,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Remove length bias from training rows. Rewrites the text, and adds source_row and edit.

    Set test rows aside first: they should stay as they are.
    """
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        if output is None:
            raise UsageError("Say where to write the rebalanced rows, with -o OUT.")

        from lengthwise.cli.inputs import LabelledFiles
        from lengthwise.core.remedy_settings import RebalanceSettings
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named
        from lengthwise.corpus.writer import Output
        from lengthwise.methods.remedies.plan import Plan, filling_tokenizer
        from lengthwise.methods.tokenizer import Tokenizer
        from lengthwise.pipelines.auditing import measure_labelled
        from lengthwise.pipelines.rebalancing import check_added_columns, rebalance_corpus
        from lengthwise.reports.lengths import before_and_after

        settings = RebalanceSettings.of(
            method=method,
            model=model,
            fill_model=fill_model,
            rounds=rounds,
            replace=replace,
            seed=seed,
            half=half,
        )
        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        files = LabelledFiles(run, reading, [source], limit, Named(text_column, pair_column, label_column))
        check_added_columns(files.first.schema, column_prefix)
        target = Output(output, files.paths, overwrite)
        run.progress.step("Loading the model")
        tokenizer, filling = Tokenizer.load(settings.measuring_model), filling_tokenizer(settings)
        run.connect()
        rows = files.first_source()
        plan = Plan.of(
            settings, measure_labelled(rows, tokenizer, run.progress, files.first.rows), tokenizer, filling
        )
        result = rebalance_corpus(files.first, rows, target, plan, column_prefix, resources, run.progress)

        run.result, run.table = {"output": output} | result, before_and_after(result)
        chosen = "Left the rows as they are" if plan.remedy == "none" else f"Chose {plan.remedy}"
        run.summary = [
            *([f"{chosen}: {plan.reason}."] if plan.reason else []),
            f"Wrote {result['rows']:,} rows to {output}",
        ]
