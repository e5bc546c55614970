"""All that a job must know of a trained classifier, short of its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import is_integer, label_name
from lengthwise.core.settings import anchor_folder
from lengthwise.core.stored import read_record
from lengthwise.methods.classifying.examples import Encoder
from lengthwise.methods.model_files import from_pretrained, weights_fingerprint
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.tokenizer import Tokenizer

RECORD_FILE = "lengthwise.json"


@dataclass(frozen=True)
class Description:
    model: str
    weights: str
    labels: list[str]  # by class number, as the data names them; a label map can make two alike
    integer_labels: bool
    encoder: Encoder
    recipe: Recipe | None
    sides: int | None  # None for a model that was trained elsewhere

    @classmethod
    def load(cls, model: str, whole_text: bool, renamed: Mapping[str, object] | None) -> Self:
        label_map = {own: str(label_name(new)) for own, new in (renamed or {}).items()}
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
        path = Path(model, RECORD_FILE)
        record = read_record(path, "classifier") if path.is_file() else {}
        return cls(
            model=model,
            weights=weights_fingerprint(model),
            labels=labels,
            integer_labels=all(map(is_integer, labels))
            and (bool(label_map) or record.get("integer_labels", False)),
            encoder=Encoder(tokenizer, tokenizer.limit),
            recipe=Recipe.load(Path(model)) if record.get("shortener") and not whole_text else None,
            sides=record.get("sides"),
        )

    def identity(self) -> dict[str, object]:
        shortener = self.recipe and self.recipe.identity()
        return {"model": self.model, "weights": self.weights, "labels": self.labels, "shortener": shortener}

    def labels_matching(self, found: set[str]) -> list[str]:
        """The model's labels in the data's spelling. Only case, and LABEL_0 for 0, are matched unasked."""
        spellings = {name.casefold(): name for name in found} | {f"label_{name}": name for name in found}
        labels = [name if name in found else spellings.get(name.casefold(), name) for name in self.labels]
        if unknown := sorted(found - set(labels)):
            example = ",".join(
                f"{own}={data}" for own, data in zip(self.labels[:3], sorted(found), strict=False)
            )
            raise UsageError(
                f"The data has the labels {listed(unknown)}, which the model lacks: "
                f"it has {listed(self.labels)}. "
                f"If they are other names for the same classes, match them, as in --label-map {example}"
            )
        return labels
