from typing import Annotated, Any

from typer import Argument, Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files
from lengthwise.core.errors import UsageError

EXAMPLES = o.examples(
    "evaluate-generated generated.csv --classifier model --train train.csv",
    "evaluate-generated generated.csv --no-bertscore --rating-sheet sheet.xlsx",
    "evaluate-generated --ratings first.xlsx --ratings second.xlsx --rating-key sheet.key.json",
)


def _rating(help: str, **options: Any) -> Any:
    return Option(help=help, rich_help_panel="Blind rating", **options)


@reads_files
def evaluate_generated(
    reading: ReadFlags,
    source: Annotated[str | None, Argument(metavar="FILE", help="What `generate` wrote.")] = None,
    classifier: Annotated[
        str | None, Option(metavar="MODEL", help="Judges whether each text has its label.")
    ] = None,
    label_map: o.LabelMap = None,
    train: Annotated[
        str | None, Option(metavar="FILE", help="The generator's training rows, to look for copies of.")
    ] = None,
    bertscore: Annotated[bool, Option(help="Compute BERTScore, the slowest of the measures.")] = True,
    model: Annotated[str | None, Option(help="BERTScore's model.", show_default="BERT base")] = None,
    layer: Annotated[int | None, Option(help="Its layer.", show_default="bert-score's choice")] = None,
    rating_sheet: Annotated[
        str | None, _rating("Write a sheet for raters, and its key.", metavar="XLSX")
    ] = None,
    rating_texts: Annotated[int, _rating("How many texts of each source it holds.", min=1)] = 50,
    ratings: Annotated[list[str] | None, _rating("A filled sheet. Repeatable.", metavar="XLSX")] = None,
    rating_key: Annotated[str | None, _rating("The key.", show_default="beside the sheet")] = None,
    generated_column: Annotated[
        str | None,
        Option(help="The generated text.", show_default="generated_text", rich_help_panel="Columns"),
    ] = None,
    text_column: o.TextColumn = None,
    keywords_column: o.KeywordsColumn = None,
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
    """Measure generated text: BERTScore, label agreement, keywords used, diversity and copying."""
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        from lengthwise.corpus.ratings import check_sheet_target, key_of, read_ratings, write_rating_sheet
        from lengthwise.reports.generation import generation_lines, generation_table, ratings_table

        if ratings:
            if rating_sheet or classifier or train:
                raise UsageError(
                    "--ratings only reads filled sheets. Measure the texts in a call of their own."
                )
            run.result = {"ratings": read_ratings(ratings, rating_key)}
            run.table = ratings_table(run.result["ratings"])
            return
        if source is None:
            raise UsageError("Give the file that `generate` wrote, or else --ratings with a filled sheet.")

        from lengthwise.cli.inputs import open_corpus, parse_label_map
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named, respelled
        from lengthwise.methods.classifying.description import Description
        from lengthwise.methods.generating.bertscore import BertScoreModel
        from lengthwise.pipelines import judging
        from lengthwise.pipelines.sources import rows_of

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        corpus = open_corpus(run, reading, source, limit)
        named = Named(text_column, None, label_column)
        columns = judging.pair_columns(corpus.schema, named, generated_column, keywords_column, seed or 0)
        if columns.original_label:
            (corpus,) = respelled([(corpus, columns.original_label)], run.progress)
        if rating_sheet and not columns.original:
            raise UsageError("A blind rating needs the original texts. Name them with --text-column.")
        sheet = check_sheet_target(rating_sheet, corpus.paths, overwrite) if rating_sheet else None
        training = None if train is None else open_corpus(run, reading.for_split("train"), train)
        training_text = training and judging.training_column(training.schema, columns)
        run.progress.step("Loading the models")
        scorer = BertScoreModel.prepare(model, layer) if bertscore and columns.original else None
        judge = (
            None if classifier is None else Description.load(classifier, False, parse_label_map(label_map))
        )

        run.connect()
        pairs = judging.shuffled_pairs(rows_of(corpus), columns)
        searched = (rows_of(training), training_text) if training and training_text else None
        run.result = judging.judge(
            pairs, columns, judging.Judges(scorer, judge, searched), resources, run.progress
        )
        run.table, run.answer = generation_table(run.result), generation_lines(run.result)
        if sheet is not None:
            count = write_rating_sheet(sheet, judging.texts_to_rate(pairs, rating_texts), seed or 0)
            run.result |= {"rating_sheet": str(sheet), "rating_key": str(key_of(sheet))}
            run.summary = [
                f"Wrote {count} texts to {rating_sheet}. Keep {key_of(sheet).name} from the raters."
            ]
