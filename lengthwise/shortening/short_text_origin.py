"""Finding which shortener made an input's `short_text`, so that a model trained on it can include it.

`shorten` records its settings beside its output, and saves any fitted guide there too. A data frame has them
in its `attrs`.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from lengthwise.core.errors import UsageError
from lengthwise.core.locations import location
from lengthwise.core.progress import Progress
from lengthwise.corpus.memory import library_of
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.training_columns import TrainingColumns
from lengthwise.corpus.writer import record_of
from lengthwise.jobs.run import LabelledInput
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import is_short_column

_ATTRIBUTE = "lengthwise_shorten"

Job = dict[str, Any]  # what `shorten` records: its `settings`, `text_columns` and `added_columns`


@dataclass(frozen=True)
class ShortTextOrigin:
    """Where a column of shortened texts came from, as far as that is known."""

    shortener: ShortenerSpec | None = None
    whole_columns: list[str] | None = None
    may_leak_labels: bool = False

    def columns_to_read(self, trained_on: TrainingColumns) -> TrainingColumns:
        """Return the columns that the model reads from new rows: the whole texts, if it can shorten them."""
        if self.whole_columns is None:
            return trained_on
        text, *pairs = self.whole_columns
        return replace(trained_on, text=text, pair=pairs[0] if pairs and trained_on.pair else None)


class _FrameNote(str):
    """The job as JSON, which pandas can store in a file. In this process it also holds the shortener."""

    shortener: ShortenerSpec

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def record_shortener(shortener: ShortenerSpec, job: Job, target: Path | None, rows: Any) -> None:
    """Keep, with the finished output of `shorten`, what `short_text_origin` needs."""
    if target is not None and shortener.guide is not None:
        shortener.save(_shortener_beside(target))
    if library_of(rows) == "pandas":
        note = _FrameNote(json.dumps(job))
        note.shortener = shortener
        rows.attrs[_ATTRIBUTE] = note


def _shortener_beside(output: Path) -> Path:
    return output.with_name(output.name + ".lengthwise.shortener")


def short_text_origin(
    sources: Sequence[LabelledInput | None],
    named: ShortenerSpec | None,
    method: str | None,
    progress: Progress,
) -> ShortTextOrigin | None:
    """Return where the training rows' shortened texts came from, or None if they are whole texts.

    `named` is the value of --shortener, and `method` that of --shorten.
    """
    training, *others = filter(None, sources)
    column = training.columns.text
    if len({is_short_column(source.columns.text) for source in (training, *others)}) > 1:
        raise UsageError(
            "Some of the files hold short_text and others whole texts. Shorten all of them with one "
            "shortener, or give the whole texts and --shorten."
        )
    if not is_short_column(column):
        return None
    if method is not None:
        raise UsageError(
            f"{column!r} is shortened already. Leave out --shorten, or give the whole texts' --text-column."
        )
    origin = _recorded_origin(training, column)
    if len(origin.whole_columns or training.columns.text_inputs) != len(training.columns.text_inputs):
        origin = ShortTextOrigin(may_leak_labels=origin.may_leak_labels)  # a pair shares one budget
    if named is not None:
        named.require_fitted()
        return ShortTextOrigin(named, origin.whole_columns, named.may_leak_labels)
    if origin.shortener is None:
        progress.warn(
            f"No record tells which shortener made {column!r}, so the model will refuse whole texts. To have "
            "it shorten them, name that shortener with --shortener DIR (from `shorten --save-shortener`)."
        )
    else:
        progress.notice(
            f"The model will include the shortener that made {column!r}, and apply it to whole texts."
        )
    return origin


def _recorded_origin(source: LabelledInput, column: str) -> ShortTextOrigin:
    given, corpus = source.input.given, source.input.corpus
    if library_of(given) == "pandas" and (note := given.attrs.get(_ATTRIBUTE)):
        return _origin_of(json.loads(note), column, getattr(note, "shortener", None))
    if corpus is None or not isinstance(given, str):
        return ShortTextOrigin()
    paths = [corpus.path] if record_of(corpus.path) else [file.path for file in corpus.files]
    jobs = [_shorten_job_of(path, column) for path in paths]
    first = jobs[0]
    if first is None or any(other is None or other[1]["settings"] != first[1]["settings"] for other in jobs):
        return ShortTextOrigin()
    return _origin_of(first[1], column, _shortener_beside(first[0]))


def _shorten_job_of(path: Path, column: str) -> tuple[Path, Job] | None:
    """Follow the records back, as through `rebalance`, to the `shorten` that added the column."""
    visited = set()
    with suppress(UsageError, OSError):
        while path not in visited and (record := record_of(path)):
            visited.add(path)
            job = record["job"]
            if job["command"] == "shorten" and column in job["added_columns"]:
                return path, job
            path = location(job["input"]["path"])
            if not record_of(path) or Corpus.open(str(path)).fingerprint != job["input"]["fingerprint"]:
                break  # the file has been rewritten since, perhaps by another shortener
    return None


def _origin_of(job: Job, column: str, guided: ShortenerSpec | Path | None) -> ShortTextOrigin:
    """Return the origin that a record of `shorten` describes.

    For a method that learns from labels, `guided` is the fitted shortener or its folder.
    """
    if column not in job["added_columns"] or is_short_column(job["text_columns"][0]):
        return ShortTextOrigin()  # a text that was shortened twice has no one shortener
    recorded = job["settings"]
    settings = ShortenSettings.of(**{k: v for k, v in recorded.items() if k in ShortenSettings.model_fields})
    with suppress(UsageError):  # its model or its guide is gone
        if isinstance(guided, ShortenerSpec):
            shortener = guided
        elif settings.learns and guided is not None:
            shortener = ShortenerSpec.load(guided)
        else:
            shortener = ShortenerSpec.prepare(settings)
        if shortener.identity()["guide"] == recorded["guide"]:
            shortener = replace(shortener, settings=settings)
            return ShortTextOrigin(shortener, job["text_columns"], shortener.may_leak_labels)
    return ShortTextOrigin(None, None, settings.learns and not recorded.get("knows_fitted_rows"))


def check_guide(
    made_by: ShortTextOrigin | ShortenerSpec | None, min_precision: float | None, progress: Progress
) -> None:
    """Warn, or refuse --min-precision, if the guide may leak labels into the validation scores.

    A guide from an earlier release doesn't record its training rows, so they can't be left out.
    """
    if made_by is None or not made_by.may_leak_labels:
        return
    cause = (
        "The shortener was fitted by an earlier release, whose guide gives away the labels of the rows that "
        "it was fitted on."
    )
    cure = "Fit it again (--fit-on), or train on the whole texts with --shorten."
    if min_precision is not None:
        raise UsageError(f"{cause} So --min-precision can't be promised. {cure}")
    progress.warn(f"{cause} If any of them are among these rows, the validation figures are too high. {cure}")
