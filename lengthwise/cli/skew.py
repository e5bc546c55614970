from typing import Annotated

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files
from lengthwise.core.errors import UsageError

EXAMPLES = o.examples(
    "skew train.csv -o skewed.csv --overlap 0.5",
    "skew train.csv -o skewed.csv --lower 60 --upper 125 --model FacebookAI/roberta-base",
)

_OFF_TARGET = 0.03


@reads_files
def skew(
    reading: ReadFlags,
    source: o.Input,
    output: o.RowOutput = None,
    overlap: Annotated[float | None, Option(help="The overlap to aim for, from 0 to 1.")] = None,
    lower: Annotated[int | None, Option(help="The long class keeps this many tokens and more.")] = None,
    upper: Annotated[int | None, Option(help="The short class keeps this many tokens and fewer.")] = None,
    model: o.TokenizerModel = None,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    limit: o.Limit = None,
    workers: o.Workers = None,
    address: o.Address = None,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Inject length bias by dropping rows, to test a model or a remedy."""
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        if output is None:
            raise UsageError("Say where to write the rows that are left, with -o OUT.")

        from lengthwise.cli.inputs import LabelledFiles
        from lengthwise.core.remedy_settings import SkewSettings
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named
        from lengthwise.corpus.writer import Output
        from lengthwise.methods.tokenizer import Tokenizer
        from lengthwise.pipelines.skewing import skew_corpus
        from lengthwise.reports.lengths import before_and_after

        settings = SkewSettings.of(overlap=overlap, lower=lower, upper=upper, model=model)
        resources = Resources.of(workers=workers)
        files = LabelledFiles(run, reading, [source], limit, Named(text_column, pair_column, label_column))
        target = Output(output, files.paths, overwrite)
        run.progress.step("Loading the tokenizer")
        tokenizer = Tokenizer.load(settings.model)
        run.connect()
        result = skew_corpus(
            files.first, files.first_source(), target, settings, tokenizer, resources, run.progress
        )
        if overlap is not None and abs(result["overlap"] - overlap) > _OFF_TARGET:
            run.progress.warn(
                f"These lengths allow no overlap nearer to {overlap:.0%} than {result['overlap']:.0%}."
            )

        run.result, run.table = {"output": output} | result, before_and_after(result)
        run.summary = [
            f"{result['short_class']!r} keeps rows of up to {result['upper']:,} tokens, and "
            f"{result['long_class']!r} those of {result['lower']:,} or more",
            f"Wrote {result['rows']:,} rows to {output}",
        ]
