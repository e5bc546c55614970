"""Training and judging one variant of a comparison at a time."""

import base64
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lengthwise.actors import arrow
from lengthwise.actors.comparing.cached_rows import SECONDS, stored_class_sizes, stored_part
from lengthwise.actors.encoding import class_numbers, stored_weights
from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION
from lengthwise.actors.linear import feature_rows, to_features
from lengthwise.actors.shortening import SCORES, Score, Tokenize
from lengthwise.core.columns import Columns
from lengthwise.core.training_settings import ObjectiveSettings, TrainSettings
from lengthwise.methods.classifying.calibration import TrainingObjective, calibrate
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.learning.examples import Examples, window_rows
from lengthwise.methods.linear.clauses import EvidenceGuide
from lengthwise.methods.linear.fitting import fit_linear
from lengthwise.methods.scoring.guide import ClassCounts, count_rows
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokens import Ints, Mask

if TYPE_CHECKING:
    from lengthwise.methods.classifying.network import Network


@dataclass(frozen=True)
class Variant:
    name: str
    rows: Path  # with their scores, if the recipe's method has a model
    recipe: ShortenerSpec | None = None
    linear: bool = False
    budget: float | None = None  # of a cascade
    goal: TrainingObjective | None = None  # in place of the trial's
    seed: int | None = None  # if each seed has rows of its own


@dataclass(frozen=True)
class Trial:
    """What all variants have in common."""

    settings: TrainSettings
    encoder: Encoder
    labels: list[str]
    columns: Columns
    rows: Path
    goal: ObjectiveSettings


def pack_outcomes(right: Mask) -> str:
    return base64.b64encode(np.packbits(right).tobytes()).decode()


def unpack_outcomes(packed: str, rows: int) -> Mask:
    return np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8), count=rows).astype(bool)


def run_record(
    variant: Variant, seed: int, costs: dict[str, float], answers: dict[str, tuple[Ints, Ints]]
) -> dict[str, Any]:
    """`answers` are the true and the predicted classes of each set of rows, in the order of their keys."""
    outcomes = {name: pack_outcomes(truths == own) for name, (truths, own) in answers.items()}
    mistakes = {name: own[truths != own].tolist() for name, (truths, own) in answers.items()}
    return {"variant": variant.name, "seed": seed, "costs": costs, "outcomes": outcomes, "mistakes": mistakes}


class VariantTrainer:
    """A run's outcomes say which rows it got right, in the order of their keys, the same for every run."""

    def __init__(self, trial: Trial, device: str | None) -> None:
        self.trial, self.device = trial, device
        self.whole_test: Examples | None = None

    def __call__(self, variant: Variant, seed: int) -> dict[str, Any]:
        from lengthwise.methods.classifying.network import Network
        from lengthwise.methods.devices import pick_device
        from lengthwise.methods.learning.loop import Training

        trial, settings = self.trial, self.trial.settings.changed(seed=seed)
        device = pick_device(self.device)
        sizes = stored_class_sizes(variant.rows, TRAIN)
        goal = variant.goal or TrainingObjective.of(
            [sizes[label] for label in trial.labels], trial.goal.class_weight, trial.goal.metric
        )
        network = Network.untrained(
            settings.model, trial.labels, seed, trial.encoder.tokenizer, device, settings.half, goal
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

        shortened = variant.recipe is not None
        held_out = self._examples(variant if shortened else Variant("whole", trial.rows), VALIDATION)[0]
        if goal.moves_thresholds:
            network.absorb(calibrate([network.logits(held_out.sequences)], held_out.classes, goal))
        answers = {
            "validation": _answers(network, held_out),
            "test_whole": _answers(network, self.whole_test),
        }
        answers["test"] = (
            _answers(network, self._examples(variant, TEST)[0]) if shortened else answers["test_whole"]
        )
        return run_record(variant, seed, costs, answers)

    def _fitted(self, variant: Variant, seed: int) -> Variant:
        if (recipe := variant.recipe) is None:
            return variant
        recipe = replace(recipe, settings=recipe.settings.changed(seed=seed))
        if recipe.settings.method == "evidence":
            tables = (to_features(self.trial.columns, False, own) for own in stored_part(variant.rows, TRAIN))
            recipe = replace(
                recipe, guide=EvidenceGuide(fit_linear(feature_rows(tables, []), None).fold_models)
            )
        elif recipe.needs_fitting:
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
            weights = stored_weights(table)
            weights = np.ones(len(table), np.float32) if weights is None else weights
            batches.append(Examples(sequences, class_numbers(table, trial.labels), weights))
            keys.append(table["key"].to_numpy())
        examples = Examples.join(batches).take(np.argsort(np.concatenate(keys)))
        return replace(examples, weights=None) if np.all(examples.weights == 1) else examples, dict(costs)


def _answers(network: "Network", examples: Examples) -> tuple[Ints, Ints]:
    return examples.classes, network.logits(examples.sequences).argmax(axis=1)
