from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files
from lengthwise.core.errors import UsageError

if TYPE_CHECKING:
    from lengthwise.cli.running import Run
    from lengthwise.methods.recipe import Recipe
    from lengthwise.pipelines.chunked import Finished

EXAMPLES = o.examples(
    "shorten reviews.csv -o short.csv --keep 0.3",
    "shorten test.parquet -o short.parquet --method guided --fit-on train.parquet --keep 0.1",
    'shorten --text "The plot was thin, but the acting was superb."',
)


@reads_files
def shorten(
    reading: ReadFlags,
    source: o.OptionalInput = None,
    output: o.RowOutput = None,
    text: Annotated[str | None, Option(help="Shorten this one text, without Ray.")] = None,
    method: Annotated[
        str | None,
        Option(help="attention, guided, similarity, head, head-tail or random.", show_default="attention"),
    ] = None,
    model: Annotated[
        str | None, Option(help="The model that scores.", show_default="BERT base; MiniLM for similarity")
    ] = None,
    fit_on: Annotated[str | None, Option(metavar="FILE", help="Labelled training rows, for guided.")] = None,
    save_shortener: Annotated[
        str | None, Option(metavar="DIR", help="Save the shortener for --shortener.")
    ] = None,
    spans: Annotated[bool, Option("--spans", help="Add each kept word's place in the source.")] = False,
    keep: o.Keep = None,
    max_tokens: o.MaxTokens = None,
    protect: o.Protect = None,
    layer: o.Layer = None,
    paper: o.Paper = False,
    lowest: o.Lowest = False,
    saved: o.SavedShortener = None,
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
    """Shorten texts to the words that matter. Adds short_text, tokens_in and tokens_out."""
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        if (text is None) == (source is None) or (source is None) != (output is None):
            raise UsageError('Give a file and where to write it (IN -o OUT), or else one --text "...".')

        from lengthwise.cli.inputs import open_corpus
        from lengthwise.cli.shortener_options import check_shortener_target, recipe_from
        from lengthwise.core.columns import Columns
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named, respelled
        from lengthwise.corpus.writer import Output

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        shortener_folder = check_shortener_target(save_shortener, overwrite)
        fitting = None if fit_on is None else open_corpus(run, reading.for_split("train"), fit_on)
        columns = Columns("text")
        if source is not None and output is not None:
            corpus = open_corpus(run, reading, source, limit)
            columns = (
                Named(text_column, pair_column).completed(corpus, run.progress).any_texts_in(corpus.schema)
            )
            target = Output(output, corpus.paths + (fitting.paths if fitting else []), overwrite)
            run.progress.step("Loading the model")
        recipe = recipe_from(
            saved,
            keep,
            max_tokens,
            method=method or ("guided" if fitting else None),
            model=model,
            layer=layer,
            protect=protect,
            paper=paper,
            lowest=lowest,
            seed=seed,
            half=half,
        )
        if fitting is not None:
            from lengthwise.pipelines.shortening import fit_guide, fitting_columns, fitting_names
            from lengthwise.pipelines.sources import rows_of

            named = fitting_names(fitting.schema, columns, label_column)
            labelled = fitting_columns(
                fitting.schema, named.completed(fitting, run.progress, with_label=True)
            )
            (fitting,) = respelled([(fitting, str(labelled.label))], run.progress)
            run.connect()
            recipe = fit_guide(recipe, rows_of(fitting), labelled, run.progress, fitting.rows)

        if text is not None:
            _shorten_text(run, recipe, text)
        else:
            from lengthwise.pipelines.chunked import run_to_output
            from lengthwise.pipelines.shortening import shorten_job

            job = shorten_job(corpus.schema, recipe, columns, spans, column_prefix)
            run.connect()
            _summarise(
                run, run_to_output(corpus, job, target, resources, run.progress, "Shortening"), str(output)
            )
        if shortener_folder is not None:
            recipe.save(shortener_folder)


def _shorten_text(run: "Run", recipe: "Recipe", text: str) -> None:
    from lengthwise.methods.shortener import Shortener

    (result,) = Shortener._from_recipe(recipe).shorten([text])
    run.result = {"short_text": result.text} | {k: v for k, v in asdict(result).items() if v is not None}
    run.answer = [result.text or ""]


def _summarise(run: "Run", finished: "Finished", output: str) -> None:
    rows, before, after = (finished.totals[name] for name in ("rows", "tokens_in", "tokens_out"))
    kept = after / before if before else 1.0
    speeds = {name: finished.this_run[name] / finished.seconds for name in ("rows", "tokens_in")}
    run.result = {
        "output": output,
        "rows": rows,
        "tokens_in": before,
        "tokens_out": after,
        "kept": kept,
        "seconds": finished.seconds,
        "rows_per_second": speeds["rows"],
        "tokens_per_second": speeds["tokens_in"],
        "workers": finished.workers,
    }
    run.summary = [
        f"Wrote {rows:,} rows to {output}",
        f"Tokens: {before:,} -> {after:,} ({kept:.1%} kept)",
        f"Speed: {speeds['rows']:,.0f} rows and {speeds['tokens_in']:,.0f} tokens a second "
        f"({finished.seconds:.1f} s, workers: {finished.workers})",
    ]
