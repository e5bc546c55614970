"""`shorten`, and the steps of shortening that other jobs begin with."""

from dataclasses import asdict
from functools import partial
from typing import Any

import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.core.columns import Columns, find_label, refuse_clashes
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.corpus.column_names import NamedColumns
from lengthwise.corpus.workspace import target_path
from lengthwise.jobs.row_output import RowJob, RowJobResult, column_sums, run_row_job
from lengthwise.jobs.run import Input, Run
from lengthwise.reports.result import Result
from lengthwise.shortening.commands import Shorten
from lengthwise.shortening.fitting import fit_guide
from lengthwise.shortening.language_check import check_scorer
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.shortening.short_text_origin import record_shortener
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import AddedColumns, Rebuild, scoring_steps


def run(options: Shorten, run: Run) -> Result:
    if (options.text is None) == (options.data is None) or (
        options.data is None and (options.output or options.mirror)
    ):
        raise UsageError('Give a file and where to write it (IN -o OUT), or else one --text "...".')
    fitting = None if options.fit_on is None else run.open("fit_on")
    source, columns = None if options.data is None else run.open(), Columns("text")
    if source is not None:
        named = NamedColumns(options.text_column, options.pair_column)
        columns = source.completed(named, run.progress).any_texts_in(source.schema)
        run.progress.step("Loading the model")
    implied: dict[str, Any] = {"method": "guided"} if fitting and options.shortener is None else {}
    spec = chosen_shortener(options.shortener, **implied | options.given(ShortenSettings))
    run.uses_gpus = spec.settings.needs_weights
    if source is not None:
        check_scorer(run, source, columns, spec)
    if fitting is not None:
        spec = _fitted(spec, fitting, columns, run)

    if source is None:
        result = _one_text(spec, options.text, run.progress)
    else:
        job = shorten_job(source, spec, columns, options)
        written = run_row_job(run, source, job)
        target = None if options.output is None else target_path(options.output)
        record_shortener(spec, job.identity, target, written.rows)
        result = _result(written, options.output)
    if options.save_shortener is not None:
        spec.save(target_path(options.save_shortener))
    return result


def chosen_shortener(
    saved: Any, keep: float | None = None, max_tokens: int | None = None, **given: Any
) -> ShortenerSpec:
    """Return the shortener that the options ask for.

    `saved` is a `Shortener`, which is used as it is; or a folder, of which only the budget can be changed; or
    None, to make a new shortener from the settings.
    """
    given = {name: value for name, value in given.items() if value not in (None, ()) and value is not False}
    if saved is None:
        return ShortenerSpec.prepare(ShortenSettings.of(keep=keep, max_tokens=max_tokens, **given))
    if not isinstance(saved, str):
        if not hasattr(saved, "_spec"):
            raise UsageError(f"shortener is a Shortener or its folder, not a {type(saved).__name__}.")
        budget = {"keep": keep, "max_tokens": max_tokens}
        if names := [*given, *(name for name, value in budget.items() if value)]:
            raise UsageError(f"Give a shortener or its settings ({', '.join(names)}), not both.")
        return saved._spec
    spec = ShortenerSpec.load(saved, keep, max_tokens)
    asked = spec.settings.changed(**given)
    if changed := [name for name in given if getattr(asked, name) != getattr(spec.settings, name)]:
        raise UsageError(
            f"The shortener in {saved} has another {', '.join(changed)}. Only its budget can be changed: "
            "leave out that option, or --shortener."
        )
    return spec


def shorten_job(source: Input, spec: ShortenerSpec, columns: Columns, options: Shorten) -> RowJob:
    spec.require_fitted()
    prefix = options.column_prefix
    added = AddedColumns(columns.pair is not None, options.spans, spec.settings.paper, prefix)
    names = [field.name for field in added.fields]
    refuse_clashes(source.schema.names, names)
    return RowJob(
        command="shorten",
        progress_label="Shortening",
        identity={"settings": spec.identity(), "text_columns": columns.text_inputs, "added_columns": names},
        steps=[*scoring_steps(spec, columns), Step(partial(Rebuild, spec, columns, added))],
        schema=pa.schema([*source.schema, *added.fields]),
        totals=partial(column_sums, {name: prefix + name for name in ("tokens_in", "tokens_out")}),
    )


def _fitted(spec: ShortenerSpec, fitting: Input, shortened: Columns, run: Run) -> ShortenerSpec:
    if not spec.settings.learns:
        raise UsageError(
            f"Method {spec.settings.method} learns nothing. Only guided and evidence are fitted."
        )
    # The rows to fit on may have other column names than the rows being shortened.
    alike = {*shortened.text_inputs} <= {*fitting.schema.names}
    named = (
        NamedColumns(shortened.text, shortened.pair, run.named.label)
        if alike
        else NamedColumns(label=run.named.label)
    )
    named = fitting.completed(named, run.progress, with_label=True)
    columns = find_label(fitting.schema.names, named.any_texts_in(fitting.schema), named.label)
    (fitting,) = run.respelled([(fitting, str(columns.label))])
    return fit_guide(spec, fitting.rows(), columns, run.progress, fitting.count)


def _one_text(spec: ShortenerSpec, text: str | None, progress: Progress) -> Result:
    from lengthwise.shortening.shortener import Shortener  # lazy import: it loads scikit-learn

    shortener = Shortener._from_spec(spec)
    shortener._progress = progress
    shortener.model = spec.settings.model  # so that it isn't taken for a default
    (short,) = shortener.shorten([text])
    figures = {"short_text": short.text} | {k: v for k, v in asdict(short).items() if v is not None}
    return Result(figures, answer=[short.text or ""])


def _result(written: RowJobResult, output: str | None) -> Result:
    rows, before, after = (written.totals[name] for name in ("rows", "tokens_in", "tokens_out"))
    kept, seconds = after / before if before else 1.0, written.seconds
    row_rate, token_rate = (written.this_run[name] / seconds for name in ("rows", "tokens_in"))
    figures = {"output": output, "rows": rows, "tokens_in": before, "tokens_out": after, "kept": kept}
    figures |= {"seconds": seconds, "rows_per_second": row_rate, "tokens_per_second": token_rate}
    summary = [
        f"Wrote {rows:,} rows to {output}",
        f"Tokens: {before:,} -> {after:,} ({kept:.1%} kept)",
        f"Speed: {row_rate:,.0f} rows and {token_rate:,.0f} tokens a second "
        f"({seconds:.1f} s, workers: {written.workers})",
    ]
    return Result(figures | {"workers": written.workers}, summary=summary, rows=written.rows)
