"""All that a job must know of a trained classifier, short of a transformer's weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import is_integer, label_map_hint, renaming, respelled
from lengthwise.core.settings import anchor_folder
from lengthwise.core.stored import RECORD_FILE, read_record
from lengthwise.core.training_settings import LongText
from lengthwise.methods.classifying.cascade import Cascade
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.classifying.exported import (
    GRAPH_FILE,
    LONG_TEXT_SCORER,
    ExportedNetwork,
    read_tokenizer,
)
from lengthwise.methods.linear.model import LinearModel
from lengthwise.methods.model_files import from_pretrained, on_disk, weights_fingerprint
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokenizer import Tokenizer

if TYPE_CHECKING:
    from lengthwise.methods.classifying.network import Network

LINEAR_FILE = "linear.safetensors"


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
    encoder: Encoder | None  # None for the linear model alone
    recipe: ShortenerSpec | None
    sides: int | None  # None for a model that was trained elsewhere
    label_type: str = "string"  # Arrow's name for the type of the labels that it learnt
    linear: LinearModel | None = None
    cascade: Cascade | None = None
    was_cascade: bool = False  # trained as one, even if its transformer was of no use
    whole_text: bool = False
    long_text: LongText = "head"
    exported: dict[str, Any] | None = None  # what `export` noted

    @classmethod
    def load(
        cls,
        model: str,
        whole_text: bool,
        renamed: Mapping[str, object] | None,
        long_text: LongText | None = None,
    ) -> Self:
        label_map = renaming(renamed)
        model = anchor_folder(model)
        record = model_record(model)
        kind, choices = record.get("kind", "transformer"), record.get("choices", {})
        exported = record.get("exported")
        own_labels = record["labels"] if kind == "linear" or exported else _transformer_labels(model)
        if unknown := [name for name in label_map if name not in own_labels]:
            raise UsageError(
                f"--label-map names {listed(unknown)}, but the model's labels are {listed(own_labels)}."
            )
        labels = [label_map.get(name, name) for name in own_labels]

        long_text = long_text or choices.get("long_text", "head")
        linear = None if kind == "transformer" else LinearModel.load(Path(on_disk(model), LINEAR_FILE))
        encoder, weights = None, linear.digest() if linear else ""
        if kind != "linear":
            tokenizer = read_tokenizer(on_disk(model)) if exported else Tokenizer.load(model)
            encoder = Encoder(tokenizer, tokenizer.limit, keeps_tail=long_text == "head-tail")
            weights += f"{exported['weights']} int8" if exported else weights_fingerprint(model)
        return cls(
            model=model,
            weights=weights,
            labels=labels,
            integer_labels=all(map(is_integer, labels))
            and (bool(label_map) or record.get("integer_labels", False)),
            encoder=encoder,
            recipe=ShortenerSpec.load(model) if record.get("shortener") and not whole_text else None,
            sides=record.get("sides"),
            label_type=record.get("label_type", "string"),
            linear=linear,
            cascade=Cascade.from_stored(record["cascade"]) if kind == "cascade" else None,
            was_cascade=choices.get("cascade", False),
            whole_text=whole_text,
            long_text=long_text,
            exported=exported,
        )

    def network(self, device: str | None, half: bool | None) -> "Network | ExportedNetwork":
        if self.exported:
            graph = Path(on_disk(self.model), GRAPH_FILE)
            return ExportedNetwork(graph, self.tokenizer().limit, self.exported["independent_labels"])
        from lengthwise.methods.classifying.network import Network  # not before: it loads torch
        from lengthwise.methods.devices import pick_device

        return Network.trained(self.model, self.tokenizer(), pick_device(device), half)

    def tokenizer(self) -> Tokenizer:
        """The linear model carries one only to measure lengths."""
        if self.encoder:
            return self.encoder.tokenizer
        return (read_tokenizer if self.exported else Tokenizer.load)(on_disk(self.model))

    @property
    def uses_gpus(self) -> bool:
        return self.encoder is not None and not self.exported

    def long_text_scorer(self) -> str | None:
        """The model whose attention shortens a text past the limit, if there is no shortener to do it."""
        if self.long_text != "shorten" or not self.exported or self.recipe:
            return self.model if self.long_text == "shorten" else None
        if not (folder := Path(on_disk(self.model), LONG_TEXT_SCORER)).is_dir():
            raise UsageError(
                "An exported model can shorten long texts only if it was trained with --long-text shorten. "
                "Use --long-text head-tail, or the folder that it was made from."
            )
        return str(folder)

    @property
    def label_values(self) -> list[Any]:
        if self.integer_labels or self.label_type in ("float", "double"):
            return list(map(int if self.integer_labels else float, self.labels))
        return [name == "True" for name in self.labels] if self.label_type == "bool" else self.labels

    def identity(self) -> dict[str, object]:
        shortener = self.recipe and self.recipe.identity()
        own = {"model": self.model, "weights": self.weights, "labels": self.labels, "shortener": shortener}
        unusual = {"long_text": self.long_text != "head", "whole_text": self.cascade and self.whole_text}
        return own | {name: getattr(self, name) for name, holds in unusual.items() if holds}

    def labels_matching(self, found: set[str]) -> list[str]:
        """The model's labels in the data's spelling."""
        labels = respelled(self.labels, found)
        if unknown := sorted(found - set(labels)):
            raise UsageError(
                f"The data has the labels {listed(unknown)}, which the model lacks: "
                f"it has {listed(self.labels)}. {label_map_hint(self.labels, found)}"
            )
        return labels


def _transformer_labels(model: str) -> list[str]:
    config = from_pretrained("AutoConfig", model)
    heads = [name for name in config.architectures or [] if name.endswith("ForSequenceClassification")]
    if (config.architectures and not heads) or config.num_labels < 2:
        raise UsageError(f"{model!r} is not a text classifier. Make one from it with `lengthwise train`.")
    return [str(config.id2label[number]) for number in range(config.num_labels)]
