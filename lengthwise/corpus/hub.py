"""Hugging Face datasets, on the Hub, in a folder or in memory, and the choice among any input's splits."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from lengthwise.core.columns import find_column, listed, require
from lengthwise.core.errors import UsageError, first_line
from lengthwise.core.locations import is_uri
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.core.settings import anchor_folder
from lengthwise.corpus.arrow_types import plain_table
from lengthwise.corpus.derived_columns import Joined
from lengthwise.corpus.typed_tables import ClassNames, TypedFile

_PREFIXES = ("hf://datasets/", "hf:")
_OWNERS = {
    "stanfordnlp": ("imdb", "sst2", "snli"),
    "fancyzhx": ("ag_news", "amazon_polarity", "yelp_polarity", "dbpedia_14"),
    "cornell-movie-review-data": ("rotten_tomatoes",),
    "nyu-mll": ("glue", "multi_nli"),
}
_STRETCH_ROWS = 65536
_SPLIT = re.compile(r"(?:^|[-_.])(train|test|valid|val|dev)(?:ing|ation)?(?:$|[-_.\d])", re.IGNORECASE)
_SPLIT_ALIASES = {"val": "validation", "valid": "validation", "dev": "validation"}


def hub_name(source: str) -> str | None:
    """Return the dataset name in an hf: source, or None.

    A URI of files on the Hub gives None, and is left to fsspec.
    """
    if source.startswith("hf://") and source.rstrip("/").count("/") != 4:
        return None
    name = next((source.removeprefix(p).rstrip("/") for p in _PREFIXES if source.startswith(p)), None)
    return name and name.removesuffix(f":{hub_split(source)}")


def hub_split(source: str) -> str | None:
    """Return the split in hf:OWNER/NAME:SPLIT."""
    found = re.fullmatch(r"hf:.+:([\w.]+)", source)
    return found[1] if found else None


def with_owner(name: str) -> str:
    """Prefix a bare dataset name with its owner.

    The Hub no longer accepts bare names, though tutorials still use them.
    """
    owner = next((owner for owner, names in _OWNERS.items() if name in names), "OWNER")
    return name if "/" in name else f"{owner}/{name}"


def is_saved_dataset(folder: Path) -> bool:
    saved = (folder / "state.json").exists() and (folder / "dataset_info.json").exists()
    return saved or (folder / "dataset_dict.json").exists()


class HubDataset(TypedFile):
    """A Hugging Face dataset.

    Each node loads it into its own `datasets` cache, and no dataset script is ever run.
    """

    format = "huggingface"

    def __init__(self, name: str | Path, settings: ReadSettings) -> None:
        self.saved = not isinstance(name, str)
        self.name = str(name) if self.saved else anchor_folder(str(name))
        super().__init__(Path(self.name) if isinstance(name, str) else name)
        self.settings = settings
        self.split: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rows"}

    @cached_property
    def rows(self) -> Any:
        import datasets

        datasets.disable_progress_bars()
        try:
            if self.saved:
                loaded = datasets.load_from_disk(self.name)
            else:
                loaded = datasets.load_dataset(self.name, self.settings.subset)
        except Exception as error:  # it has dozens of kinds
            cure = "Check its name and --subset. A private one needs HF_TOKEN."
            if (whole := with_owner(self.name)) != self.name:
                cure = f"Give its name with its owner: hf:{whole}"
            raise UsageError(
                f"The dataset {self.name} can't be loaded: {first_line(error)}\n{cure}"
            ) from error
        if isinstance(loaded, dict):
            cure = f"write {self.name}/SPLIT" if self.saved else f"write hf:{self.name}:SPLIT"
            self.split = chosen_split(list(loaded), self.settings, self.name, cure)
            loaded = loaded[self.split]
        return loaded.with_format("arrow")

    def decisions(self) -> dict[str, Any]:
        return super().decisions() | {"split": self.split}

    def stamp(self) -> tuple[int, object]:
        return self.rows.data.nbytes, self.rows._fingerprint

    def is_visible(self) -> bool:
        return not (self.saved or Path(self.name).is_absolute()) or is_uri(self.name) or self.path.exists()

    def stretches(self) -> list[tuple[int, float]]:
        self.describe(self.rows.features.arrow_schema)
        count, row_bytes = len(self.rows), self.rows.data.nbytes / max(1, self.rows.data.num_rows)
        return [(min(_STRETCH_ROWS, count - at), row_bytes) for at in range(0, count, _STRETCH_ROWS)]

    def batches(self, stretch: int, rows: int, columns: list[str]) -> Iterator[pa.Table]:
        end = min((stretch + 1) * _STRETCH_ROWS, len(self.rows))
        for start in range(stretch * _STRETCH_ROWS, end, rows):
            yield self.rows[start : min(start + rows, end)].select(columns)


def tables_in_memory(dataset: Any, settings: ReadSettings, limit: int | None) -> Iterator[pa.Table]:
    """Yield the rows of a `Dataset`, an `IterableDataset` or a dict of them, with its maps and filters."""
    if isinstance(dataset, dict):
        dataset = dataset[chosen_split(list(dataset), settings, "The dataset")]
    if limit is not None:
        dataset = dataset.take(min(limit, getattr(dataset, "num_rows", limit)))
    stored = dataset.features and dataset.features.arrow_schema
    for table in dataset.with_format("arrow").iter(batch_size=4096):
        names = ClassNames.of(stored or table.schema)
        table = names.named(plain_table(table), names.schema(table.schema))
        text = settings.text_column or ""
        if "," in text and not find_column(table.column_names, text):
            parts = [require(table.column_names, part, "--text-column") for part in text.split(",")]
            table = Joined(parts, text).applied(table)
        yield table


def split_in(name: str) -> str | None:
    """Return the split that a file or folder name mentions, or None."""
    found = _SPLIT.search(name)
    return _SPLIT_ALIASES.get(found[1].lower(), found[1].lower()) if found else None


def chosen_split(
    splits: Sequence[str], settings: ReadSettings, where: object, otherwise: str = "pass that split alone"
) -> str:
    """Choose one split, or ask the user to.

    Training, validation and test rows must never be read together.
    """
    wanted = settings.split or settings.usual_split
    if wanted is None and len(splits) == 1:
        return splits[0]
    for split in sorted(splits, key=lambda split: split != wanted):
        if wanted and (split == wanted or split_in(wanted) == _SPLIT_ALIASES.get(split, split)):
            return split
    lack = f"has no split {wanted!r}" if wanted else "has several splits"
    raise UsageError(
        f"{where} {lack}. Choose one with --split: {listed(splits)}. For --test or --validation, {otherwise}."
    )
