from typing import Annotated, Any

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files
from lengthwise.core.errors import UsageError
from lengthwise.reports.figures import with_interval

EXAMPLES = o.examples(
    "train train.csv -o model --test test.csv",
    "train train.csv -o model --shorten guided --keep 0.1",
    "train abstracts.parquet -o model --preset arxiv",
)


@reads_files
def train(
    reading: ReadFlags,
    source: o.Input,
    output: o.ModelOutput,
    test: o.Test = None,
    validation: o.Validation = None,
    shorten: Annotated[
        str | None, Option(metavar="METHOD", help="Train on text shortened by this method; see `shorten`.")
    ] = None,
    checkpoint_steps: o.CheckpointSteps = 500,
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
    keep: o.Keep = None,
    max_tokens: o.MaxTokens = None,
    scorer_model: o.ScorerModel = None,
    protect: o.Protect = None,
    layer: o.Layer = None,
    paper: o.Paper = False,
    lowest: o.Lowest = False,
    saved: o.SavedShortener = None,
    length_split: o.LengthSplit = None,
    short_class: o.ShortClass = None,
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
    """Fine-tune a classifier, on whole or shortened text. An interrupted run continues when repeated."""
    training = o.training_options(locals())
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        shortening = shorten is not None or saved is not None
        if not shortening and any((keep, max_tokens, scorer_model, protect, layer, lowest)):
            raise UsageError("Options for shortening need a method: add --shorten guided, for one.")

        from lengthwise.cli.inputs import LabelledFiles
        from lengthwise.cli.shortener_options import recipe_from
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named
        from lengthwise.corpus.workspace import target_path
        from lengthwise.pipelines.length_split import SplitChoice
        from lengthwise.pipelines.model_folder import check_model_target
        from lengthwise.pipelines.rebalancing import split_before_remedy
        from lengthwise.pipelines.training import Trainee, train_rows

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        files = LabelledFiles(
            run, reading, [source, validation, test], limit, Named(text_column, pair_column, label_column)
        )
        choice = SplitChoice.of(o.lengths(length_split), short_class, split_before_remedy(files.first))
        target = target_path(output)
        check_model_target(target, "classifier", files.paths, overwrite)
        run.progress.step("Loading the model")
        trainee = Trainee.prepare(**training)
        recipe = None
        if shortening:
            recipe = recipe_from(
                saved,
                keep,
                max_tokens,
                method=shorten,
                model=scorer_model,
                layer=layer,
                protect=protect,
                paper=paper,
                lowest=lowest,
                seed=None if saved else seed,
            )
        run.connect()
        rows = trainee.gather(files.sources(), run.progress)
        run.result = train_rows(
            rows, target, trainee, recipe, resources, overwrite, run.progress, choice, checkpoint_steps
        )
        run.summary = _summary(run.result, output)


def _summary(result: dict[str, Any], output: str) -> list[str]:
    return [
        f"Trained on {result['rows']['training']:,} rows of {len(result['labels'])} classes: "
        f"{result['steps']:,} steps in {result['training_seconds']:.0f} s, "
        f"{result['tokens_per_second']:,.0f} tokens a second",
        *(
            f"{part.capitalize()} accuracy: {with_interval(scores['accuracy'], scores['accuracy_interval'])} "
            f"on {scores['rows']:,} rows"
            for part in ("validation", "test")
            if (scores := result[part])
        ),
        f"Wrote the model, its card and its loss curve to {output}",
    ]
