"""Which columns hold the text, its pair and the label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lengthwise.core.errors import UsageError

_TEXT_NAMES = {"text", "review", "sentence", "content", "body", "message", "document", "abstract", "comment"}
_PAIR_NAMES = [
    ("claim", "evidence"),
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("text", "text_pair"),
]
_LABEL_NAMES = {"label", "labels", "class", "category", "sentiment", "target"}


@dataclass(frozen=True)
class Columns:
    text: str
    pair: str | None = None
    label: str | None = None

    @property
    def sides(self) -> list[str]:
        return [self.text] if self.pair is None else [self.text, self.pair]


def find_texts(names: Sequence[str], strings: Sequence[str], text: str | None, pair: str | None) -> Columns:
    """Check the named columns, or find them when obvious. `strings` are the columns that hold text."""
    for option, given in (("--text-column", text), ("--pair-column", pair)):
        if given is not None and require(names, given, option) not in strings:
            raise UsageError(f"Column {given!r} does not hold text. Columns that do: {listed(strings)}.")
    if text is not None:
        if text == pair:
            raise UsageError("--text-column and --pair-column name the same column.")
        return Columns(text, pair)
    edits = [name.removesuffix("source_row") + "edit" for name in names if name.endswith("source_row")]
    candidates = [name for name in strings if name not in (pair, *edits) and _plain(name) not in _LABEL_NAMES]
    by_plain_name = {_plain(name): name for name in candidates}
    known = [name for name in candidates if _plain(name) in _TEXT_NAMES]
    for first, second in _PAIR_NAMES:
        if pair is None and {first, second} <= by_plain_name.keys() and len(known) == (first in _TEXT_NAMES):
            return Columns(by_plain_name[first], by_plain_name[second])
    for found in ([name for name in known if _plain(name) == "text"], known, candidates):
        if len(found) == 1:
            return Columns(found[0], pair)
    raise UsageError(f"Which column holds the text? Name it with --text-column. Columns: {listed(names)}.")


def find_label(names: Sequence[str], texts: Columns, label: str | None) -> Columns:
    if label is not None:
        if require(names, label, "--label-column") in texts.sides:
            raise UsageError(f"Column {label!r} can't be both the text and the label.")
        return Columns(texts.text, texts.pair, label)
    known = [name for name in names if name not in texts.sides and _plain(name) in _LABEL_NAMES]
    for found in ([name for name in known if _plain(name) == "label"], known):
        if len(found) == 1:
            return Columns(texts.text, texts.pair, found[0])
    raise UsageError(f"Which column holds the label? Name it with --label-column. Columns: {listed(names)}.")


def require(names: Sequence[str], name: str, option: str) -> str:
    if name not in names:
        raise UsageError(f"There is no column {name!r} ({option}). Columns: {listed(names)}.")
    return name


def refuse_clashes(names: Sequence[str], added: Iterable[str]) -> None:
    if clashes := [name for name in added if name in names]:
        raise UsageError(
            f"The input already has {listed(clashes)}, which would be replaced. "
            "Name the new columns apart with --column-prefix, such as --column-prefix new_"
        )


def listed(names: Iterable[object], most: int = 30) -> str:
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest or "none"


def _plain(name: str) -> str:
    return name.strip().lower()


def origin_column(names: Sequence[str]) -> str | None:
    """The column in which `rebalance` named each row's source, under any prefix. The first is the oldest."""
    return next((name for name in names if name.endswith("source_row")), None)
