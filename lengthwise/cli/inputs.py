"""Opening a command's inputs and finding their columns, before Ray starts."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lengthwise.cli.options import split
from lengthwise.cli.reading_options import ReadFlags
from lengthwise.cli.running import Run
from lengthwise.core.errors import UsageError
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.corpus.naming import Named, respelled
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.table_file import MOST_CHUNK_ROWS
from lengthwise.corpus.writer import bad_rows_file, write_bad_rows

if TYPE_CHECKING:
    from lengthwise.pipelines.labelled import Source

_SPLITS = ("train", "validation", "test")


def open_corpus(
    run: Run, flags: ReadFlags, source: str, limit: int | None = None, most_rows: int = MOST_CHUNK_ROWS
) -> Corpus:
    corpus = Corpus.open(source, limit, ReadSettings.of(**flags.given), run.progress, most_rows)
    if corpus.bad_rows:
        run.bad_rows += corpus.bad_rows
        run.bad_rows_file = run.bad_rows_file or bad_rows_file(flags.output, corpus.path)
        write_bad_rows(run.bad_rows_file, run.bad_rows)
        run.progress.warn(
            f"Skipped {len(corpus.bad_rows):,} bad rows of {source}. They are in {run.bad_rows_file}."
        )
    if not corpus.schema.names:
        raise UsageError(f"{source} is empty.")
    return corpus


class LabelledFiles:
    """One file, or else training, validation and test files. Their columns are checked at once."""

    def __init__(
        self, run: Run, flags: ReadFlags, names: Sequence[str | None], limit: int | None, named: Named
    ) -> None:
        self.count, opened, self.named = len(names), {}, {}
        for part, name in enumerate(names):
            if name is None:
                continue
            own = (
                flags.for_split(_SPLITS[part]) if part else flags.preferring("train") if names[1:] else flags
            )
            corpus = open_corpus(run, own, name, None if part else limit)
            try:
                self.named[part] = named.completed(corpus, run.progress, with_label=True)
                opened[part] = corpus, str(self.named[part].labelled_in(corpus.schema).label)
            except UsageError as error:
                raise UsageError(f"{name}: {error}") from None
        self.corpora = dict(zip(opened, respelled(list(opened.values()), run.progress), strict=True))
        self.first = self.corpora[0]

    @property
    def paths(self) -> list[Path]:
        return [path for corpus in self.corpora.values() for path in corpus.paths]

    def first_source(self) -> "Source":
        return self._source(0)

    def sources(self) -> "list[Source | None]":
        """Ray must be running."""
        return [self._source(part) if part in self.corpora else None for part in range(self.count)]

    def _source(self, part: int) -> "Source":
        from lengthwise.pipelines.labelled import Source
        from lengthwise.pipelines.sources import rows_of

        return Source.of(rows_of(self.corpora[part]), self.named[part], self.corpora[part].schema)


def parse_label_map(entries: list[str] | None) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in split(entries)]
    if not all(own.strip() and new.strip() for own, _, new in pairs):
        raise UsageError("--label-map takes the model's label, =, and the data's: NEGATIVE=0,POSITIVE=1")
    return {own.strip(): new.strip() for own, _, new in pairs}
