from typing import Annotated

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files

EXAMPLES = o.examples(
    "compare shortening train.csv --test test.csv -o comparison",
    "compare shortening train.csv --test test.csv -o comparison --method guided --keep 0.2,0.1 --seeds 3",
)


@reads_files
def shortening(
    reading: ReadFlags,
    source: o.Input,
    output: o.ComparisonOutput,
    test: o.NeededTest,
    validation: o.Validation = None,
    method: Annotated[
        list[str] | None,
        Option(
            help="Methods to try. +paper or +lowest may follow one.",
            show_default="attention,guided,similarity",
        ),
    ] = None,
    control: Annotated[
        list[str] | None, Option(help="Controls to try, or none.", show_default="head,head-tail,random")
    ] = None,
    keep: Annotated[list[str] | None, Option(help="Keep rates to try.", show_default="0.5,0.25,0.1")] = None,
    seeds: o.Seeds = 1,
    tolerance: Annotated[
        float, Option(help="Validation accuracy that the recommendation may give up.")
    ] = 0.01,
    scorer_model: o.ScorerModel = None,
    sentence_model: Annotated[
        str | None, Option(help="The model for similarity.", show_default="MiniLM")
    ] = None,
    paper: o.Paper = False,
    model: o.Model = None,
    preset: o.Preset = None,
    epochs: o.Epochs = None,
    learning_rate: o.LearningRate = None,
    batch_size: o.BatchSize = None,
    weight_decay: o.WeightDecay = None,
    warmup: o.Warmup = None,
    max_length: o.MaxLength = None,
    validation_share: o.ValidationShare = None,
    half: o.MixedPrecision = None,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    limit: o.Limit = None,
    seed: o.Seed = None,
    workers: o.Workers = None,
    gpus_per_worker: o.GpusPerWorker = None,
    address: o.Address = None,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """How much can I cut, and what does it cost? Trains each method at each keep rate, and recommends one.

    Repeated on the same folder, it trains only the variants that are missing.
    """
    training = o.training_options(locals())
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        from lengthwise.cli.inputs import LabelledFiles
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named
        from lengthwise.corpus.workspace import target_path
        from lengthwise.pipelines.comparing.folder import check_comparison_target
        from lengthwise.pipelines.comparing.runs import seed_range
        from lengthwise.pipelines.comparing.shortening import CONTROLS, KEEPS, METHODS, Plan, compare_rows
        from lengthwise.pipelines.labelled import LabelledRows
        from lengthwise.pipelines.training import Trainee
        from lengthwise.reports.comparisons import shortening_page

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        files = LabelledFiles(
            run, reading, [source, validation, test], limit, Named(text_column, pair_column, label_column)
        )
        target = target_path(output)
        check_comparison_target(target, files.paths)
        run.progress.step("Loading the models")
        trainee = Trainee.prepare(**training)
        methods = [
            name
            for name in [*(o.split(method) or METHODS), *(o.split(control) or CONTROLS)]
            if name != "none"
        ]
        tried = seed_range(trainee.settings.seed, seeds)
        plan = Plan.prepare(
            methods,
            o.shares(keep) or KEEPS,
            tried,
            tolerance,
            scorer_model,
            sentence_model,
            paper,
            bool(half),
        )
        run.connect()
        rows = LabelledRows.gather(files.sources(), trainee.settings.validation_share, run.progress)
        run.result = compare_rows(rows, target, trainee, plan, resources, overwrite, run.progress)
        run.show_comparison(shortening_page(run.result), output)
