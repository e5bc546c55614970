"""A shortener as plain data, which is sent to workers and saved in a folder."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from lengthwise.core.errors import UsageError
from lengthwise.core.locations import location, make_folder
from lengthwise.core.stored import (
    FITTED_ROWS_FILE,
    FULL_MODEL_FILE,
    GUIDE_FILE,
    SHORTENER_RECORD_FILE,
    read_record,
    write_record,
)
from lengthwise.linear.model import LinearModel
from lengthwise.networks.model_files import on_disk, weights_fingerprint
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.cutting.cutter import cut_rows
from lengthwise.shortening.results import Shortened
from lengthwise.shortening.scoring.bundling import bundle_scorer
from lengthwise.shortening.scoring.evidence_guide import EvidenceGuide
from lengthwise.shortening.scoring.fitted_rows import FittedRows
from lengthwise.shortening.scoring.guide import Guide
from lengthwise.shortening.scoring.scorers import Scorer, check_model, load_scorer
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text.tokens import Scores, Tokens

SCORER_FOLDER = "scorer"


@dataclass(frozen=True)
class ShortenerSpec:
    settings: ShortenSettings
    tokenizer: Tokenizer
    guide: Guide | EvidenceGuide | None = None
    carried: str | None = None  # the folder of a bundled copy of the scorer's model

    @classmethod
    def prepare(
        cls,
        settings: ShortenSettings,
        guide: Guide | EvidenceGuide | None = None,
        carried: str | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> Self:
        """Fetch and check the model, so that a wrong one fails here and not in a worker.

        With the `tokenizer` of a shortener that was checked before, nothing is fetched.
        """
        if tokenizer is not None:
            return cls(settings, tokenizer, guide, carried)
        tokenizer = Tokenizer.load(carried or settings.model)
        spec = cls(settings, tokenizer, guide, carried)
        check_model(spec._local_settings)
        if isinstance(guide, Guide) and guide.weights.shape[1] != tokenizer.size:
            raise UsageError(
                f"This shortener was fitted with another vocabulary than {settings.model!r} has."
            )
        return spec

    @classmethod
    def load(
        cls,
        name: str | PathLike[str],
        keep: float | None = None,
        max_tokens: int | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> Self:
        folder = location(name)
        if not (folder / SHORTENER_RECORD_FILE).is_file():
            raise UsageError(
                f"{folder} holds no shortener ({SHORTENER_RECORD_FILE}). Give a folder from "
                "`shorten --save-shortener` or a model from `train --shorten`."
            )
        record = read_record(folder / SHORTENER_RECORD_FILE, "shortener")
        settings = ShortenSettings.of(**record["settings"])
        carried = str(Path(on_disk(str(folder)), SCORER_FOLDER)) if record.get("carries_scorer") else None
        if keep is not None or max_tokens is not None:
            settings = settings.changed(keep=keep, max_tokens=max_tokens)
        if not settings.learns:
            return cls.prepare(settings, None, carried, tokenizer)
        rows = None
        if record.get("knows_fitted_rows"):
            rows = FittedRows(_read_array(folder / FITTED_ROWS_FILE, "bits"))
        if settings.method != "evidence":
            return cls.prepare(
                settings, Guide(_read_array(folder / GUIDE_FILE, "weights"), rows), carried, tokenizer
            )
        full_model = None if rows is None else LinearModel.load(folder / FULL_MODEL_FILE)
        guide = EvidenceGuide(LinearModel.load(folder / GUIDE_FILE), full_model, rows)
        return cls.prepare(settings, guide, carried, tokenizer)

    def save(self, folder: Path, with_scorer: bool = False) -> None:
        self.require_fitted()
        make_folder(folder)
        if with_scorer:
            bundle_scorer(self._local_settings, folder / SCORER_FOLDER)
        if isinstance(self.guide, EvidenceGuide):
            self.guide.model.save(folder / GUIDE_FILE)
            if self.guide.full_model is not None:
                self.guide.full_model.save(folder / FULL_MODEL_FILE)
        elif self.guide is not None:
            _write_array(folder / GUIDE_FILE, "weights", self.guide.weights)
        record = {"settings": self.settings.stored(), "carries_scorer": with_scorer}
        if self.guide is not None and self.guide.fitted_rows is not None:
            _write_array(folder / FITTED_ROWS_FILE, "bits", self.guide.fitted_rows.bits)
            record["knows_fitted_rows"] = True
        write_record(folder / SHORTENER_RECORD_FILE, "shortener", record)

    @property
    def _local_settings(self) -> ShortenSettings:
        """The settings, pointing to the bundled copy of the model if there is one."""
        return self.settings.changed(model=self.carried) if self.carried else self.settings

    def scorer(self, device: str | None) -> Scorer:
        return load_scorer(self._local_settings, self.tokenizer, device)

    @property
    def needs_fitting(self) -> bool:
        return self.settings.learns and self.guide is None

    @property
    def may_leak_labels(self) -> bool:
        """Whether its guide is cross-fitted both ways, as those saved without their `fitted_rows` are."""
        return self.guide is not None and self.guide.fitted_rows is None

    def require_fitted(self) -> None:
        if self.needs_fitting:
            raise UsageError(
                f"{self.settings.method} learns its words from labelled rows. Give --fit-on FILE or a saved "
                "--shortener DIR; in Python, call fit(texts, labels) or Shortener.load(folder)."
            )

    def identity(self) -> dict[str, object]:
        """Return a description that is equal for two shorteners that give the same results."""
        identity = self.settings.stored() | {
            "weights": weights_fingerprint(self._local_settings.model)
            if self.settings.needs_weights
            else None,
            "guide": self.guide and self.guide.digest(),
        }
        return identity | ({"knows_fitted_rows": True} if self.guide and not self.may_leak_labels else {})

    def weigh(self, tokens: Tokens, scores: Scores) -> Scores:
        self.require_fitted()
        return scores if self.guide is None else self.guide.weigh(tokens, scores)

    def cut(self, tokens: Tokens, scores: Scores) -> list[Shortened]:
        return cut_rows(tokens, self.weigh(tokens, scores), self.settings, self.tokenizer)


def _write_array(path: Path, name: str, array: np.ndarray) -> None:
    # Not `save_file`, whose files only their owner can read.
    path.write_bytes(save({name: np.ascontiguousarray(array)}))


def _read_array(path: Path, name: str) -> np.ndarray:
    try:
        return load(path.read_bytes())[name]
    except (OSError, SafetensorError, KeyError) as error:
        raise UsageError(f"{path} can't be read ({error}). Copy the whole folder.") from error
