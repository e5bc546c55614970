"""What the reader of a labelling tool's export tells the general reader."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from lengthwise.core.progress import Progress
from lengthwise.corpus.edits import Computed, Edit, Source, decoded, first_cells

# Given the rows, the label column, and the labels of the model or the training rows if there are any.
LabelEdits = Callable[[Source, str, Set[str] | None, Progress], list[Edit]]


def no_edits(source: Source, column: str, known: Set[str] | None, progress: Progress) -> list[Edit]:
    return []


@dataclass(frozen=True)
class Export:
    """An export of one tool. `PLAIN` stands for any other table."""

    tool: str | None = None
    columns: Edit | None = None  # adds plain columns, for every command
    answers: Sequence[str] = ()  # the columns with the annotators' answers, which are the candidate labels
    are_answers_certain: bool = True  # or else imported columns may be among them
    aliases: Mapping[str, str] = field(default_factory=dict)  # the tool's names for those columns
    label_edits: LabelEdits = no_edits  # once a column is the label
    separator: str | None = None  # that the tool puts between a row's labels
    empty_list: Literal["no label", "unclear"] | None = None  # what the tool means by one, if that is known
    is_declared: bool = False  # whether the user named the tool, or said that there is none


PLAIN = Export()


def new_columns(
    source: Source, sources: Sequence[str], function: Callable[..., Mapping[str, Any]]
) -> Computed:
    """Compute columns, except those that the input already has, as lengthwise's own outputs do."""
    computed, stored = Computed.of(source, sources, function), set(source.schema.names)
    return replace(computed, fields=[field for field in computed.fields if field.name not in stored])


def holds(source: Source, column: str, kind: type) -> bool:
    """Return whether the input has this column, and its first rows have a list or an object there."""
    if column not in source.schema.names:
        return False
    return any(isinstance(decoded(cell), kind) for cell in first_cells(source, column))


def majority(votes: Sequence[Any]) -> Any:
    """Return the answer that most annotators gave, or the last of those that tie. A list is one answer."""
    keys = [tuple(sorted(vote, key=str)) if isinstance(vote, list) else vote for vote in reversed(votes)]
    winner = Counter(keys).most_common(1)[0][0] if keys else None
    return list(winner) if isinstance(winner, tuple) else winner


def is_label(value: Any) -> bool:
    """Return whether a value is a label or a list of labels, rather than spans or a ranking."""
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, str | int | float) for item in items)
