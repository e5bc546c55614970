from typing import Annotated

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files

EXAMPLES = o.examples(
    "compare layers train.csv --test test.csv -o layers",
    "compare layers test.csv --classifier model --limit 300 --keep 0.5,0.1 -o layers",
)


@reads_files
def layers(
    reading: ReadFlags,
    source: o.Input,
    output: o.ComparisonOutput,
    test: o.Test = None,
    validation: o.Validation = None,
    classifier: Annotated[
        str | None, Option(metavar="MODEL", help="The fixed classifier.", show_default="one trained on IN")
    ] = None,
    label_map: o.LabelMap = None,
    keep: Annotated[list[str] | None, Option(help="Keep rates to try.", show_default="0.5")] = None,
    scorer_model: o.ScorerModel = None,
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
    """Judge one classifier on text filtered by each layer's attention. Each row takes a forward pass."""
    training = o.training_options(locals())
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        from lengthwise.cli.inputs import LabelledFiles, parse_label_map
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named
        from lengthwise.corpus.workspace import target_path
        from lengthwise.pipelines.comparing.folder import check_comparison_target
        from lengthwise.pipelines.comparing.layers import KEEPS, Plan, compare_sources
        from lengthwise.reports.comparisons import layers_page

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        files = LabelledFiles(
            run, reading, [source, validation, test], limit, Named(text_column, pair_column, label_column)
        )
        target = target_path(output)
        check_comparison_target(target, files.paths)
        run.progress.step("Loading the models")
        plan = Plan.prepare(
            classifier, parse_label_map(label_map), o.shares(keep) or KEEPS, scorer_model, paper, **training
        )
        run.connect()
        run.result = compare_sources(files.sources(), target, plan, resources, overwrite, run.progress)
        run.show_comparison(layers_page(run.result), output)
