"""How a delimited file separates and quotes its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lengthwise.core.columns import is_usual_name
from lengthwise.core.reading_settings import NO_MARK, ReadSettings
from lengthwise.corpus.grid import Cells, filled, named_header
from lengthwise.corpus.text_source import LONGEST_RECORD

_DELIMITERS = (",", "\t", ";", "|")
_NEVER = "\ud800"  # no decoded text holds it
_STEADY = 0.9


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escaped: bool = False  # \" for a quote mark, in place of ""
    padded: bool = False  # a space after each delimiter

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        csv.field_size_limit(LONGEST_RECORD)
        return csv.reader(
            lines,
            delimiter=_NEVER if self.delimiter == NO_MARK else self.delimiter,
            quotechar=None if self.quote == NO_MARK else self.quote,
            quoting=csv.QUOTE_NONE if self.quote == NO_MARK else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.escaped else None,
            skipinitialspace=self.padded,
            strict=strict,
        )

    def rows(self, sample: list[str]) -> Iterator[tuple[Cells, int]]:
        """Each row of a sample, and the line that it ends on."""
        reader = self.reader(sample, strict=False)
        with suppress(csv.Error):
            for cells in reader:
                yield cells, reader.line_num


def shape(dialect: Dialect, sample: list[str]) -> tuple[bool, float]:
    """Whether this gives a header of several usual columns, and the share of rows at one width above 1."""
    rows = [cells for cells, _ in dialect.rows(sample) if filled(cells)]
    if not rows:
        return False, 0.0
    header = named_header(rows)
    if header is not None and len(rows[header]) > 1:
        below = rows[header:]
        return True, sum(len(row) == len(below[0]) for row in below) / len(below)
    width, count = Counter(map(len, rows)).most_common(1)[0]
    return False, count / len(rows) * (width > 1)


def dialects_of(sample: list[str], usual: str, settings: ReadSettings) -> list[Dialect]:
    """The likeliest first. Only the whole file can tell the others from it."""
    delimiter = settings.delimiter or _delimiter(sample, usual, settings.quote)
    likeliest = _styled(delimiter, sample, settings.quote)
    others = [replace(likeliest, escaped=True)] if likeliest.quote != NO_MARK else []
    if settings.quote is None and any(f"{delimiter}'" in delimiter + line for line in sample):
        others.append(replace(likeliest, quote="'"))
    # Many tab-separated files quote nothing, and their quote marks are plain text.
    quotes_names = any(is_usual_name(name) for name in re.findall(r'"(\w+)"', sample[0] if sample else ""))
    if settings.quote is None and delimiter not in ",;" and not quotes_names:
        others.insert(0, replace(likeliest, quote=NO_MARK))
    return [likeliest, *others]


def _delimiter(sample: list[str], usual: str, quote: str | None) -> str:
    def rank(delimiter: str) -> tuple[bool, float, bool]:
        named, share = max(
            shape(_styled(delimiter, sample, mark), sample) for mark in (quote, quote or NO_MARK)
        )
        return named, round(share, 1), delimiter == usual

    best = max(_DELIMITERS, key=rank)
    named, share, _ = rank(best)
    if named:
        return best
    if named_header([cells for cells, _ in Dialect(NO_MARK).rows(sample) if filled(cells)]) == 0:
        return NO_MARK  # one column, whose texts may hold anything
    return best if share >= _STEADY or (best != usual and share >= 0.6) else usual


def _styled(delimiter: str, sample: list[str], quote: str | None) -> Dialect:
    lines = [line.rstrip("\r\n") for line in sample if line.strip()]
    mark = re.escape(_NEVER if delimiter == NO_MARK else delimiter)

    first = lines[0] if lines else ""
    if quote is None:
        wrapped = [bool(re.search(rf"(^|{mark} ?)'[^'].*'({mark}|$)", line[:4000])) for line in lines]
        quote = (
            "'" if wrapped[:1] == [True] and sum(wrapped) > len(lines) / 3 and '"' not in first[:1] else '"'
        )
    padded = (
        delimiter in ",;" and len(first) < 200 and 0 < first.count(delimiter) == first.count(f"{delimiter} ")
    )
    padded = padded and sum(line.partition(delimiter)[2][:1] == " " for line in lines) > 0.6 * len(lines)
    return Dialect(delimiter, quote, padded=padded)
