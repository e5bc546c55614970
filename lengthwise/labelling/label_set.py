"""The classes to label with: their names, and any descriptions."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import yaml

from lengthwise.classification.labels import Labels, label_column
from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError, first_line
from lengthwise.core.labels import label_name, spelling_key
from lengthwise.core.locations import location
from lengthwise.core.settings import several
from lengthwise.linear.spool import MAX_CLASSES

NO_LABEL = -1  # in place of a class number

_FILE_ENDINGS = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class LabelSet:
    labels: Labels
    descriptions: Sequence[str]  # by class; empty where there is none

    @classmethod
    def of(cls, given: Any) -> Self:
        """Read `--labels`: a file, a comma-separated string, a list, or names with descriptions."""
        if isinstance(given, str):
            is_file = given.lower().endswith(_FILE_ENDINGS) or (
                "," not in given and location(given).is_file()
            )
            given = _read(given) if is_file else several(given)
        values = list(given)
        descriptions = list(given.values()) if isinstance(given, Mapping) else [None] * len(values)
        if any(isinstance(each, Mapping | list) for each in (*values, *descriptions)):
            raise UsageError(
                "--labels takes names, each with at most a description, as in: refund: wants money back"
            )
        names = list(map(label_name, values))
        if None in names or not 2 <= len(names) <= MAX_CLASSES:
            raise UsageError(
                f"--labels needs 2 to {MAX_CLASSES:,} names, as in a,b,c, or a .yaml or .json file of them."
            )
        keys = [spelling_key(str(name)) for name in names]
        if repeated := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
            raise UsageError(f"--labels has one name twice: {listed(repeated)}. Give each class its own.")
        column = pa.array(names, pa.string()) if isinstance(values[0], str) else label_column(values)
        return cls(
            Labels(list(map(str, names)), column),
            [" ".join(str(each or "").split()) for each in descriptions],
        )

    @classmethod
    def without_descriptions(cls, labels: Labels) -> Self:
        return cls(labels, [""] * len(labels))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> list[str]:
        return self.labels.names

    def in_words(self) -> list[str]:
        """Return each class as a phrase, for a model that knows only ordinary text."""
        spoken = (re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_+", " ", name) for name in self.names)
        return [
            f"{name}: {text}" if text else name for name, text in zip(spoken, self.descriptions, strict=True)
        ]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """A name is matched in any case, and with spaces for its underscores unless that is ambiguous."""
        keys = list(map(spelling_key, self.names))
        spaced = [key.replace("_", " ") for key in keys]
        loose = {key: number for number, key in enumerate(spaced) if spaced.count(key) == 1}
        return loose | {key: number for number, key in enumerate(keys)}

    def number_of(self, answer: Any) -> int:
        if isinstance(answer, list | tuple | set):
            raise UsageError(
                "label gives one label a row, and the teacher gave a list. Return one label, or None."
            )
        key = spelling_key(label_name(answer) or "")
        return self._numbers.get(key, self._numbers.get(key.replace("_", " "), NO_LABEL))


class _NamesLoader(yaml.BaseLoader):
    """Keeps every value as it is written, so that a label such as `no` or `1.10` stays itself."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.YAMLError("a name is there twice")
        return mapping


def _read(name: str) -> Any:
    try:
        content = location(name).read_bytes()
        found = json.loads(content) if name.lower().endswith(".json") else yaml.load(content, _NamesLoader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UsageError(
            f"The labels in {name} can't be read: {' '.join(str(error).split())[:200] or first_line(error)}. "
            "Save it "
            'as UTF-8, with a line such as refund: "wants money back" for each label.'
        ) from None
    if not isinstance(found, dict | list):
        raise UsageError(f'{name} should have a line such as refund: "wants money back" for each label.')
    return found
