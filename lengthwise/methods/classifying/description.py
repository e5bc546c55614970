"""All that a job must know of a trained classifier, short of its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import is_integer, label_map_hint, renaming, respelled
from lengthwise.core.settings import anchor_folder
from lengthwise.core.stored import RECORD_FILE, read_record
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.model_files import from_pretrained, on_disk, weights_fingerprint
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.tokenizer import Tokenizer


def model_record(model: str) -> dict[str, Any]:
    """Empty for a model that was trained elsewhere."""
    path = Path(on_disk(model), RECORD_FILE)
    return read_record(path, "classifier") if path.is_file() else {}


@dataclass(frozen=True)
class Description:
    model: str
    weights: str
    labels: list[str]  # by class number, as the data names them; a label map can make two alike
    integer_labels: bool
    encoder: Encoder
    recipe: Recipe | None
    sides: int | None  # None for a model that was trained elsewhere
    label_type: str = "string"  # Arrow's name for the type of the labels that it learnt

    @classmethod
    def load(cls, model: str, whole_text: bool, renamed: Mapping[str, object] | None) -> Self:
        label_map = renaming(renamed)
        model = anchor_folder(model)
        config = from_pretrained("AutoConfig", model)
        heads = [name for name in config.architectures or [] if name.endswith("ForSequenceClassification")]
        if (config.architectures and not heads) or config.num_labels < 2:
            raise UsageError(f"{model!r} is not a text classifier. Make one from it with `lengthwise train`.")
        own_labels = [str(config.id2label[number]) for number in range(config.num_labels)]
        if unknown := [name for name in label_map if name not in own_labels]:
            raise UsageError(
                f"--label-map names {listed(unknown)}, but the model's labels are {listed(own_labels)}."
            )
        labels = [label_map.get(name, name) for name in own_labels]

        tokenizer = Tokenizer.load(model)
        record = model_record(model)
        return cls(
            model=model,
            weights=weights_fingerprint(model),
            labels=labels,
            integer_labels=all(map(is_integer, labels))
            and (bool(label_map) or record.get("integer_labels", False)),
            encoder=Encoder(tokenizer, tokenizer.limit),
            recipe=Recipe.load(model) if record.get("shortener") and not whole_text else None,
            sides=record.get("sides"),
            label_type=record.get("label_type", "string"),
        )

    @property
    def label_values(self) -> list[Any]:
        if self.integer_labels or self.label_type in ("float", "double"):
            return list(map(int if self.integer_labels else float, self.labels))
        return [name == "True" for name in self.labels] if self.label_type == "bool" else self.labels

    def identity(self) -> dict[str, object]:
        shortener = self.recipe and self.recipe.identity()
        return {"model": self.model, "weights": self.weights, "labels": self.labels, "shortener": shortener}

    def labels_matching(self, found: set[str]) -> list[str]:
        """The model's labels in the data's spelling."""
        labels = respelled(self.labels, found)
        if unknown := sorted(found - set(labels)):
            raise UsageError(
                f"The data has the labels {listed(unknown)}, which the model lacks: "
                f"it has {listed(self.labels)}. {label_map_hint(self.labels, found)}"
            )
        return labels
