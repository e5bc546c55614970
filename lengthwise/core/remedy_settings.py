"""How length bias is injected, and how it is removed."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lengthwise.core.settings import BERT_BASE, ModelName, Settings

ROBERTA_BASE = "FacebookAI/roberta-base"

Remedy = Literal["none", "overlap", "windows", "mlm"]
RemedyMethod = Literal["auto", "overlap", "windows", "mlm"]


class AuditSettings(Settings):
    model: ModelName = BERT_BASE
    seed: int = Field(0, ge=0)


class SkewSettings(Settings):
    overlap: float | None = Field(None, ge=0, le=1)
    lower: int | None = Field(None, ge=0)
    upper: int | None = Field(None, ge=0)
    model: ModelName = BERT_BASE

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.overlap is None) == (self.lower is None and self.upper is None):
            raise ValueError("Give either a target --overlap, or the thresholds --lower and --upper.")
        return self


class RebalanceSettings(Settings):
    method: RemedyMethod = "auto"
    model: ModelName | None = None
    fill_model: ModelName | None = None
    rounds: int = Field(1, ge=1)
    replace: bool = False
    seed: int = Field(0, ge=0)
    half: bool = False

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
