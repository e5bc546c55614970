"""Labels go by name, so that the 1 of a Parquet file is the "1" of a CSV file."""

from collections.abc import Iterable


def label_name(value: object) -> str | None:
    """None for a missing label."""
    if value is None or value != value:
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() or None


def sorted_labels(names: Iterable[str]) -> list[str]:
    """Whole numbers in numeric order, so that label 10 is class 10; then the rest, alphabetically."""
    return sorted(names, key=lambda name: (0, int(name), name) if is_integer(name) else (1, 0, name))


def is_integer(name: str) -> bool:
    return name.removeprefix("-").isdecimal() and len(name) < 19 and str(int(name)) == name
