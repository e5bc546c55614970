from typing import Annotated, Any

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files

EXAMPLES = o.examples(
    "train-generator train.csv -o generator",
    "train-generator train.csv -o generator --model distilbert/distilgpt2 --keep 0.2",
    "train-generator imdb.parquet -o generator --paper",
)


def _training(help: str, default: str) -> Any:
    return Option(help=help, show_default=default, rich_help_panel="Training")


@reads_files
def train_generator(
    reading: ReadFlags,
    source: o.Input,
    output: o.ModelOutput,
    validation: o.Validation = None,
    keep: Annotated[
        float | None, Option(help="Share of each text's tokens that become keywords.", show_default="0.1")
    ] = None,
    paper: Annotated[
        bool, Option("--paper", help="gpt2-medium, word pieces as keywords, and the paper's settings.")
    ] = False,
    checkpoint_steps: o.CheckpointSteps = 500,
    model: Annotated[str | None, _training("The causal language model to fine-tune.", "GPT-2")] = None,
    blank_labels: Annotated[float | None, _training("Share of examples that show no label.", "0.15")] = None,
    epochs: o.Epochs = None,
    learning_rate: Annotated[float | None, _training("The peak rate.", "3e-4")] = None,
    batch_size: Annotated[int | None, _training("Rows a step, over all workers.", "16")] = None,
    weight_decay: o.WeightDecay = None,
    warmup: o.Warmup = None,
    max_length: Annotated[int | None, _training("Tokens of a prompt and its text.", "512")] = None,
    validation_share: Annotated[float | None, _training("Share of IN to hold out.", "0.05")] = None,
    half: o.MixedPrecision = None,
    scorer_model: o.ScorerModel = None,
    saved: o.SavedShortener = None,
    text_column: o.TextColumn = None,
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
    """Teach a language model to write a text from its label and its top words. Continues when repeated."""
    training = o.training_options(locals()) | {"preset": None, "blank_labels": blank_labels}
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        from lengthwise.cli.inputs import LabelledFiles
        from lengthwise.cli.shortener_options import recipe_from
        from lengthwise.core.generator_settings import KEYWORD_SHARE
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named
        from lengthwise.corpus.workspace import target_path
        from lengthwise.pipelines.generator_training import GeneratorTrainee, train_generator_rows
        from lengthwise.pipelines.labelled import LabelledRows
        from lengthwise.pipelines.model_folder import check_model_target

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        files = LabelledFiles(
            run, reading, [source, validation], limit, Named(text_column, None, label_column)
        )
        target = target_path(output)
        check_model_target(target, "generator", files.paths, overwrite)
        run.progress.step("Loading the model")
        trainee = GeneratorTrainee.prepare(paper, **training)
        share = KEYWORD_SHARE if keep is None and saved is None else keep
        recipe = recipe_from(saved, share, None, model=scorer_model, paper=paper)
        run.connect()
        rows = LabelledRows.gather(files.sources(), trainee.settings.validation_share, run.progress)
        run.result = result = train_generator_rows(
            rows, target, trainee, recipe, resources, overwrite, run.progress, checkpoint_steps
        )
        judged = result["validation"]
        run.summary = [
            f"Trained on {result['rows']['training']:,} rows: {result['steps']:,} steps in "
            f"{result['training_seconds']:.0f} s, {result['tokens_per_second']:,.0f} tokens a second",
            *(
                [f"Validation perplexity: {judged['perplexity']:.1f} on {judged['rows']:,} rows"]
                if judged
                else []
            ),
            f"Wrote the generator to {output}. Try it with `lengthwise generate`.",
        ]
