"""A trained classifier as plain data, which is sent to workers and saved in its folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from lengthwise.classification.calibration import LogitCalibrator
from lengthwise.classification.decision import Decision
from lengthwise.classification.drift import PROFILE_FILE, Profile
from lengthwise.classification.labels import Labels
from lengthwise.classification.regression.task import Regression
from lengthwise.classification.rejection import Rejection
from lengthwise.classification.stages import stage_class
from lengthwise.classification.stages.base import EVERY_ROW, Stage, StageRecord
from lengthwise.classification.task import BestOfIndependentLabels, MultiLabel, SingleLabel, Task
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import is_integer
from lengthwise.networks.model_files import from_pretrained
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.settings import LongText
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.tokenizer_files import read_tokenizer
from lengthwise.shortening.spec import ShortenerSpec

_TASKS: dict[str, type[Task]] = {
    task.name: task for task in (SingleLabel, BestOfIndependentLabels, MultiLabel, Regression)
}
_ALSO_DECIDING = ("rejection", "pass_on", "target")  # fields of the record


@dataclass(frozen=True)
class ClassifierSpec:
    """A classifier's stages, task and decision rule.

    The first stage reads every row. Each later one reads the rows that are still in doubt.
    """

    stages: tuple[Stage, ...]
    task: Task
    decision: Decision
    texts_per_row: int | None  # None for a model that was trained elsewhere
    shortener: ShortenerSpec | None = None  # which all texts go through first
    folder: ModelFolder = ModelFolder("", {})  # noqa: RUF009  # without a name, until it is saved
    reads_short_text: bool = False  # whether it was trained on `shorten`'s output
    label_of_class: tuple[int, ...] | None = None  # if a label map has merged some of the stages' classes
    rejection: Rejection | None = None
    pass_on: Decision | None = None  # a row that this would withhold goes to the next stage
    profile: Profile | None = None  # of the held-out rows

    @classmethod
    def load(
        cls,
        model: str,
        whole_text: bool = False,
        label_map: Mapping[str, object] | None = None,
        long_text: LongText | None = None,
    ) -> Self:
        """Open a folder, a URI or a name on the Hub. Networks are loaded only where they run."""
        folder = ModelFolder.open(model, "classifier")
        record = folder.record or _record_of_foreign_model(folder.name)
        task = _TASKS[record["task"]].from_record(record)
        stages: list[Stage] = []
        for entry in record["stages"]:
            stage = stage_class(entry["name"]).load(folder, entry, stages).reading(long_text)
            calibrator = LogitCalibrator(**entry.get("mix", {}))
            stages.append(replace(stage, threshold=entry.get("threshold", EVERY_ROW), calibrator=calibrator))
        if long_text not in (None, "all") and all(stage.reading(long_text) is stage for stage in stages):
            raise UsageError("--long-text is for a transformer, and this model has none. Leave it out.")
        has_shortener = record.get("shortener") and not whole_text
        spec = cls(
            stages=tuple(stages),
            task=task,
            decision=task.decision_type(**record["decision"]),
            texts_per_row=record.get("sides"),
            shortener=ShortenerSpec.load(folder.source) if has_shortener else None,
            folder=folder,
            reads_short_text=record.get("reads_short_text", False),
            rejection=Rejection(**record["rejection"]) if record.get("rejection") else None,
            pass_on=task.decision_type(**record["pass_on"]) if record.get("pass_on") else None,
            profile=Profile.load(folder.path(PROFILE_FILE))
            if PROFILE_FILE in record.get("files", ())
            else None,
        )
        if label_map:
            spec.require_classes("--label-map")
            spec = spec.with_label_names(task.labels.mapped(label_map))
        return spec.on_whole_text() if whole_text else spec

    def save(self, folder: Path, exported: bool = False) -> dict[str, Any]:
        """Write the files of the stages and the shortener, and return the fields for the folder's record."""
        entries: list[StageRecord] = []
        task, stages = self._in_target_units()
        for stage in stages:
            routing = {"name": stage.name, "threshold": stage.threshold, "mix": asdict(stage.calibrator)}
            entries.append(routing | (stage.export(folder) if exported else stage.save(folder)))
        if self.shortener is not None:
            self.shortener.save(folder, with_scorer=True)
        if self.profile is not None:
            self.profile.save(folder / PROFILE_FILE)
        return {
            "kind": self.kind,
            **task.stored(),
            "sides": self.texts_per_row,
            "stages": entries,
            "decision": asdict(self.decision),
            "shortener": self.shortener and self.shortener.settings.stored(),
            "reads_short_text": self.reads_short_text,
            "rejection": self.rejection and asdict(self.rejection),
            "pass_on": self.pass_on and asdict(self.pass_on),
        }

    def _in_target_units(self) -> tuple[Task, tuple[Stage, ...]]:
        """Move a regressor's units into its only stage, which other programs may then run by itself."""
        task, (stage, *later) = self.task, self.stages
        if later or not isinstance(task, Regression) or not stage.fine_tunes:
            return task, self.stages
        (scale,), (offset,) = stage.calibrator.scales, stage.calibrator.offsets
        calibrator = LogitCalibrator([task.scale * scale], [task.scale * offset + task.offset])
        return task.for_stages, (replace(stage, calibrator=calibrator),)

    def require_classes(self, user: str) -> None:
        if self.task.is_regression:
            raise UsageError(f"{user} is for a model of classes, and {self.name} predicts a number.")

    def with_label_names(self, names: Sequence[str]) -> Self:
        """Rename the labels. Those that get one name are merged, before anything is decided."""
        distinct = list(dict.fromkeys(names))
        labels = Labels.named(distinct, "int64" if all(map(is_integer, distinct)) else "string")
        renamed = replace(self, task=replace(self.task, labels=labels))
        if len(distinct) == len(names):
            return renamed
        new_numbers = np.array([distinct.index(name) for name in names])
        label_of_class = new_numbers[list(self.label_of_class)] if self.label_of_class else new_numbers
        return replace(
            renamed,
            decision=self.decision.merged(new_numbers),
            label_of_class=tuple(label_of_class.tolist()),
            profile=self.profile and self.profile.without("labels", "scores", "answered"),
        )

    def on_whole_text(self) -> Self:
        """Return the model with all shortening turned off."""
        if self.reads_short_text:  # its stages then read what they are given, as they did in training
            return replace(self, shortener=None)
        return replace(
            self, shortener=None, stages=tuple(stage.reading(whole_text=True) for stage in self.stages)
        )

    def check_text_inputs(self, texts_per_row: int) -> None:
        if self.texts_per_row == 2 and texts_per_row == 1:
            raise UsageError(
                "This model was trained on pairs of texts. Name the second one with --pair-column."
            )
        if self.texts_per_row == 1 and texts_per_row == 2:
            raise UsageError(
                "This model was trained on single texts, not pairs. Give --text-column and no --pair-column."
            )

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def kind(self) -> str:
        """The model's kind in results and on its card: `cascade`, or the name of its only stage."""
        return "cascade" if len(self.stages) > 1 else self.stages[0].name

    @property
    def uses_gpus(self) -> bool:
        return any(stage.uses_gpus for stage in self.stages)

    @property
    def cost(self) -> float:
        """The relative cost of the costliest stage, or of shortening if that is higher."""
        return max(1 if self.shortener else 0, *(stage.cost for stage in self.stages))

    @property
    def answers_without_network(self) -> bool:
        """Whether the first stage is cheap enough to run wherever a request arrives."""
        return self.shortener is None and not self.stages[0].has_network

    def work(self, characters: int, explain: bool) -> float:
        """Estimate, generously, the tokens that networks read for a row of this size."""
        return sum(stage.work(characters, self.texts_per_row or 2, explain) for stage in self.stages)

    def length_tokenizer(self) -> Tokenizer:
        """Load the tokenizer in whose tokens the training rows were measured."""
        return read_tokenizer(self.folder.source)

    def identity(self) -> dict[str, object]:
        """Return what a resumed job compares, to tell that the model is the same."""
        names = self.task.labels.names
        return {
            "model": self.name,
            "weights": "".join(stage.digest() for stage in self.stages),
            "routing": f"{stable_hash(json.dumps(self.folder.record.get('stages'), sort_keys=True)):016x}",
            "labels": [names[number] for number in self.label_of_class or range(len(names))],
            "shortener": self.shortener and self.shortener.identity(),
            "decision": {name: value for name, value in asdict(self.decision).items() if value} or None,
            **{name: self.folder.record[name] for name in _ALSO_DECIDING if self.folder.record.get(name)},
        }


def _record_of_foreign_model(model: str) -> dict[str, Any]:
    config = from_pretrained("AutoConfig", model)
    heads = [name for name in config.architectures or [] if name.endswith("ForSequenceClassification")]
    if config.architectures and not heads:
        raise UsageError(f"{model!r} is not a text classifier. Make one from it with `lengthwise train`.")
    task = BestOfIndependentLabels if config.problem_type == "multi_label_classification" else SingleLabel
    return {
        "task": Regression.name if config.num_labels == 1 else task.name,
        "labels": [str(config.id2label[number]) for number in range(config.num_labels)],
        "stages": [{"name": "transformer", "long_text": "all"}],
        "decision": {},
    }
