"""Settings: validated once, saved beside every result, and what a resume is checked against."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from lengthwise.core.errors import UsageError

BERT_BASE = "google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_KEEP = 0.5

_SHARES = {"keep", "validation_share", "overlap", "blank_labels", "top_p"}

Method = Literal["attention", "guided", "similarity", "head", "head-tail", "random"]


def anchor_folder(model: str) -> str:
    # Workers, and whoever opens the saved settings, have another working directory.
    folder = Path(model).expanduser()
    return str(folder.resolve()) if model and folder.is_dir() else model


ModelName = Annotated[str, AfterValidator(anchor_folder)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Validate what the user gave. None means "not given"."""
        values = {name: str(v) if isinstance(v, Path) else v for name, v in given.items() if v is not None}
        try:
            return cls(**values)
        except ValidationError as error:
            raise UsageError(" ".join(_explain(problem) for problem in error.errors())) from None

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def changed(self, **changes: Any) -> Self:
        return self.of(**(self.model_dump() | changes))


def _explain(problem: Any) -> str:
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    name = str(problem["loc"][0])
    hint = " It is a share: write 0.1 for 10%." * (name in _SHARES)
    return f"{problem['msg'].replace('Input', name, 1)}, not {problem['input']!r}.{hint}"


class ShortenSettings(Settings):
    """Everything that decides what a text is shortened to."""

    method: Method = "attention"
    keep: float | None = Field(None, gt=0, le=1)
    max_tokens: int | None = Field(None, ge=1)
    model: ModelName = BERT_BASE
    layer: int = Field(1, ge=1)
    protect: tuple[str, ...] = ()
    paper: bool = False
    lowest: bool = False
    seed: int = Field(0, ge=0)
    half: bool = False

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        values = dict(given)
        if values.get("keep") is None and values.get("max_tokens") is None:
            values["keep"] = DEFAULT_KEEP
        if values.get("method") == "similarity":
            values.setdefault("model", MINILM)
        if isinstance(values.get("protect"), str):
            values["protect"] = (values["protect"],)
        return values

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.keep is not None and self.max_tokens is not None:
            raise ValueError("Give one budget, keep or max_tokens, not both.")
        if self.paper and self.protect:
            raise ValueError("The paper's procedure protects nothing: leave out paper or protect.")
        if self.layer != 1 and not self.uses_attention:
            raise ValueError(f"Method {self.method} reads no attention layer: leave out layer.")
        for pattern in self.protect:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"protect: {pattern!r} is not a regular expression ({error}).") from None
        return self

    @property
    def uses_attention(self) -> bool:
        return self.method in ("attention", "guided")

    @property
    def needs_weights(self) -> bool:
        return self.uses_attention or self.method == "similarity"


class Resources(Settings):
    """How many workers a pool has and what each holds. Left out, they follow the cluster."""

    workers: int | None = Field(default=None, ge=1)
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
