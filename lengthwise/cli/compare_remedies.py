from typing import Annotated

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files

EXAMPLES = o.examples(
    "compare remedies train.csv --test test.csv -o remedies",
    "compare remedies train.csv --test test.csv --validation unbiased.csv -o remedies --seeds 3",
)


@reads_files
def remedies(
    reading: ReadFlags,
    source: o.Input,
    output: o.ComparisonOutput,
    test: o.NeededTest,
    validation: o.Validation = None,
    method: Annotated[
        list[str] | None,
        Option(help="Remedies to try beside no fix.", show_default="overlap,windows,mlm,auto"),
    ] = None,
    seeds: o.Seeds = 1,
    length_split: o.LengthSplit = None,
    short_class: o.ShortClass = None,
    fill_model: o.FillModel = None,
    rounds: o.Rounds = 1,
    replace: o.Replace = False,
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
    """Which fix for length bias works on my data? Trains with none and with each, and recommends one.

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
        from lengthwise.pipelines.comparing.remedies import METHODS, Contest, compare_sources
        from lengthwise.pipelines.length_split import SplitChoice
        from lengthwise.pipelines.training import Trainee
        from lengthwise.reports.remedies import remedies_page

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        choice = SplitChoice.of(o.lengths(length_split), short_class)
        files = LabelledFiles(
            run, reading, [source, validation, test], limit, Named(text_column, pair_column, label_column)
        )
        target = target_path(output)
        check_comparison_target(target, files.paths)
        run.progress.step("Loading the models")
        trainee = Trainee.prepare(**training)
        contest = Contest.prepare(
            o.split(method) or METHODS, trainee, seeds, choice, fill_model, rounds, replace
        )
        run.connect()
        run.result = compare_sources(
            files.sources(), target, trainee, contest, resources, overwrite, run.progress
        )
        run.show_comparison(remedies_page(run.result), output)
