"""Opening a command's input and finding its columns, before Ray starts."""

from collections.abc import Sequence
from pathlib import Path

from lengthwise.cli.options import split
from lengthwise.core.errors import UsageError
from lengthwise.corpus.reader import Corpus
from lengthwise.methods.lengths.measuring import SavedSplit
from lengthwise.pipelines.labelled import Named, Source
from lengthwise.pipelines.rebalancing import split_before_remedy
from lengthwise.pipelines.sources import rows_of


def open_corpus(source: str, limit: int | None) -> Corpus:
    corpus = Corpus.open(source, limit)
    if not corpus.schema.names:
        raise UsageError(f"{source} is empty.")
    return corpus


class LabelledFiles:
    """Training, validation and test files, in that order. Their columns are checked at once."""

    def __init__(self, names: Sequence[str | None], limit: int | None, named: Named) -> None:
        first = next(name for name in names if name is not None)
        self.named = named
        self.corpora = [
            None if name is None else Corpus.open(name, limit if at == names.index(first) else None)
            for at, name in enumerate(names)
        ]
        for name, corpus in zip(names, self.corpora, strict=True):
            try:
                if corpus is not None:
                    named.labelled_in(corpus.schema)
            except UsageError as error:
                raise UsageError(f"{name}: {error}") from None

    @property
    def paths(self) -> list[Path]:
        return [
            path for corpus in self.corpora if corpus is not None for path in (corpus.path, *corpus.files)
        ]

    @property
    def first(self) -> Corpus:
        return next(corpus for corpus in self.corpora if corpus is not None)

    def saved_split(self) -> SavedSplit | None:
        return split_before_remedy(self.first)

    def first_source(self) -> Source:
        return next(source for source in self.sources() if source is not None)

    def sources(self) -> list[Source | None]:
        """Ray must be running."""
        return [
            None if corpus is None else Source.of(rows_of(corpus), self.named, corpus.schema)
            for corpus in self.corpora
        ]


def parse_label_map(entries: list[str] | None) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in split(entries)]
    if not all(own.strip() and new.strip() for own, _, new in pairs):
        raise UsageError("--label-map takes the model's label, =, and the data's: NEGATIVE=0,POSITIVE=1")
    return {own.strip(): new.strip() for own, _, new in pairs}
