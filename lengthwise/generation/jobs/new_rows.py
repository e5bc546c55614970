"""Writing rows for the rare classes: what `augment` and its comparison share."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from lengthwise.actors.labelled_rows import TRAIN
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.settings import ObjectiveSettings
from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import label_name, match_spelling
from lengthwise.core.locations import write_whole
from lengthwise.core.stored import RECORD_FILE, read_record
from lengthwise.generation.filters import OTHER_CLASS, REASONS, passages, rejection_reason
from lengthwise.generation.jobs.train_generator import UntrainedGenerator, keyword_steps, refuse_pairs
from lengthwise.generation.settings import AugmentSettings, GeneratorSettings, Sampling
from lengthwise.generation.sources import Source, attempts, rows_wanted
from lengthwise.generation.spec import GeneratorSpec, Request
from lengthwise.generation.steps.augmenting import BatchWriter, find_passages, sampled
from lengthwise.generation.steps.generating import KEYWORDS
from lengthwise.generation.text_metrics import words_of
from lengthwise.jobs.language_checks import check_generator
from lengthwise.jobs.linear_training import LinearTraining
from lengthwise.jobs.run import LabelledInput, Run
from lengthwise.linear.model import Floats, LinearModel
from lengthwise.networks.model_files import on_disk
from lengthwise.shortening.fitting import fit_guide
from lengthwise.shortening.language_check import check_training
from lengthwise.text.utf8 import Utf8Texts

_MAX_TRIES = 3  # texts written for each one that is wanted
_BATCH_ROWS = 128
_TRAINING_BATCH_ROWS = 8  # small, so that few rows still give enough steps
_MAX_CLASS_ROWS, _MIN_OTHER_ROWS = 2000, 500  # that a generator is trained on
_FOR_TRAINING = ("prompts", "generator_epochs", "scorer_model")


def chosen_generator(run: Run, source: LabelledInput) -> GeneratorSpec | UntrainedGenerator:
    """Load and check the generator that the options name, before any other work starts."""
    options = run.options
    refuse_pairs(source.columns)
    run.progress.step("Loading the generator")
    sampling = Sampling.of(max_new_tokens=options.max_new_tokens)
    if Path(on_disk(options.generator), RECORD_FILE).is_file():
        if unused := [name for name in _FOR_TRAINING if name in options.model_fields_set]:
            raise UsageError(
                f"--{unused[0].replace('_', '-')} is for training a generator, and {options.generator} is "
                "trained. Leave it out, or give --generator a language model."
            )
        (trained := GeneratorSpec.load(options.generator)).prompt_room(sampling)
        return trained
    settings = GeneratorSettings.of(
        model=options.generator,
        epochs=options.generator_epochs,
        batch_size=_TRAINING_BATCH_ROWS,
        validation_share=0,
        seed=options.seed,
        half=options.half,
    )
    untrained = UntrainedGenerator.prepare(
        settings, options.prompts, options.scorer_model, option="--generator"
    )
    untrained.prompter.room([], sampling)
    check_training(run, source, untrained.shortener, None)
    check_generator(run, source, settings.model, untrained.prompter.tokenizer, "--generator")
    return untrained


def wanted_by(settings: AugmentSettings, sizes: Counter[str]) -> dict[str, int]:
    """Return how many new rows each class should get."""
    given = settings.label if isinstance(settings.label, list | tuple) else [settings.label]
    named = match_spelling(list(filter(None, map(label_name, given))), set(sizes))
    if unknown := [label for label in named if label not in sizes]:
        raise UsageError(f"No row has the label {listed(unknown)} (--label). They have {listed(sizes)}.")
    return rows_wanted(dict(sorted(sizes.items())), named, settings.fill_to, settings.per_row)


def nothing_to_fill(sizes: Counter[str]) -> str:
    return (
        f"No class is short of rows: they have from {min(sizes.values()):,} to {max(sizes.values()):,}. "
        "See --fill-to, --label and --per-row."
    )


@dataclass
class NewRows:
    texts: dict[int, list[str]] = field(default_factory=dict)  # by the number of their source
    counts: dict[str, Counter[str]] = field(default_factory=partial(defaultdict, Counter))  # by label
    seconds: float = 0.0

    def digest(self) -> str:
        return f"{stable_hash(sorted(self.texts.items())):016x}"

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self.counts.values())

    def figures(self) -> dict[str, Any]:
        """Return the counts of texts. Each written text is kept ("generated"), dropped or spare."""
        return {
            **{name: self.total(name) for name in ("wanted", "written", "generated", "spare")},
            "dropped": {reason: self.total(reason) for reason in REASONS},
        }


@dataclass(frozen=True)
class Augmenter:
    """Generates and filters the new rows.

    Only training rows are used as sources, and a generator that is trained here sees only those.
    """

    run: Run
    rows: LabelledRows
    wanted: dict[str, int]
    generator: GeneratorSpec
    folder: Path  # keeps the generator and every batch of texts, so that a rerun continues

    @classmethod
    def prepare(
        cls,
        run: Run,
        rows: LabelledRows,
        wanted: dict[str, int],
        generator: GeneratorSpec | UntrainedGenerator,
        folder: Path,
    ) -> Self:
        folder.mkdir(parents=True, exist_ok=True)
        if isinstance(generator, UntrainedGenerator):
            generator = _trained(run, rows, wanted, generator, folder)
        for label in wanted:
            generator.known_label(label)
        run.engine.require_visible(list(filter(Path.is_absolute, [Path(generator.model)])))
        return cls(run, rows, wanted, generator, folder)

    @property
    def training_seconds(self) -> float:
        record = read_record(Path(on_disk(self.generator.model), RECORD_FILE), "generator")
        return record.get("history", {}).get("training_seconds", 0.0)

    def write(self, sampling: Sampling) -> NewRows:
        """Generate the wanted rows in rounds, each of which makes up for the texts that the last dropped."""
        new, kept = NewRows(), set[int]()
        streams = {
            label: attempts(sources, str(self.generator.known_label(label)), sampling.seed)
            for label, sources in self._sources.items()
        }
        for label, rows in self.wanted.items():
            new.counts[label]["wanted"] = rows
        while asked := [
            attempt
            for label in streams
            for attempt in islice(streams[label], _next_round_size(new.counts[label]))
        ]:
            sources, requests = zip(*asked, strict=True)
            texts = self._texts(requests, sampling, new)
            words = list(map(words_of, texts))
            real, predictions = self._real_passages(words), self._predicted_labels(texts, sources)
            for source, text, text_words, predicted in zip(sources, texts, words, predictions, strict=True):
                counts = new.counts[source.label]
                outcome = rejection_reason(text_words, real, kept) or (
                    OTHER_CLASS if predicted != source.label else None
                )
                outcome = outcome or ("generated" if counts["generated"] < counts["wanted"] else "spare")
                counts.update(("written", outcome))
                if outcome == "generated":
                    new.texts.setdefault(source.number, []).append(text)
                    kept.update(passages(text_words).tolist())
        return new

    @cached_property
    def _sources(self) -> dict[str, list[Source]]:
        """The rows to generate from, by label. Only as many as could be used are sent to this process."""
        sizes, by_label = self.rows.counts[TRAIN], defaultdict(list)
        shares = {label: (_MAX_TRIES * rows + 100) / sizes[label] for label, rows in self.wanted.items()}
        steps = keyword_steps(self.generator.shortener(), self.rows.columns)
        self.run.progress.step("Finding the keywords")
        for table in self.rows.held.map_batches(partial(sampled, shares)).map(steps).tables():
            for row in table.select(["number", "label", "fold", KEYWORDS.name]).to_pylist():
                by_label[row["label"]].append(Source(*row.values()))
        return {label: by_label[label] for label in self.wanted if label in by_label}

    @cached_property
    def _label_checker(self) -> tuple[LinearModel, Floats]:
        """The fold models that check each text's label, and the offsets to add to their logits.

        The offsets make all classes equally likely, so that no text is dropped because its class is rare.
        """
        rows, task, progress = self.rows, self.rows.task, self.run.progress
        training = LinearTraining(
            rows.part(TRAIN), rows.rows["training"], rows.columns, len(task.labels), task.targets
        )
        fitted = training.run(progress, with_fold_models=True)
        assert fitted.fold_models is not None
        return fitted.fold_models, rows.objective(ObjectiveSettings()).prior_offsets

    def _predicted_labels(self, texts: list[str], sources: Sequence[Source]) -> list[str]:
        (models, offsets), labels = self._label_checker, self.rows.labels
        logits = models.logits(Utf8Texts.of(texts), None, np.array([source.fold for source in sources]))
        return [labels[number] for number in (logits + offsets).argmax(axis=1)]

    def _real_passages(self, words: list[list[str]]) -> set[int]:
        self.run.progress.step("Looking for copies")
        wanted = self.run.engine.shared(np.unique(np.concatenate(list(map(passages, words)))))
        tables = self.rows.held.apply(partial(find_passages, wanted)).tables()
        return {passage for table in tables for passage in table["passage"].to_pylist()}

    def _texts(self, requests: Sequence[Request], sampling: Sampling, new: NewRows) -> list[str]:
        half, progress = self.run.options.half, self.run.progress
        batches = {
            f"{stable_hash(self.generator.weights, sampling.stored(), half, batch):016x}.json": batch
            for batch in _in_batches(requests)
        }
        if calls := [call for call in batches.items() if not (self.folder / call[0]).exists()]:
            done = len(requests) - sum(len(batch) for _, batch in calls)
            progress.step("Generating", len(requests), "texts", done=done)
            for name, batch in self.run.engine.run_all(
                partial(BatchWriter, self.generator, sampling, half), calls
            ):
                write_whole(self.folder / name, json.dumps(batch))
                progress.advance(len(batch["texts"]))
        stored = [json.loads((self.folder / name).read_text(encoding="utf-8")) for name in batches]
        new.seconds += sum(batch["seconds"] for batch in stored)
        return [text for batch in stored for text in batch["texts"]]


def _in_batches(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    return (requests[at : at + _BATCH_ROWS] for at in range(0, len(requests), _BATCH_ROWS))


def _next_round_size(counts: Counter[str]) -> int:
    """Return how many texts to generate next, going by the share that was kept so far."""
    missing = counts["wanted"] - counts["generated"]
    share = (counts["generated"] + 1) / (counts["written"] + 1)
    return min(math.ceil(missing / share), _MAX_TRIES * counts["wanted"] - counts["written"])


def _trained(
    run: Run, rows: LabelledRows, wanted: dict[str, int], untrained: UntrainedGenerator, folder: Path
) -> GeneratorSpec:
    """Train a generator on the classes to fill out, and about as many rows of the others for contrast."""
    sizes = rows.counts[TRAIN]
    limits = {label: min(sizes[label], _MAX_CLASS_ROWS) for label in wanted}
    others = max(sum(limits.values()), _MIN_OTHER_ROWS) / max(len(sizes) - len(limits), 1)
    shares = {label: limits.get(label, others) / sizes[label] for label in rows.labels}
    target = folder / f"generator-{stable_hash(untrained.identity(), rows.fingerprint, shares):016x}"
    if not target.exists():
        if (shortener := untrained.shortener).needs_fitting:
            shortener = fit_guide(shortener, rows.part(TRAIN), rows.columns, run.progress, sizes.total())
        sample = rows.with_rows(rows.held.map_batches(partial(sampled, shares)).materialize())
        replace(untrained, shortener=shortener).train(run, sample, target)
    return GeneratorSpec.load(str(target))
