"""`train-generator`: teaching a language model to write from a label and keywords."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.actors.labelled_rows import TRAIN, without_texts
from lengthwise.classification.labels import Labels
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.task import SingleLabel
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import copy_folder
from lengthwise.core.upgrades import OLD_GENERATOR_SHARE
from lengthwise.corpus.workspace import beside, target_path
from lengthwise.generation.commands import TrainGenerator
from lengthwise.generation.prompts import Prompter, PromptFormat
from lengthwise.generation.reports.model_card import write_generator_card
from lengthwise.generation.settings import PROMPT_SHARES, GeneratorSettings, Prompts
from lengthwise.generation.steps.generating import ToExamples, take_keywords
from lengthwise.jobs.fine_tuning import FineTuning, loop_figures
from lengthwise.jobs.language_checks import check_generator
from lengthwise.jobs.model_output import draft_of, holdout_for, training_workspace
from lengthwise.jobs.run import Run
from lengthwise.networks.model_files import from_pretrained, read_config, weights_fingerprint
from lengthwise.networks.model_folder import finalise_folder
from lengthwise.networks.settings import CHECKPOINT_STEPS
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.training.examples import Examples
from lengthwise.reports.result import Result
from lengthwise.shortening.fitting import fit_guide
from lengthwise.shortening.job import chosen_shortener
from lengthwise.shortening.language_check import check_training
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import scoring_steps


def run(options: TrainGenerator, run: Run) -> Result:
    settings = GeneratorSettings.chosen(options.paper, **options.given(GeneratorSettings))
    target = target_path(options.output)
    holdout = holdout_for(settings, beside(target, "unfinished"), options.overwrite)
    if holdout.old_split and "validation_share" not in options.model_fields_set:
        settings = settings.changed(validation_share=OLD_GENERATOR_SHARE)
        holdout = replace(holdout, share=OLD_GENERATOR_SHARE)
    sources = run.labelled("data", "validation", split="train")
    run.progress.step("Loading the model")
    untrained = UntrainedGenerator.prepare(
        settings, options.prompts, options.scorer_model, options.shortener, options.keep, options.paper
    )
    check_training(run, sources[0], untrained.shortener, None)
    if sources[0]:
        check_generator(run, sources[0], settings.model, untrained.prompter.tokenizer, "--model")
    rows = LabelledRows.gather(sources, holdout, run.engine, run.progress)

    started = time.perf_counter()
    rows.check_labels()
    history = untrained.train(run, rows, target)
    validation = history["epochs"][-1] if history["epochs"] else None
    result: dict[str, Any] = {
        "output": str(target),
        "labels": rows.labels,
        "rows": rows.rows,
        "validation": validation,
    }
    result |= loop_figures(history)
    summary = [
        f"Trained on {result['rows']['training']:,} rows: {result['steps']:,} steps in "
        f"{result['training_seconds']:.0f} s, {result['tokens_per_second']:,.0f} tokens a second"
    ]
    if validation:
        summary.append(
            f"Validation perplexity: {validation['perplexity']:.1f} on {validation['rows']:,} rows"
        )
    summary.append(f"Wrote the generator to {options.output}. Try it with `lengthwise generate`.")
    return Result(result | {"seconds": time.perf_counter() - started}, summary=summary)


@dataclass(frozen=True)
class UntrainedGenerator:
    """The language model and the shortener that picks its keywords, fetched and checked."""

    settings: GeneratorSettings
    prompter: Prompter
    shortener: ShortenerSpec

    @classmethod
    def prepare(
        cls,
        settings: GeneratorSettings,
        prompts: Prompts,
        scorer: str | None,
        saved: Any = None,
        keep: float | None = None,
        paper: bool = False,
        option: str = "--model",
    ) -> Self:
        prompter, method = _prompter(settings.model, option), "evidence" if prompts == "evidence" else None
        if saved is None:
            keep = keep or PROMPT_SHARES[prompts]
            scorer = scorer or (method and settings.model)  # evidence only counts its tokens
        paper = paper and (saved is None or isinstance(saved, str))  # a `Shortener` is taken as it is
        return cls(
            settings, prompter, chosen_shortener(saved, keep, method=method, model=scorer, paper=paper)
        )

    def identity(self) -> dict[str, Any]:
        return {
            "settings": self.settings.stored() | {"weights": weights_fingerprint(self.settings.model)},
            "shortener": self.shortener.identity(),
        }

    def train(self, run: Run, rows: LabelledRows, target: Path) -> dict[str, Any]:
        """Train the generator, write its folder, and return the training history."""
        from lengthwise.generation.language_model import LanguageModel  # lazy import: it loads torch

        settings, prompter = self.settings, self.prompter
        if prompter.frame_length(rows.labels) >= min(settings.max_length, prompter.tokenizer.limit) // 2:
            raise UsageError("The longest label leaves no room for keywords. Raise --max-length.")
        load = partial(LanguageModel.pretrained, settings.model, prompter.tokenizer, half=settings.half)
        fine_tuning = FineTuning(
            settings, load, SingleLabel(Labels.named(rows.labels)).targets, _Perplexity()
        )
        with training_workspace(
            run, target, self.identity() | {"fingerprint": rows.fingerprint}
        ) as workspace:
            shortener, sizes = self.shortener, [rows.rows["training"], rows.rows["validation"]]
            if shortener.needs_fitting:
                shortener = fit_guide(shortener, rows.part(TRAIN), rows.columns, run.progress, sizes[0])
            run.progress.step("Shortening", sum(sizes))
            steps = [*keyword_steps(shortener, rows.columns), Step.ready(ToExamples(prompter, settings))]
            encoded = rows.held.map([*steps, Step.ready(without_texts)], sum(sizes))
            every = getattr(run.options, "checkpoint_steps", CHECKPOINT_STEPS)
            weights, history = fine_tuning.run(encoded, sizes, run.engine, run.progress, workspace, every)
            run.progress.step("Saving the model")
            with draft_of(target, "generator", run.options.overwrite) as draft:
                copy_folder(weights, draft)
                self._finish_folder(draft, rows, shortener, history)
        return history

    def _finish_folder(
        self, folder: Path, rows: LabelledRows, shortener: ShortenerSpec, history: dict[str, Any]
    ) -> None:
        """Add the tokenizer, the shortener, the model card and the record to the folder of weights."""
        limit = self.prompter.tokenizer.limit
        from_pretrained("AutoTokenizer", self.settings.model, model_max_length=limit).save_pretrained(folder)
        shortener.save(folder, with_scorer=True)
        record = {
            "labels": rows.labels,
            "integer_labels": pa.types.is_integer(rows.label_type),
            "rows": rows.rows,
            "settings": self.settings.stored(),
            "prompt": self.prompter.format.stored(),
            "history": history,
            "shortener": shortener.settings.stored(),
        }
        write_generator_card(folder, record)
        finalise_folder(folder, "generator", record)


class _Perplexity:
    """Evaluates a generator after each epoch. There is no early stopping: the last epoch is kept."""

    patience = None

    def tally(self, network: Any, examples: Examples) -> np.ndarray:
        return network.tally(examples)

    def scores(self, network: Any, tally: np.ndarray) -> dict[str, Any]:
        return network.scores(tally)

    def epoch_score(self, scores: Mapping[str, Any]) -> None:
        return None


def refuse_pairs(columns: Columns) -> None:
    if columns.pair is not None:
        raise UsageError("A generator writes single texts, not pairs. Name one with --text-column.")


def keyword_steps(shortener: ShortenerSpec, columns: Columns) -> list[Step]:
    refuse_pairs(columns)
    return [*scoring_steps(shortener, columns), Step.ready(partial(take_keywords, shortener, columns))]


def _prompter(model: str, option: str) -> Prompter:
    heads = read_config(model).get("architectures") or ["ForCausalLM"]
    end_id = from_pretrained("AutoTokenizer", model).eos_token_id
    if end_id is None or not any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in heads):
        raise UsageError(
            f"{model!r} is not a causal language model. Give {option} one such as "
            "openai-community/gpt2. The model that picks the keywords is --scorer-model."
        )
    return Prompter(Tokenizer.load(model), PromptFormat(end_id))
