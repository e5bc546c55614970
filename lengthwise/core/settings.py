"""A setting is declared once. Its flag, keyword, help, request field and saved value come from that."""

import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from lengthwise.core.errors import UsageError
from lengthwise.core.old_pickles import moved_class

BERT_BASE = "google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ROBERTA_BASE = "FacebookAI/roberta-base"

OutputKind = Literal["rows", "classifier", "generator", "shortener", "comparison", "report", "rating-sheet"]

_SHARES = {
    *("keep", "budget", "budgets", "validation_share", "overlap", "blank_labels", "top_p", "tolerance"),
    *("min_precision", "min_score", "reject_rate", "keep_top", "agreement", "confidence"),
}


@dataclass(frozen=True)
class Usage:
    """How a setting is given, and what is done to the path that it names."""

    flags: tuple[str, ...] = ()  # where they don't follow from its name
    metavar: str | None = None
    shown: str | None = None  # its default, in words
    repeats: bool = False  # set automatically for a list or a mapping
    reads: Literal["data", "model", "file"] | None = None
    writes: OutputKind | None = None


def setting(default: Any, help: str, **more: Any) -> Any:
    """Declare a setting.

    `more` takes the fields of `Usage` and pydantic's bounds. A default of ... makes the setting required.
    """
    return _field(default, help, [Usage()], more)


def same_as(declared: type[BaseModel], name: str, default: Any = None, **more: Any) -> Any:
    """Declare a copy of another class's setting, with its bounds and help.

    The default is None unless one is given.
    """
    field = declared.model_fields[name]
    if default is None and field.default and not usage_of(field).shown:
        more.setdefault("shown", str(field.default))
    return _field(default, more.pop("help", field.description), field.metadata, more)


def _field(default: Any, help: str, metadata: list[Any], more: dict[str, Any]) -> FieldInfo:
    usage = {field.name: more.pop(field.name) for field in fields(Usage) if field.name in more}
    field: FieldInfo = Field(default, description=help, **more)
    field.metadata += [replace(each, **usage) if isinstance(each, Usage) else each for each in metadata]
    return field


def usage_of(field: FieldInfo) -> Usage:
    return next((each for each in field.metadata if isinstance(each, Usage)), Usage())


def anchor_folder(model: str) -> str:
    # Workers, and whoever opens the saved settings, have another working directory.
    folder = Path(model).expanduser()
    return str(folder.resolve()) if model and folder.is_dir() else model


def several(given: Any) -> list[Any]:
    """Convert one value, a list or a comma-separated string to a list."""
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    parts = (map(str.strip, value.split(",")) if isinstance(value, str) else [value] for value in values)
    return [part for pieces in parts for part in pieces if part != ""]


Item = TypeVar("Item")
Several = Annotated[tuple[Item, ...], BeforeValidator(several)]
ModelName = Annotated[str, AfterValidator(anchor_folder)]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )
    panel: ClassVar[str | None] = None  # under which `--help` lists the settings that this class declares

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Validate what the user gave. None means "not given"."""
        values = {name: _plain(value) for name, value in given.items() if value is not None}
        try:
            return cls(**values)
        except ValidationError as error:
            raise UsageError(" ".join(map(cls._explain, error.errors()))) from None

    @classmethod
    def offered(cls) -> dict[str, FieldInfo]:
        """Return the user-facing settings, which are those with a help text. The class's own come first."""
        names = dict.fromkeys(name for base in cls.__mro__ for name in inspect.get_annotations(base))
        return {name: field for name in names if (field := cls.model_fields.get(name)) and field.description}

    def given(self, among: type[BaseModel]) -> dict[str, Any]:
        """Return the values that the user set explicitly, among the fields of another class."""
        return {name: getattr(self, name) for name in among.model_fields if name in self.model_fields_set}

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def changed(self, **changes: Any) -> Self:
        return self.of(**(self.model_dump() | changes))

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            return f"Give {name}: {cls.model_fields[name].description}"
        if problem["type"] == "extra_forbidden":
            near = "".join(f" Did you mean {close}?" for close in get_close_matches(name, cls.offered(), 1))
            return f"There is no option {name!r}.{near}"
        hint = " It is a share: write 0.1 for 10%." if name in _SHARES else ""
        shown = " ".join(repr(problem["input"]).split())[:80]
        return f"{problem['msg'].replace('Input', name, 1)}, not {shown}.{hint}"


def _plain(value: object) -> object:
    is_path = isinstance(value, os.PathLike) or hasattr(value, "__vfspath__")  # a UPath
    return str(value) if is_path else value


if not TYPE_CHECKING:  # or else type checkers would accept any name from this module
    __getattr__ = partial(moved_class, __name__)  # for old pickles
