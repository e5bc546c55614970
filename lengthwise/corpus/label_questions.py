"""Asking the user where a column of labels can be read in two ways."""

import re
from collections.abc import Set

import pyarrow as pa

from lengthwise.core.columns import UnclearColumn, listed
from lengthwise.corpus.label_columns import FoundLabels, KnownLabels
from lengthwise.corpus.tools import Export

_SEPARATORS = ",;|#"
_DECIMAL_COMMA = re.compile(r"-?\d*,\d+")


def joined_labels(found: FoundLabels, separator: str, known: KnownLabels | None) -> list[str]:
    """Return the labels that contain the separator, if splitting on it leaves fewer distinct labels."""
    names = {label.strip() for label in found.counts if isinstance(label, str)}
    names |= set() if known is None else known.names
    parts = {name: _parts(name, separator) for name in names}
    joined = sorted(name for name in names if len(parts[name]) > 1 and not (known and name in known.names))
    return joined if len(set().union(*parts.values())) < len(names) else []


def _parts(name: str, separator: str) -> Set[str]:
    """Split a label on the separator. Names such as C# and 1,5 stay whole."""
    parts = {part.strip() for part in name.split(separator)}
    return {name} if "" in parts or _DECIMAL_COMMA.fullmatch(name) else parts


def ask_about_separator(found: FoundLabels, known: KnownLabels | None) -> None:
    for separator in _SEPARATORS:
        if joined := joined_labels(found, separator, known):
            raise UnclearColumn(
                f"Are labels such as {listed(joined[:2])} in {found.column.name!r} several labels of "
                f"one row? Then give --label-separator '{separator}'. To make each a class of its "
                "own, give --label-separator none."
            )


def ask_about_empty_lists(found: FoundLabels, export: Export, known: KnownLabels | None) -> None:
    """Ask what an empty list means, if that is ambiguous.

    In multi-label data it means that no label applies. Among single labels, it may mean that the row is
    unlabelled.
    """
    is_explicit = found.column.is_indicator or pa.types.is_struct(found.stored_type)
    if not (rows := found.counts[()]) or found.column.empty or is_explicit or export.empty_list == "no label":
        return
    has_several = (known and known.has_several) or any(labels for labels, _ in found.without_one_label())
    if export.empty_list == "unclear" or not has_several:
        raise UnclearColumn(
            f"{rows:,} rows have an empty list in {found.column.name!r}. If nobody has labelled them yet, "
            "give --empty-labels skip to leave them out. If no label applies, give --empty-labels keep."
        )
