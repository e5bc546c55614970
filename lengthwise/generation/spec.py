"""A trained generator as plain data: all that a job must know of it, apart from its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import label_name
from lengthwise.generation.prompts import Prompter, PromptFormat
from lengthwise.generation.settings import Sampling
from lengthwise.networks.model_files import weights_fingerprint
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.spec import ShortenerSpec


@dataclass(frozen=True)
class Request:
    """One text to generate. It has its own seed, so the result doesn't depend on the rest of its batch."""

    label: str | None
    keywords: Sequence[str]
    seed: int

    @classmethod
    def of(cls, label: str | None, keywords: Sequence[str], seed: int, sample: int = 0) -> Self:
        return cls(label, keywords, stable_hash(seed, sample, label, *keywords))


@dataclass(frozen=True)
class GeneratorSpec:
    model: str
    weights: str
    labels: list[str]
    integer_labels: bool
    knows_blank_label: bool
    prompter: Prompter
    reads_clauses: bool = False

    @classmethod
    def load(cls, model: str) -> Self:
        folder = ModelFolder.open(model, "generator")
        model, record = folder.source if folder.revision else folder.name, folder.record
        if not record:
            raise UsageError(
                f"{model!r} is not a generator's folder. Make one with `lengthwise train-generator`."
            )
        return cls(
            model=model,
            weights=weights_fingerprint(model),
            labels=record["labels"],
            integer_labels=record["integer_labels"],
            knows_blank_label=record["settings"]["blank_labels"] > 0,
            prompter=Prompter(Tokenizer.load(model), PromptFormat(**record["prompt"])),
            reads_clauses=record.get("shortener", {}).get("method") == "evidence",
        )

    def shortener(self, keep: float | None = None) -> ShortenerSpec:
        """Load the shortener that picked the keywords in training."""
        return ShortenerSpec.load(self.model, keep)

    def known_label(self, given: object) -> str | None:
        """Return a label as the generator spells it. Raise if it wasn't trained on that label."""
        name = label_name(given)
        if name is None or name in self.labels:
            return name
        for label in self.labels:
            if label.casefold() == name.casefold():
                return label
        raise UsageError(f"The generator has no label {name[:100]!r}. Its labels are {listed(self.labels)}.")

    def prompt_room(self, sampling: Sampling) -> int:
        return self.prompter.room(self.labels, sampling)
