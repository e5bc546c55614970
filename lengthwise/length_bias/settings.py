"""How length bias is injected, and how it is removed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from lengthwise.core.settings import (
    BERT_BASE,
    ROBERTA_BASE,
    ModelName,
    Settings,
    Several,
    same_as,
    setting,
    several,
)
from lengthwise.shortening.settings import ShortenChoices


@dataclass(frozen=True)
class RemedyKind:
    """An entry of `REMEDIES`: where a remedy's class is, and what it needs and changes."""

    remedy: str  # MODULE:CLASS in `remedies`, a `Remedy`
    does: str  # its description in `--help`
    has_model: bool = False
    adds_weights: bool = False
    rewrites: bool = False  # whether it changes the texts
    learns: bool = False  # whether it needs the linear model, fitted to the rows


NO_REMEDY = "none"
REMEDIES = {
    "ends": RemedyKind("ends:CutEnds", "cuts out each text's middle until lengths match", rewrites=True),
    "reweight": RemedyKind("whole_rows:Reweight", "adds a weight to each row", adds_weights=True),
    "overlap": RemedyKind("whole_rows:KeepSharedLengths", "keeps the lengths that the classes share"),
    "windows": RemedyKind("windows:CutWindows", "cuts three windows from each text", rewrites=True),
    "openings": RemedyKind("windows:CutOpenings", "cuts them from its opening", rewrites=True),
    "evidence": RemedyKind(
        "evidence:CutEvidence", "cuts them at the words that decide", rewrites=True, learns=True
    ),
    "mlm": RemedyKind(
        "filling:FillMasks", "lengthens and shortens by filling masks", has_model=True, rewrites=True
    ),
}

if TYPE_CHECKING:
    RemedyMethod = str
else:
    RemedyMethod = Literal["auto", *REMEDIES]


class AuditSettings(Settings):
    model: ModelName = setting(
        BERT_BASE, "The model in whose tokens lengths are counted.", shown="BERT base", reads="model"
    )
    seed: int = same_as(ShortenChoices, "seed", 0)


class SkewSettings(Settings):
    overlap: float | None = setting(None, "The overlap to aim for, from 0 to 1.", ge=0, le=1)
    lower: int | None = setting(None, "The long class keeps this many tokens and more.", ge=0)
    upper: int | None = setting(None, "The short class keeps this many tokens and fewer.", ge=0)
    model: ModelName = same_as(AuditSettings, "model", BERT_BASE)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.overlap is None) == (self.lower is None and self.upper is None):
            raise ValueError("Give either a target --overlap, or the thresholds --lower and --upper.")
        return self


class RebalanceSettings(Settings):
    method: RemedyMethod = setting(
        "auto",
        "".join(f"{name} {kind.does}; " for name, kind in REMEDIES.items())
        + "auto tries no fix and the first three on held-out rows.",
    )
    model: ModelName | None = setting(
        None,
        "The model in whose tokens lengths are counted, and the default --fill-model.",
        shown="BERT base; RoBERTa base for mlm",
        reads="model",
    )
    fill_model: ModelName | None = setting(
        None, "For mlm: the model that fills masks.", shown="RoBERTa base", reads="model"
    )
    rounds: int = setting(1, "For mlm: the number of rounds of edits.", ge=1)
    replace: bool = setting(False, "For mlm: keep the last edit alone, without the original.")
    seed: int = same_as(ShortenChoices, "seed", 0)
    half: bool | None = setting(None, "Run models in half precision.", shown="on a GPU")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.method != "mlm" and (self.fill_model or self.rounds > 1 or self.replace):
            raise ValueError("--fill-model, --rounds and --replace belong to --method mlm.")
        return self

    @property
    def measuring_model(self) -> str:
        return self.model or (self.filling_model if self.method == "mlm" else BERT_BASE)

    @property
    def filling_model(self) -> str:
        return self.fill_model or self.model or ROBERTA_BASE


def _lengths(given: Any) -> list[Any]:
    if not all(str(length).isdecimal() for length in several(given)):
        raise ValueError("--length-split takes a number of tokens, such as 80, or several: 40,80")
    return several(given)


class LengthSplitOptions(Settings):
    panel = "Length bias"

    length_split: Annotated[Several[int] | None, BeforeValidator(_lengths)] = setting(
        None,
        "Rows up to this length look like the short class. Give one between each two classes.",
        metavar="TOKENS",
        shown="from the training rows",
    )
    short_class: Any = setting(None, "The class below --length-split.", metavar="LABEL", shown="the shortest")
