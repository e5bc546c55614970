"""`train`: fine-tuning a classifier."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from lengthwise.actors.labelled_rows import TRAIN
from lengthwise.core.commands import Train
from lengthwise.core.errors import UsageError
from lengthwise.core.options import ShorteningFirst
from lengthwise.core.progress import Progress
from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.core.training_settings import TrainSettings
from lengthwise.corpus.workspace import target_path
from lengthwise.jobs.fine_tuning import ModelKind, fine_tune
from lengthwise.jobs.labelled import LabelledRows, encoding_steps
from lengthwise.jobs.length_split import SplitChoice, split_before_remedy, warn_of_bias
from lengthwise.jobs.run import LabelledInput, Run
from lengthwise.jobs.shorten import chosen_recipe
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.model_files import weights_fingerprint
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.reports.figures import with_interval
from lengthwise.reports.result import Result

PARTS = ("data", "validation", "test")


@dataclass(frozen=True)
class Pretrained:
    """The model to fine-tune, fetched and checked."""

    settings: TrainSettings
    encoder: Encoder
    weights: str

    @classmethod
    def prepare(cls, settings: TrainSettings) -> Self:
        tokenizer = Tokenizer.load(settings.model)
        encoder = Encoder(tokenizer, min(settings.max_length, tokenizer.limit))
        return cls(settings, encoder, weights_fingerprint(settings.model))

    def gather(self, sources: Sequence[LabelledInput | None], progress: Progress) -> LabelledRows:
        """The rows, measured in this model's tokens."""
        return LabelledRows.gather(sources, self.settings.validation_share, progress, self.encoder.tokenizer)

    def identity(self) -> dict[str, Any]:
        return self.settings.stored() | {"weights": self.weights}


def run(options: Train, run: Run) -> Result:
    sources = run.labelled(*PARTS, split="train")
    choice = SplitChoice.of(options, split_before_remedy(sources[0]) if sources[0] else None)
    run.progress.step("Loading the model")
    recipe, pretrained = _recipe(options), Pretrained.prepare(options.train_settings())
    rows = pretrained.gather(sources, run.progress)
    result = train_rows(run, rows, target_path(options.output), pretrained, recipe, choice)
    return Result(result, summary=_summary(result, options.output))


def _recipe(options: Train) -> Recipe | None:
    given = {
        name: v for name, v in options.given(ShorteningFirst).items() if name in ShortenSettings.model_fields
    }
    given |= {"method": options.shorten, "model": options.scorer_model}
    if options.shorten is None and options.shortener is None:
        if any(given.values()):
            raise UsageError("Options for shortening need a method: add --shorten guided, for one.")
        return None
    seed = options.seed if options.shortener is None else None
    return chosen_recipe(options.shortener, **given, paper=options.paper, seed=seed)


def train_rows(
    run: Run,
    rows: LabelledRows,
    target: Path,
    pretrained: Pretrained,
    recipe: Recipe | None,
    choice: SplitChoice,
) -> dict[str, Any]:
    from lengthwise.methods.classifying.network import Network  # not before: it loads torch

    started, settings, encoder = time.perf_counter(), pretrained.settings, pretrained.encoder
    rows.check_trainable()
    bias = warn_of_bias(rows.histogram(TRAIN), run.progress)
    split = choice.for_training(rows, settings.model, encoder.tokenizer, run.progress)
    load = partial(Network.untrained, settings.model, rows.labels, settings.seed, encoder.tokenizer)
    kind = ModelKind(
        name="classifier",
        settings=settings,
        weights=pretrained.weights,
        load=partial(load, half=settings.half),
        encoding=partial(encoding_steps, encoder, rows.columns),
        max_length=encoder.max_length,
        record={"sides": rows.sides, "length_classifier": split and split.stored()},
    )
    result, history = fine_tune(run, rows, target, kind, recipe)
    judged = history["test"] or result["validation"] or {}
    return result | {
        **{name: judged.get(name) for name in ("accuracy", "accuracy_interval", "macro_f1")},
        "test": history["test"],
        "length_bias": bias,
        "seconds": time.perf_counter() - started,
    }


def _summary(result: dict[str, Any], output: str) -> list[str]:
    return [
        f"Trained on {result['rows']['training']:,} rows of {len(result['labels'])} classes: "
        f"{result['steps']:,} steps in {result['training_seconds']:.0f} s, "
        f"{result['tokens_per_second']:,.0f} tokens a second",
        *(
            f"{part.capitalize()} accuracy: {with_interval(scores['accuracy'], scores['accuracy_interval'])} "
            f"on {scores['rows']:,} rows"
            for part in ("validation", "test")
            if (scores := result[part])
        ),
        f"Wrote the model, its card and its loss curve to {output}",
    ]
