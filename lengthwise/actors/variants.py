"""Training and judging one variant of a comparison at a time."""

import base64
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.cached_rows import SECONDS, stored_part
from lengthwise.actors.encoding import class_numbers
from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION
from lengthwise.actors.shortening import SCORES, Score, Tokenize
from lengthwise.core.columns import Columns
from lengthwise.core.training_settings import TrainSettings
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.learning.examples import Examples, window_rows
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.scoring.guide import ClassCounts, count_rows
from lengthwise.methods.tokens import Mask

if TYPE_CHECKING:
    from lengthwise.methods.classifying.network import Network


@dataclass(frozen=True)
class Variant:
    name: str
    rows: Path  # with their scores, if the recipe's method has a model
    recipe: Recipe | None = None
    linear: bool = False


@dataclass(frozen=True)
class Trial:
    """What all variants have in common."""

    settings: TrainSettings
    encoder: Encoder
    labels: list[str]
    columns: Columns
    rows: Path


def pack_outcomes(right: Mask) -> str:
    return base64.b64encode(np.packbits(right).tobytes()).decode()


def unpack_outcomes(packed: str, rows: int) -> Mask:
    return np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8), count=rows).astype(bool)


class VariantTrainer:
    """A run's outcomes say which rows it got right, in the order of their keys, the same for every run."""

    def __init__(self, trial: Trial, device: str | None) -> None:
        self.trial, self.device = trial, device
        self.whole_test: Examples | None = None

    def __call__(self, variant: Variant, seed: int) -> dict[str, Any]:
        costs, outcomes = self._linear(variant) if variant.linear else self._transformer(variant, seed)
        packed = {name: pack_outcomes(right) for name, right in outcomes.items()}
        return {"variant": variant.name, "seed": seed, "costs": costs, "outcomes": packed}

    def _transformer(self, variant: Variant, seed: int) -> tuple[dict[str, float], dict[str, Mask]]:
        from lengthwise.methods.classifying.network import Network
        from lengthwise.methods.devices import pick_device
        from lengthwise.methods.learning.loop import Training

        trial, settings = self.trial, self.trial.settings.changed(seed=seed)
        device = pick_device(self.device)
        network = Network.untrained(
            settings.model, trial.labels, seed, trial.encoder.tokenizer, device, settings.half
        )
        if self.whole_test is None:
            self.whole_test = self._examples(Variant("whole", trial.rows), TEST)[0]

        started = time.perf_counter()
        variant = self._fitted(variant, seed)
        examples, costs = self._examples(variant, TRAIN)
        costs["preparing_seconds"] = time.perf_counter() - started

        def windows() -> Iterator[Examples]:
            size = window_rows(settings.batch_size)
            return (
                examples.take(np.arange(at, min(at + size, len(examples))))
                for at in range(0, len(examples), size)
            )

        training = Training(network, settings, len(examples))
        started = time.perf_counter()
        for _ in training.run(windows):
            pass
        costs |= {
            "training_seconds": time.perf_counter() - started,
            "tokens": training.tokens,
            "rows": len(examples),
        }

        outcomes = {"test_whole": _right(network, self.whole_test)}
        shortened = variant.recipe is not None
        outcomes["test"] = (
            _right(network, self._examples(variant, TEST)[0]) if shortened else outcomes["test_whole"]
        )
        held_out = variant if shortened else Variant("whole", trial.rows)
        outcomes["validation"] = _right(network, self._examples(held_out, VALIDATION)[0])
        return costs, outcomes

    def _fitted(self, variant: Variant, seed: int) -> Variant:
        if (recipe := variant.recipe) is None:
            return variant
        recipe = replace(recipe, settings=recipe.settings.changed(seed=seed))
        if recipe.needs_fitting:
            counts = ClassCounts(recipe.tokenizer.size)
            for table in stored_part(variant.rows, TRAIN):
                tokens = arrow.stored_tokens(table, self.trial.columns)
                for entry in count_rows(tokens, table["label"].to_pylist(), counts.vocabulary):
                    counts.add(*entry)
            recipe = replace(recipe, guide=counts.guide())
        return replace(variant, recipe=recipe)

    def _examples(self, variant: Variant, part: int) -> tuple[Examples, dict[str, float]]:
        trial, recipe = self.trial, variant.recipe
        batches, keys = [], []
        costs: Counter[str] = Counter()
        for table in stored_part(variant.rows, part):
            if recipe is None:
                sequences = trial.encoder.texts(*arrow.read_texts(table, trial.columns))
            else:
                if recipe.settings.needs_weights:
                    costs["scoring_seconds"] += table[SECONDS].to_numpy().sum()
                else:
                    table = Score(recipe, trial.columns)(Tokenize(recipe, trial.columns)(table))
                results = recipe.cut(arrow.stored_tokens(table, trial.columns), arrow.flat(table[SCORES]))
                costs["tokens_in"] += sum(result.tokens_in for result in results)
                costs["tokens_out"] += sum(result.tokens_out for result in results)
                sequences = trial.encoder.shortened(results, recipe, len(trial.columns.sides))
            batches.append(Examples(sequences, class_numbers(table, trial.labels)))
            keys.append(table["key"].to_numpy())
        return Examples.join(batches).take(np.argsort(np.concatenate(keys))), dict(costs)

    def _linear(self, variant: Variant) -> tuple[dict[str, float], dict[str, Mask]]:
        from lengthwise.methods.classifying.linear import linear_classifier

        def rows_of(part: int) -> tuple[list[str], np.ndarray]:
            table = pa.concat_tables(stored_part(variant.rows, part)).sort_by("key")
            sides = zip(
                *(table[side].fill_null("").to_pylist() for side in self.trial.columns.sides), strict=True
            )
            return list(map(" ".join, sides)), class_numbers(table, self.trial.labels)

        model, (texts, classes) = linear_classifier(), rows_of(TRAIN)
        started = time.perf_counter()
        model.fit(texts, classes)
        costs = {"training_seconds": time.perf_counter() - started, "rows": len(texts)}
        held_out = {"validation": rows_of(VALIDATION), "test": rows_of(TEST)}
        outcomes = {name: model.predict(texts) == classes for name, (texts, classes) in held_out.items()}
        return costs, outcomes | {"test_whole": outcomes["test"]}


def _right(network: "Network", examples: Examples) -> Mask:
    return network.probabilities(examples.sequences).argmax(axis=1) == examples.classes
