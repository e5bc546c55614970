from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files
from lengthwise.core.errors import UsageError
from lengthwise.core.generator_settings import Sampling

if TYPE_CHECKING:
    from lengthwise.cli.running import Run
    from lengthwise.methods.generating.description import GeneratorDescription
    from lengthwise.pipelines.chunked import Finished

EXAMPLES = o.examples(
    "generate generator reviews.csv -o generated.csv",
    "generate generator reviews.csv -o more.csv --label negative -n 3",
    'generate generator --keywords "battery, lasts, charger" --label positive',
)


def _sampling(name: str, help: str, *flags: str) -> Any:
    default = str(Sampling.model_fields[name].default).lower()
    return Option(*flags, help=help, show_default=default, rich_help_panel="Sampling")


@reads_files
def generate(
    reading: ReadFlags,
    model: Annotated[str, Argument(metavar="MODEL", help="A folder from `train-generator`.")],
    source: o.OptionalInput = None,
    output: o.RowOutput = None,
    keywords: Annotated[str | None, Option(help="Write from these words alone, without Ray.")] = None,
    label: Annotated[str | None, Option(help="Write this class, whatever a row's own label.")] = None,
    no_label: Annotated[bool, Option("--no-label", help="Write from the keywords alone.")] = False,
    samples: Annotated[int, Option("--samples", "-n", min=1, help="Texts for each row.")] = 1,
    keep: Annotated[
        float | None,
        Option(help="Share of each text's tokens that become keywords.", show_default="as trained"),
    ] = None,
    paper: Annotated[bool, Option("--paper", help="Sample with the paper's settings.")] = False,
    max_new_tokens: Annotated[int | None, _sampling("max_new_tokens", "The longest text.")] = None,
    min_new_tokens: Annotated[int | None, _sampling("min_new_tokens", "The shortest text.")] = None,
    temperature: Annotated[float | None, _sampling("temperature", "0 takes the likeliest token.")] = None,
    top_k: Annotated[int | None, _sampling("top_k", "Draw among this many tokens; 0 for all.")] = None,
    top_p: Annotated[float | None, _sampling("top_p", "Draw among tokens of this much probability.")] = None,
    repetition_penalty: Annotated[float | None, _sampling("repetition_penalty", "1 for none.")] = None,
    penalize_prompt: Annotated[
        bool | None, _sampling("penalize_prompt", "Count the keywords as repeats, as transformers does.")
    ] = None,
    label_guidance: Annotated[
        float | None, _sampling("label_guidance", "How hard the label steers. 1 is off, and twice as fast.")
    ] = None,
    keyword_boost: Annotated[
        float | None, _sampling("keyword_boost", "Added to the logit of each unused keyword.")
    ] = None,
    text_column: o.TextColumn = None,
    keywords_column: o.KeywordsColumn = None,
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
    """Write new labelled texts from keywords. Adds keywords, generated_label and generated_text."""
    given = {name: value for name, value in locals().items() if name in Sampling.model_fields}
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        if (keywords is None) == (source is None) or (source is None) != (output is None):
            raise UsageError('Give a file and where to write it (IN -o OUT), or else --keywords "...".')
        sampling = Sampling.chosen(paper, **given)
        if label is not None and no_label:
            raise UsageError("Give --label or --no-label, not both.")

        from lengthwise.methods.generating.description import GeneratorDescription

        description = GeneratorDescription.load(model)
        if source is None or output is None:
            _write_now(run, description, description.known_label(label), keywords, sampling, samples, half)
            return

        from lengthwise.cli.inputs import open_corpus
        from lengthwise.core.settings import Resources
        from lengthwise.corpus.naming import Named
        from lengthwise.corpus.writer import Output
        from lengthwise.pipelines.chunked import run_to_output
        from lengthwise.pipelines.generating import CHUNK_ROWS, Asked, generate_job

        resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
        corpus = open_corpus(run, reading, source, limit, most_rows=max(1, CHUNK_ROWS // samples))
        named, own_labels = Named(text_column, None, label_column), label is None and not no_label
        if keywords_column is None and "keywords" not in corpus.schema.names:
            named = named.completed(corpus, run.progress, with_label=own_labels)
        asked = Asked(named, keywords_column, keep, label, no_label, samples)
        target = Output(output, corpus.paths, overwrite)
        run.progress.step("Loading the model")
        job = generate_job(corpus.schema, description, sampling, asked, column_prefix, half)
        if column := job.identity["settings"]["label_column"]:
            for found in corpus.value_counts(column):
                description.known_label(found)
        run.connect()
        _summarise(run, run_to_output(corpus, job, target, resources, run.progress, "Generating"), output)


def _write_now(
    run: "Run",
    description: "GeneratorDescription",
    label: str | None,
    keywords: str | None,
    sampling: Sampling,
    samples: int,
    half: bool,
) -> None:
    from lengthwise.methods.devices import pick_device
    from lengthwise.methods.generating.description import Request
    from lengthwise.methods.generating.generator import Generator
    from lengthwise.methods.generating.keywords import read_keywords

    words = read_keywords(keywords)
    requests = [Request.of(label, words, sampling.seed, sample) for sample in range(samples)]
    written = Generator(description, pick_device(None), half).write(requests, sampling)
    run.answer = texts = [each.text for each in written]
    run.result = {"keywords": words, "label": label, "generated_text": texts[0], "generated_texts": texts}
    _count_cuts(run, sum(each.prompt_was_cut for each in written))


def _summarise(run: "Run", finished: "Finished", output: str) -> None:
    rows, tokens = finished.totals["rows"], finished.totals["new_tokens"]
    speed = finished.this_run["new_tokens"] / finished.seconds
    run.result = {
        "output": output,
        "rows": rows,
        "new_tokens": tokens,
        "seconds": finished.seconds,
        "tokens_per_second": speed,
        "workers": finished.workers,
    }
    run.summary = [
        f"Wrote {rows:,} texts to {output}",
        f"Tokens: {tokens:,}, {speed:,.0f} a second ({finished.seconds:.1f} s)",
    ]
    _count_cuts(run, finished.totals["prompts_cut"])


def _count_cuts(run: "Run", cut: int) -> None:
    run.result["prompts_cut"] = cut
    if cut:
        run.progress.warn(
            f"{cut:,} prompts lost keywords to fit the model. Lower --max-new-tokens or --keep."
        )
