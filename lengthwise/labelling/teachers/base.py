"""What the job asks of a teacher, and a Python function as one."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, Protocol

import pyarrow as pa

from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.labelling.label_set import LabelSet

_FUNCTION_BATCH = 32  # so that an interruption loses little


class Deliver(Protocol):
    def __call__(self, positions: Sequence[int], classes: Sequence[int], keep: bool = True) -> None:
        """Take the answers for some rows of a table. A rerun asks again for those that aren't kept."""


class Teacher(ABC):
    def __init__(self, name: str, labels: LabelSet) -> None:
        self.name, self.labels = name, labels
        self.wasted_calls = 0  # that may have been paid for, and gave no answer
        self.usage = Counter[str]()

    @abstractmethod
    def identity(self) -> Any:
        """Return, as JSON values, all that decides an answer besides the text."""

    @abstractmethod
    def ask(self, texts: pa.Table, deliver: Deliver, max_calls: int) -> None:
        """Deliver each row's answer as soon as it is known. A row is skipped only if the calls run out."""

    def description(self) -> list[str]:
        """Return what `--dry-run` shows."""
        return [f"The teacher is {self.name}."]


class FunctionTeacher(Teacher):
    def __init__(self, function: Callable[[list[Any]], Any], labels: LabelSet) -> None:
        super().__init__(getattr(function, "__qualname__", type(function).__qualname__), labels)
        self.function = function

    def identity(self) -> Any:
        """Go by the function's name and code. What it reads from elsewhere can't be seen."""
        code = getattr(getattr(self.function, "func", self.function), "__code__", None)
        return [self.name, code and stable_hash(*_code_parts(code)), self.labels.names]

    def ask(self, texts: pa.Table, deliver: Deliver, max_calls: int) -> None:
        sides = [column.to_pylist() for column in texts.columns]
        rows = sides[0] if len(sides) == 1 else list(zip(*sides, strict=True))
        for start in range(0, len(rows), _FUNCTION_BATCH):
            given = self.function(batch := rows[start : start + _FUNCTION_BATCH])
            if (
                isinstance(given, str)
                or not hasattr(given, "__iter__")
                or len(given := list(given)) != len(batch)
            ):
                raise UsageError(
                    f"The teacher was given a list of {len(batch)} texts, and must return as many labels, "
                    "with None where it has no answer."
                )
            deliver(range(start, start + len(batch)), list(map(self.labels.number_of, given)))


def _code_parts(code: CodeType) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_parts(constant)
        else:
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)
