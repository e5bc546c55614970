"""A trained transformer as a stage: what it reads of a row, and how it is stored."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lengthwise.actors import Forward
from lengthwise.classification.batch import TextBatch, Texts
from lengthwise.classification.calibration import LogitCalibrator
from lengthwise.classification.explanations import (
    ClauseScores,
    explain_by_clauses,
    spans_of_tokens,
    spans_read,
)
from lengthwise.classification.settings import ClassifierSettings
from lengthwise.classification.stages.base import Stage, StageOutput, StageRecord
from lengthwise.classification.stages.transformer.views import InputView
from lengthwise.core.arrays import Mask, bounds_of
from lengthwise.core.errors import UsageError
from lengthwise.linear.clauses import evidence_scores
from lengthwise.linear.model import LinearModel
from lengthwise.networks.model_files import from_pretrained, quietly, weights_fingerprint
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.onnx_inference import GRAPH_FILE, ExportedNetwork
from lengthwise.networks.row_encoder import MAX_WINDOWS, EncodedRows, RowEncoder
from lengthwise.networks.settings import LongText, TrainSettings
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.tokenizer_files import read_tokenizer
from lengthwise.shortening.cutting.cutter import cut_rows
from lengthwise.shortening.cutting.whole_clauses import tokens_of_best_clauses
from lengthwise.shortening.scoring.bundling import bundle_scorer
from lengthwise.shortening.scoring.scorers import Scorer
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.text.tokens import Tokens

if TYPE_CHECKING:
    from lengthwise.networks.sequence_classifier import SequenceClassifier

_LONG_TEXT_SCORER = "long-text-scorer"  # a folder in an exported model
_CHARACTERS_A_TOKEN = 3
_TOKENS_A_CLAUSE = 12  # low guesses, so that work isn't underestimated
_WHAT_IS_READ = {
    "all": f"They are read in {MAX_WINDOWS} windows of that size, spread over the text.",
    "head": "Only their start is read: see --long-text.",
    "head-tail": "Their middle is not read.",
    "shorten": "They were shortened to fit.",
}


@dataclass(frozen=True, kw_only=True)
class TransformerStage(Stage):
    name = "transformer"
    title = "transformer"
    has_network = True
    model_option = "model"
    cross_validates = False
    fine_tunes = True
    depends_on_seed = True
    takes_shortener = True

    folder: ModelFolder  # with its weights
    encoder: RowEncoder
    pretrained: str | None = None  # the model that has its tokenizer's files, until it is saved
    is_first: bool = True  # among its classifier's stages
    view: InputView | None = None  # in a cascade
    guide: LinearModel | None = None  # whose evidence picks the clauses of such a view
    centre: float = 0  # a regressor's output for an average text, which is no evidence of anything
    _scorers: dict[bool, tuple[ShortenerSpec, Scorer]] = field(default_factory=dict, repr=False)

    @classmethod
    def prepare(cls, settings: TrainSettings, choices: ClassifierSettings) -> dict[str, Any]:
        return {"weights": weights_fingerprint(settings.model)}

    @classmethod
    def max_training_length(cls, settings: TrainSettings) -> int:
        return settings.max_length

    @classmethod
    def load(cls, folder: ModelFolder, entry: StageRecord, earlier: Sequence[Stage]) -> Self:
        tokenizer = read_tokenizer(folder.source)
        encoder = RowEncoder(tokenizer, entry.get("max_length", tokenizer.limit), entry["long_text"])
        view = InputView(**entry["view"]) if entry.get("view") else None
        return cls(
            folder=folder,
            encoder=encoder,
            is_first=not earlier,
            view=view,
            guide=guide_among(earlier),
            centre=entry.get("centre", 0),
        )

    def save(self, folder: Path) -> StageRecord:
        """Save the network and its tokenizer.

        As a first stage it folds its calibration into its head, so that plain transformers gives the same
        scores.
        """
        self._save_tokenizer(folder)
        if not self.is_first:
            shutil.copytree(self.folder.source, folder, dirs_exist_ok=True)
            return self._entry()
        network = self._torch_network("cpu", half=False)
        took_offsets = network.absorb_calibration(
            self.calibrator.scales[0], np.array(self.calibrator.offsets)
        )
        with quietly():
            network.model.save_pretrained(folder)
        is_one_number = len(self.calibrator.offsets) == 1 and took_offsets
        return replace(self, centre=self.calibrator.offsets[0] if is_one_number else 0)._entry() | {
            "mix": asdict(
                LogitCalibrator() if took_offsets else LogitCalibrator(offsets=self.calibrator.offsets)
            )
        }

    def export(self, folder: Path) -> StageRecord:
        from lengthwise.networks.onnx_export import write_graph  # it loads torch

        self._save_tokenizer(folder)
        if self.encoder.long_text == "shorten":
            bundle_scorer(ShortenSettings.of(model=self.folder.source), folder / _LONG_TEXT_SCORER)
        write_graph(self._torch_network("cpu", half=False).traceable, folder / GRAPH_FILE)
        return self._entry()

    def _save_tokenizer(self, folder: Path) -> None:
        source = self.pretrained or self.folder.source
        from_pretrained("AutoTokenizer", source, model_max_length=self.encoder.max_length).save_pretrained(
            folder
        )

    def _entry(self) -> StageRecord:
        view = self.view and asdict(self.view)
        entry = {"max_length": self.encoder.max_length, "long_text": self.encoder.long_text, "view": view}
        return entry | ({"centre": self.centre} if self.centre else {})

    def digest(self) -> str:
        exported = self.folder.record.get("exported")
        return f"{exported['weights']} int8" if exported else weights_fingerprint(self.folder.name)

    def network(self, half: bool | None) -> Callable[[str | None], Forward]:
        # The guide is left out, since it would be sent to every GPU's process.
        return partial(replace(self, guide=None, _scorers={})._forward, half)

    def _forward(self, half: bool | None, device: str | None) -> Forward:
        if self.uses_gpus:
            from lengthwise.networks.onnx_switching import fastest_forward  # it loads torch

            return fastest_forward(self._torch_network(device, half).traceable)
        return ExportedNetwork(self.folder.path(GRAPH_FILE), self.encoder.max_length).logits

    def _torch_network(self, device: str | None, half: bool | None) -> "SequenceClassifier":
        from lengthwise.networks.devices import pick_device
        from lengthwise.networks.sequence_classifier import (
            SequenceClassifier,
        )  # imported late: it loads torch

        tokenizer = replace(self.tokenizer, limit=self.encoder.max_length)
        return SequenceClassifier.trained(self.folder.source, tokenizer, pick_device(device), half)

    @property
    def uses_gpus(self) -> bool:
        return not self.folder.record.get("exported")

    @property
    def tokenizer(self) -> Tokenizer:
        return self.encoder.tokenizer

    def logits(self, batch: TextBatch, forward: Forward) -> StageOutput:
        encoded = self.encode(batch)
        return StageOutput(encoded.pooled(forward(encoded)), encoded.row_tokens, encoded.cut)

    def encode(self, batch: TextBatch) -> EncodedRows:
        encoder = self._view_encoder
        texts_per_row = batch.texts_per_row
        if self._picks_tokens:
            tokens, kept = self._best_tokens(batch)
            encoded = encoder.tokens(bounds_of(kept)[tokens.bounds], tokens.ids[kept], texts_per_row)
        else:
            batch, was_long = self._shortened(batch)
            encoded = encoder.tokens(*batch.token_ids(self.tokenizer), texts_per_row)
            encoded = replace(encoded, cut=encoded.cut | was_long)
        # A cascade shortens rows on purpose, so they aren't reported as truncated.
        return encoded if self.view is None else replace(encoded, cut=np.zeros(len(batch), bool))

    def explain(self, batch: TextBatch, forward: Forward) -> ClauseScores:
        def logits_of(texts: Texts, pairs: Texts | None) -> np.ndarray:
            encoded = replace(self.encoder, long_text="head").texts(texts, pairs)
            return self.calibrator.scales[-1] * (forward(encoded) - self.centre)

        if self._picks_tokens:
            tokens, kept = self._best_tokens(batch)
            kept[kept] = self._view_encoder.is_read(bounds_of(kept)[tokens.bounds], batch.texts_per_row)
            read = spans_of_tokens(tokens, kept)
        else:
            read = spans_read(self._view_encoder, self._shortened(batch)[0])
        return explain_by_clauses(logits_of, batch, read)

    @property
    def _view_encoder(self) -> RowEncoder:
        if self.view is None:
            return self.encoder
        return RowEncoder(
            self.tokenizer, self.view.tokens, "head-tail" if self.view.method == "head-tail" else "head"
        )

    @property
    def _picks_tokens(self) -> bool:
        return self.view is not None and self.view.method == "evidence" and not self.view.joins_text

    def _best_tokens(self, batch: TextBatch) -> tuple[Tokens, Mask]:
        """Return the batch's tokens, and a mask of those in each row's best clauses.

        The kept tokens go to the network as they are, so a row is tokenised only once.
        """
        assert self.guide is not None
        tokens = self.tokenizer.tokenize(*batch.sources)
        scores = evidence_scores(self.guide, tokens, batch.folds)
        return tokens, tokens_of_best_clauses(tokens, scores, self._view_encoder.room(batch.texts_per_row))

    def _shortened(self, batch: TextBatch) -> tuple[TextBatch, Mask]:
        """Shorten rows as text where the settings ask for it. Also return a mask of the overlong rows."""
        room = self._view_encoder.room(batch.texts_per_row)
        was_long = np.zeros(len(batch), bool)
        if self.view and self.view.method == "evidence" and self.guide:
            tokens = self.tokenizer.tokenize(*batch.sources)
            settings = ShortenSettings(method="evidence", max_tokens=room)
            shortened = cut_rows(tokens, evidence_scores(self.guide, tokens), settings, self.tokenizer)
            return replace(batch, shortened=shortened), was_long
        if self._view_encoder.long_text != "shorten":
            return batch, was_long
        was_long = np.diff(batch.token_ids(self.tokenizer)[0][:: batch.texts_per_row]) > room
        if not len(long := np.flatnonzero(was_long)):
            return batch, was_long
        shortener, scorer = self._long_text_shortener(batch.shortener)
        shortener = replace(shortener, settings=shortener.settings.changed(keep=None, max_tokens=room))
        tokens = shortener.tokenizer.tokenize(*batch.take(long).sources)
        rows = list(batch.shortened or [None] * len(batch))
        for row, short in zip(long, shortener.cut(tokens, scorer(tokens)), strict=True):
            rows[row] = short
        return replace(batch, shortened=rows), was_long

    def _long_text_shortener(self, given: ShortenerSpec | None) -> tuple[ShortenerSpec, Scorer]:
        """Return the model's shortener and its scorer, or else ones that use its first attention layer."""
        if (given is None) not in self._scorers:
            shortener = given or ShortenerSpec.prepare(ShortenSettings.of(model=self._attention_model()))
            self._scorers[given is None] = shortener, shortener.scorer("cpu")
        return self._scorers[given is None]

    def _attention_model(self) -> str:
        if self.uses_gpus:
            return self.pretrained or self.folder.source
        if not (folder := self.folder.path(_LONG_TEXT_SCORER)).is_dir():
            raise UsageError(
                "An exported model can shorten long texts only if it was trained with --long-text shorten. "
                "Use --long-text all, or the folder that it was made from."
            )
        return str(folder)

    def reading(self, long_text: LongText | None = None, whole_text: bool = False) -> Self:
        encoder = replace(self.encoder, long_text=long_text or self.encoder.long_text)
        return replace(self, encoder=encoder, view=None if whole_text else self.view)

    def work(self, characters: int, texts_per_row: int, explain: bool) -> float:
        max_tokens = self.encoder.max_length * (MAX_WINDOWS if self.encoder.long_text == "all" else 1)
        tokens = min(characters / _CHARACTERS_A_TOKEN + _TOKENS_A_CLAUSE, max_tokens)
        if not explain:
            return tokens
        pair_tokens = min(tokens / 2, self.encoder.max_length) if texts_per_row == 2 else 0
        return tokens + tokens / _TOKENS_A_CLAUSE * (_TOKENS_A_CLAUSE + pair_tokens)

    def cut_note(self) -> str:
        limit = self.encoder.max_length
        long_text = self.encoder.long_text
        past = f"{MAX_WINDOWS} times " if long_text == "all" else ""
        return f"past {past}the model's limit of {limit:,} tokens. {_WHAT_IS_READ[long_text]}"

    def figures(self) -> dict[str, Any]:
        if self.view is None:
            return {}
        reading = {"method": self.view.method, "tokens": self.view.tokens}
        return {"cascade": {"reading": reading, "threshold": self.threshold, "mix": asdict(self.calibrator)}}

    def notes(self) -> list[str]:
        if self.view is None:
            return []
        return [
            f"The transformer reads up to {self.view.tokens} tokens of a hard row, chosen by "
            f"{self.view.method}"
        ]


def guide_among(stages: Sequence[Stage]) -> LinearModel | None:
    return next(filter(None, (stage.linear_model for stage in stages)), None)
