"""`generate`: writing texts from each row's keywords, or from given ones."""

from functools import partial

import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.core.columns import Columns, find_label, refuse_clashes, require
from lengthwise.core.errors import UsageError
from lengthwise.corpus.column_names import NamedColumns, text_columns
from lengthwise.generation import commands
from lengthwise.generation.jobs.train_generator import keyword_steps
from lengthwise.generation.keywords import read_keywords
from lengthwise.generation.settings import Sampling
from lengthwise.generation.spec import GeneratorSpec, Request
from lengthwise.generation.steps.generating import (
    NEW_TOKENS,
    WAS_CUT,
    GenerateTexts,
    TextsToWrite,
    read_keyword_column,
)
from lengthwise.jobs.row_output import RowJob, column_sums, run_row_job
from lengthwise.jobs.run import Input, Run
from lengthwise.reports.result import Result

_CHUNK_ROWS, _BATCH_ROWS = 256, 64  # small, as generating is far slower than shortening


def run(options: commands.Generate, run: Run) -> Result:
    if (options.keywords is None) == (options.data is None) or (options.data is None and options.output):
        raise UsageError('Give a file and where to write it (IN -o OUT), or else --keywords "...".')
    if sum((options.label is not None, options.no_label, options.label_column is not None)) > 1:
        raise UsageError("Give one of --label, --no-label and --label-column.")
    if options.keywords_column is not None and (options.text_column is not None or options.keep is not None):
        raise UsageError(
            "--keywords-column takes the place of --text-column and --keep. Give one or the other."
        )
    sampling = Sampling.chosen(options.paper, **options.given(Sampling))
    model = GeneratorSpec.load(options.model)
    result = (
        _from_keywords(options, model, sampling)
        if options.data is None
        else _from_rows(options, model, sampling, run)
    )
    if cut := result["prompts_cut"]:
        run.progress.warn(
            f"{cut:,} prompts lost keywords to fit the model. Lower --max-new-tokens or --keep."
        )
    return result


def _from_keywords(options: commands.Generate, model: GeneratorSpec, sampling: Sampling) -> Result:
    from lengthwise.generation.generator import Generator
    from lengthwise.networks.devices import pick_device

    words, label = read_keywords(options.keywords, model.reads_clauses), model.known_label(options.label)
    requests = [Request.of(label, words, sampling.seed, sample) for sample in range(options.samples)]
    device = pick_device("cpu" if options.gpus_per_worker == 0 else None)
    written = Generator(model, device, options.half).write(requests, sampling)
    texts, cut = [each.text for each in written], sum(each.prompt_was_cut for each in written)
    figures = {"keywords": words, "label": label, "generated_text": texts[0], "generated_texts": texts}
    return Result(figures | {"prompts_cut": cut}, answer=texts)


def _from_rows(options: commands.Generate, model: GeneratorSpec, sampling: Sampling, run: Run) -> Result:
    source, named = run.open(max_rows=max(1, _CHUNK_ROWS // options.samples)), run.named
    uses_row_labels = options.label is None and not options.no_label
    if options.keywords_column is None and "keywords" not in source.schema.names:
        named = source.completed(named, run.progress, with_label=uses_row_labels)
    run.progress.step("Loading the model")
    model.prompt_room(sampling)
    if column := _keywords_column(source.schema, options.keywords_column, named):
        shortener, texts = None, Columns(column)
        steps = [Step.ready(partial(read_keyword_column, column, model.reads_clauses))]
    else:
        shortener, texts = model.shortener(options.keep), named.texts_in(source.schema)
        steps = keyword_steps(shortener, texts)
    label, prefix = model.known_label(options.label), options.column_prefix
    label_column = _label_column(source, texts, named, model) if uses_row_labels else None
    shows_keywords = column != prefix + "keywords"
    wanted = TextsToWrite(
        model, sampling, options.samples, label, label_column, prefix, shows_keywords, options.half
    )
    added = list(wanted.added().values())
    names = [field.name for field in added]
    refuse_clashes(source.schema.names, names)
    settings = sampling.stored() | {
        "model": model.model,
        "weights": model.weights,
        "shortener": shortener and shortener.identity(),
        "label": label,
        "label_column": label_column,
        "samples": options.samples,
        "half": bool(options.half),
    }
    job = RowJob(
        command="generate",
        progress_label="Generating",
        identity={"settings": settings, "text_columns": texts.text_inputs, "added_columns": names},
        steps=[*steps, Step(partial(GenerateTexts, wanted), has_model=True)],
        schema=pa.schema([*source.schema, *added]),
        totals=partial(column_sums, {"new_tokens": NEW_TOKENS.name, "prompts_cut": WAS_CUT.name}),
        batch_rows=_BATCH_ROWS,
    )
    written = run_row_job(run, source, job)

    rows, tokens, cut = (written.totals[name] for name in ("rows", "new_tokens", "prompts_cut"))
    seconds, speed = written.seconds, written.this_run["new_tokens"] / written.seconds
    figures = {"output": options.output, "rows": rows, "new_tokens": tokens, "seconds": seconds}
    figures |= {"tokens_per_second": speed, "workers": written.workers, "prompts_cut": cut}
    summary = [
        f"Wrote {rows:,} texts to {options.output}",
        f"Tokens: {tokens:,}, {speed:,.0f} a second ({seconds:.1f} s)",
    ]
    return Result(figures, summary=summary, rows=written.rows)


def _keywords_column(schema: pa.Schema, given: str | None, named: NamedColumns) -> str | None:
    if given is not None:
        return require(schema.names, given, "--keywords-column")
    if "keywords" not in schema.names or named.text is not None:
        return None
    if set(text_columns(schema)) - {"keywords", "label", named.label}:
        raise UsageError(
            "The input has keywords beside other text. Use them with --keywords-column keywords, or take "
            "new ones with --text-column and --column-prefix."
        )
    return "keywords"


def _label_column(source: Input, texts: Columns, named: NamedColumns, model: GeneratorSpec) -> str:
    """Return the label column. In a file, its labels are checked now, before an engine starts."""
    try:
        column = str(find_label(source.schema.names, texts, named.label).label)
    except UsageError as error:
        raise UsageError(f"{error} Or give every row one --label, or --no-label.") from None
    for label in source.corpus.value_counts(column) if source.corpus else ():
        model.known_label(label)
    return column
