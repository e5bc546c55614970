"""Which columns hold the text, its pair and the label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lengthwise.core.errors import UsageError

MAX_COLUMNS = 10_000
GENERATED = "generated"  # the `edit` of a row that `augment` added

_TEXT_NAMES = {"text", "review", "sentence", "content", "body", "message", "document", "abstract", "comment"}
_TITLE_NAMES = {"title", "subject"}
_PAIR_NAMES = [
    ("claim", "evidence"),
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("text", "text_pair"),
    ("short_text", "short_pair"),
]
_LABEL_NAMES = {"label", "labels", "class", "category", "sentiment", "target"}
_NON_TEXT_NAMES = _LABEL_NAMES | {"id", "idx", "index"}
_OTHER_NAMES = {"title", "rating", "score", "keywords", "short_text", "generated_text"}
_USUAL_NAMES = _TEXT_NAMES | _NON_TEXT_NAMES | _OTHER_NAMES | {name for pair in _PAIR_NAMES for name in pair}


class UnclearColumn(UsageError):
    """It is ambiguous which column is meant, or how to read it. The message asks the user."""


@dataclass(frozen=True)
class Columns:
    text: str
    pair: str | None = None
    label: str | None = None

    @property
    def text_inputs(self) -> list[str]:
        return [self.text] if self.pair is None else [self.text, self.pair]


def find_texts(names: Sequence[str], strings: Sequence[str], text: str | None, pair: str | None) -> Columns:
    """Check the named columns, or find them when obvious. `strings` are the columns that hold text."""
    text = None if text is None else require(names, text, "--text-column")
    pair = None if pair is None else require(names, pair, "--pair-column")
    for given in (text, pair):
        if given is not None and given not in strings:
            raise UsageError(f"Column {given!r} does not hold text. Columns that do: {listed(strings)}.")
    if text is not None:
        if text == pair:
            raise UsageError("--text-column and --pair-column name the same column.")
        return Columns(text, pair)
    edits = edit_columns(names)
    candidates = [
        name for name in strings if name not in (pair, *edits) and _normalised(name) not in _NON_TEXT_NAMES
    ]
    by_plain_name = {_normalised(name): name for name in candidates}
    known = [name for name in candidates if _normalised(name) in _TEXT_NAMES]
    for first, second in _PAIR_NAMES:
        if pair is None and {first, second} <= by_plain_name.keys() and len(known) == (first in _TEXT_NAMES):
            return Columns(by_plain_name[first], by_plain_name[second])
    if not known and "text" in map(_normalised, set(names) - {pair} - set(strings)):
        raise UnclearColumn(
            f"The column called text does not hold text. Fix it, or name one of {listed(strings)} "
            "with --text-column."
        )
    for found in ([name for name in known if _normalised(name) == "text"], known, candidates):
        if len(found) == 1:
            return Columns(found[0], pair)
    raise UnclearColumn(f"Which column holds the text? Name it with --text-column. Columns: {listed(names)}.")


def find_label(names: Sequence[str], texts: Columns, label: str | None) -> Columns:
    if label is not None:
        if (label := require(names, label, "--label-column")) in texts.text_inputs:
            raise UsageError(f"Column {label!r} can't be both the text and the label.")
        return Columns(texts.text, texts.pair, label)
    known = [name for name in names if name not in texts.text_inputs and _normalised(name) in _LABEL_NAMES]
    for found in ([name for name in known if _normalised(name) == "label"], known):
        if len(found) == 1:
            return Columns(texts.text, texts.pair, found[0])
    raise UnclearColumn(
        f"Which column holds the label? Name it with --label-column. Columns: {listed(names)}."
    )


def find_column(names: Sequence[str], given: str) -> str | None:
    """Find a column by name, ignoring case and spacing if that is unambiguous, or by its number from 1."""
    for found in (
        [name for name in names if name == given],
        [n for n in names if _normalised(n) == _normalised(given)],
    ):
        if len(found) == 1:
            return found[0]
    if not given.isdecimal():
        return None
    if f"column_{given}" in names:  # an empty column before it is left out, and keeps its number
        return f"column_{given}"
    return names[int(given) - 1] if 0 < int(given) <= len(names) else None


def require(names: Sequence[str], name: str, option: str) -> str:
    if (found := find_column(names, name)) is None:
        numbers = " Their numbers start at 1." if name.isdecimal() else ""
        raise UsageError(f"There is no column {name!r} ({option}). Columns: {listed(names)}.{numbers}")
    return found


def is_usual_name(name: str) -> bool:
    return len(name) < 40 and _normalised(name) in _USUAL_NAMES


def names_texts(name: str) -> bool:
    """Return whether a column's name suggests texts.

    This accepts names such as "question", which could also be a class.
    """
    return _normalised(name).removesuffix("s") in _TEXT_NAMES | {
        "tweet",
        "post",
        "utterance",
        "question",
        "headline",
    }


def names_title(name: str) -> bool:
    return _normalised(name) in _TITLE_NAMES


def names_label(name: str) -> bool:
    return _normalised(name) in _LABEL_NAMES


def check_columns(count: int, where: object) -> None:
    if count > MAX_COLUMNS:
        raise UsageError(f"{where} has more than {MAX_COLUMNS:,} columns. Save it with those that you need.")


def refuse_clashes(names: Sequence[str], added: Iterable[str]) -> None:
    if clashes := [name for name in added if name in names]:
        raise UsageError(
            f"The input already has {listed(clashes)}, which would be replaced. "
            "Give the new columns other names with --column-prefix, such as --column-prefix new_"
        )


def listed(names: Iterable[object], most: int = 30) -> str:
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest or "none"


def _normalised(name: str) -> str:
    return "_".join(name.lower().split())


def origin_column(names: Sequence[str]) -> str | None:
    """Return the column in which `rebalance` or `augment` recorded each row's source.

    It may have any prefix. Of several, the first is the oldest.
    """
    return next((name for name in names if name.endswith("source_row")), None)


def edit_columns(names: Sequence[str]) -> list[str]:
    """Return the columns in which `rebalance` or `augment` recorded what they did to each row."""
    paired = (name.removesuffix("source_row") + "edit" for name in names if name.endswith("source_row"))
    return [name for name in paired if name in names]
