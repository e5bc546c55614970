"""A blind rating by people: the sheet that they fill in, its key, and the means."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import location, make_folder
from lengthwise.core.stored import rating_key, read_record, write_record
from lengthwise.corpus.spreadsheet import MAX_CELL_CHARACTERS, new_workbook, sheets_of, write_text

_QUALITIES = ("fluency", "cohesion")
_HEADER = ("id", "text", *_QUALITIES)
_BEST = 5
_INSTRUCTIONS = (
    "On the Ratings sheet, give each text two scores from 0 (worst) to 5 (best).",
    "People wrote some texts, and a program wrote the others. Score what you read, without guessing which.",
    "Fluency: how well formed is the language? Look at grammar, choice of words and flow.",
    "Cohesion: does the text hang together? Ask two things.",
    "1. Do its sentences stay with the same few subjects, so that you always know what it is about?",
    "2. Do words of related meaning run through it, and tie its sentences to one theme?",
    "Work alone, and leave the id column as it is. To skip a text, leave its scores empty.",
)


def write_rating_sheet(sheet: Path, texts: Mapping[str, Sequence[str]], seed: int) -> int:
    """Write a sheet for raters, and its key. Return the number of texts in it.

    `texts` maps each source to its texts. Neither the order nor the ids reveal a text's source.
    """
    entries = [(source, text.strip()[:MAX_CELL_CHARACTERS]) for source in texts for text in texts[source]]
    random.Random(seed).shuffle(entries)
    ids = [f"t{number}-{stable_hash(text) % 16**6:06x}" for number, (_, text) in enumerate(entries, start=1)]
    make_folder(sheet.parent)
    with new_workbook(sheet) as book:
        wrapped, bold = book.add_format({"text_wrap": True, "valign": "top"}), book.add_format({"bold": True})
        instructions, ratings = book.add_worksheet("Instructions"), book.add_worksheet("Ratings")
        instructions.set_column(0, 0, 110, wrapped)
        instructions.write_column(0, 0, _INSTRUCTIONS)
        ratings.set_column(0, 3, 13, wrapped)
        ratings.set_column(1, 1, 100, wrapped)
        ratings.freeze_panes(1, 0)
        ratings.write_row(0, 0, _HEADER, bold)
        for row, (name, (_, text)) in enumerate(zip(ids, entries, strict=True), start=1):
            write_text(ratings, row, 0, name)
            write_text(ratings, row, 1, text)
        scale = {"validate": "decimal", "criteria": "between", "minimum": 0, "maximum": _BEST}
        ratings.data_validation(1, 2, len(entries), 3, scale)
    sources = {name: source for name, (source, _) in zip(ids, entries, strict=True)}
    write_record(rating_key(sheet), "rating-key", {"sources": sources})
    return len(entries)


def read_ratings(sheets: Sequence[str], key: str | None) -> dict[str, Any]:
    """Return the mean and the number of scores, for each source and quality."""
    paths = [location(name) for name in sheets]
    key_path = (
        location(key)
        if key
        else next((rating_key(path) for path in paths if rating_key(path).is_file()), None)
    )
    if key_path is None:
        raise UsageError("Name the .key.json file that was written with the sheet, with --rating-key.")
    sources = read_record(key_path, "rating-key")["sources"]
    scores = defaultdict(list)
    for path in paths:
        for number, row in _rated_rows(path):
            if row["id"] not in sources:
                raise UsageError(
                    f"{path}, row {number}: {key_path} has no id {row['id']!r}. Check --rating-key."
                )
            for quality in _QUALITIES:
                if row[quality]:
                    scores[sources[row["id"]], quality].append(_score(row[quality], f"{path}, row {number}"))
    if not scores:
        raise UsageError("The sheets hold no scores yet. Fill in their fluency and cohesion columns.")
    return {
        source: {
            quality: mean(scores[source, quality]) if scores[source, quality] else None
            for quality in _QUALITIES
        }
        | {f"{quality}_ratings": len(scores[source, quality]) for quality in _QUALITIES}
        for source in sorted(set(sources.values()))
    }


def _rated_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    for rows in sheets_of(path).values():
        header = [cell.strip().lower() for cell in rows[0]] if rows else []
        if {"id", *_QUALITIES} <= set(header):
            filled = ((number, row) for number, row in enumerate(rows[1:], start=2) if any(row))
            return [(number, dict(zip(header, map(str.strip, row), strict=True))) for number, row in filled]
    raise UsageError(f"{path} has no sheet with the columns id, fluency and cohesion. Use a --rating-sheet.")


def _score(cell: str, where: str) -> float:
    try:
        if 0 <= (score := float(cell.replace(",", "."))) <= _BEST:
            return score
    except ValueError:
        pass
    raise UsageError(f"{where}: {cell!r} is not a score from 0 to {_BEST}. Correct or clear that cell.")
